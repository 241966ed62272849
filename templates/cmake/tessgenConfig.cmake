# Generates a library from a model pack or a spec file, for the processor that your C compiler is for.
#
#   tessgen_generate(NAME SPEC file [RECIPE recipe] [TARGET target] [OPTIONS flag...])
#
# NAME is the package, its header and its CMake target. OPTIONS are flags of `tessgen build`. It runs while
# CMake configures, because the pack decides which sources there are. CMake does so again when the pack or the
# recipe changes.

cmake_policy(PUSH)
cmake_policy(VERSION 3.13)
enable_language(C)
include(CheckCSourceCompiles)

# The hint is the environment that this file is installed in.
find_program(TESSGEN_EXECUTABLE tessgen HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../../../../bin" NO_CMAKE_FIND_ROOT_PATH)

# Asks the compiler, since an SDK often sets CC and nothing else.
function(_tessgen_target result)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(CMAKE_REQUIRED_QUIET ON)
    foreach(machine aarch64 x86_64)
        check_c_source_compiles("#ifndef __${machine}__\n#error\n#endif\nint main(void) { return 0; }" TESSGEN_FOR_${machine})
    endforeach()
    if(CMAKE_CXX_COMPILER_LOADED)
        include(CheckCXXSourceCompiles)
        check_cxx_source_compiles("#ifndef __aarch64__\n#error\n#endif\nint main() { return 0; }" TESSGEN_CXX_FOR_aarch64)
        if(NOT "${TESSGEN_CXX_FOR_aarch64}" STREQUAL "${TESSGEN_FOR_aarch64}")
            message(FATAL_ERROR "${CMAKE_C_COMPILER} and ${CMAKE_CXX_COMPILER} compile for different machines. "
                                "The kernels are C, so set CC as well as CXX, and configure in a new folder.")
        endif()
    endif()
    if(TESSGEN_FOR_aarch64)
        set(${result} a65 PARENT_SCOPE)
    elseif(NOT TESSGEN_FOR_x86_64)
        set(${result} portable PARENT_SCOPE)
    elseif(CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL "x86_64")
        set(${result} native PARENT_SCOPE)
    else()
        set(${result} avx2 PARENT_SCOPE)
    endif()
endfunction()

function(tessgen_generate name)
    cmake_parse_arguments(PARSE_ARGV 1 given "" "SPEC;RECIPE;TARGET" "OPTIONS")
    if(NOT DEFINED given_SPEC OR DEFINED given_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "Call it as tessgen_generate(${name} SPEC file [RECIPE recipe] [TARGET target] [OPTIONS flag...]).")
    endif()
    if(NOT TESSGEN_EXECUTABLE)
        message(FATAL_ERROR "tessgen is not on the PATH. Activate its environment, or set TESSGEN_EXECUTABLE.")
    endif()
    if(NOT DEFINED given_TARGET)
        _tessgen_target(given_TARGET)
    endif()

    get_filename_component(spec "${given_SPEC}" ABSOLUTE)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/tessgen")
    if(DEFINED given_RECIPE)
        list(APPEND given_OPTIONS --recipe "${given_RECIPE}")
    endif()
    execute_process(
        COMMAND "${TESSGEN_EXECUTABLE}" build "${spec}" --name "${name}" --target "${given_TARGET}" --sources-only
                -o "${folder}" ${given_OPTIONS}
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
        RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE said)
    if(failed)
        message(FATAL_ERROR "${name} cannot be generated (${failed}). ${said}")
    elseif(said)
        message(WARNING "${said}")
    endif()
    message(STATUS "tessgen: generated ${name} for ${given_TARGET}")

    set(watched "${spec}" "${TESSGEN_EXECUTABLE}")
    if(IS_DIRECTORY "${spec}")
        file(GLOB_RECURSE manifests "${spec}/*.[jJ][sS][oO][nN]")
        file(GLOB archives CONFIGURE_DEPENDS "${spec}/*.tar" "${spec}/*.*z" "${spec}/*.*bz2" "${spec}/*.zip"
             "${spec}/*/*_mpk.*")
        list(FILTER manifests INCLUDE REGEX "[mM][pP][kK][.]....$")
        list(APPEND watched ${manifests} ${archives})
    endif()
    foreach(option IN LISTS given_OPTIONS)
        string(REGEX REPLACE "^--[a-z-]+=" "" option "${option}")
        get_filename_component(file "${option}" ABSOLUTE)
        if(EXISTS "${file}" AND NOT IS_DIRECTORY "${file}")
            list(APPEND watched "${file}")
        endif()
        # A publisher's files are read together.
        if(option MATCHES "[.][jJ][sS][oO][nN]$")
            get_filename_component(file "${file}" DIRECTORY)
        endif()
        if(IS_DIRECTORY "${file}")
            file(GLOB published "${file}/*[cC][oO][nN][fF][iI][gG].[jJ][sS][oO][nN]")
            list(APPEND watched ${published})
        endif()
    endforeach()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${watched})
    add_subdirectory("${folder}/${name}" "${folder}/${name}-objects")
endfunction()

cmake_policy(POP)
