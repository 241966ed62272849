# Answers find_package(tessgen VERSION). A release serves a project that asks for it or for any earlier one.

# The version is tessrun's, which lies beside tessgen when installed, and under runtime/ in a checkout.
set(module "${CMAKE_CURRENT_LIST_DIR}/../../runtime/tessrun/__init__.py")
if(NOT EXISTS "${module}")
    set(module "${CMAKE_CURRENT_LIST_DIR}/../../../tessrun/__init__.py")
endif()
file(STRINGS "${module}" line REGEX "^__version__ = ")
string(REGEX MATCH "[0-9]+([.][0-9]+)*" PACKAGE_VERSION "${line}")

set(PACKAGE_VERSION_COMPATIBLE TRUE)
if(PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
    set(PACKAGE_VERSION_COMPATIBLE FALSE)
elseif(PACKAGE_FIND_VERSION_RANGE_MAX MATCHES "INCLUDE" AND PACKAGE_VERSION VERSION_GREATER PACKAGE_FIND_VERSION_MAX)
    set(PACKAGE_VERSION_COMPATIBLE FALSE)
elseif(PACKAGE_FIND_VERSION_RANGE_MAX MATCHES "EXCLUDE" AND NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION_MAX)
    set(PACKAGE_VERSION_COMPATIBLE FALSE)
elseif(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
    set(PACKAGE_VERSION_EXACT TRUE)
endif()
