"""The names that a package may not have, because its module, header or CMake target would hide another."""

import re
import sys

_MODULES = sys.stdlib_module_names | {"cffi", "numpy", "tessgen", "tessrun"}
# Those of C, C++, POSIX, the GNU C library and the compilers. They also include one another.
_HEADERS = """
    Python aio aliases alloca ar argp argz arm_acle arm_bf16 arm_fp16 arm_neon arm_sve arm_vector_types
    assert byteswap complex cpio cpuid crypt ctype cxxabi devctl dirent dlfcn elf endian envz err errno
    error execinfo fcntl features fenv float fmtmsg fnmatch fpu_control fstab fts ftw gconv getopt glob grp
    gshadow iconv ieee754 ifaddrs inttypes iso646 langinfo lastlog libgen libintl limits link locale malloc
    math mcheck memory mm_malloc mntent monetary mqueue ndbm netdb nl_types nss obstack omp paths poll
    printf proc_service pthread pty pwd re_comp regex regexp resolv sched search semaphore setjmp sgtty
    shadow signal spawn stab stdalign stdarg stdatomic stdbit stdbool stdckdint stdcountof stddef stddefer
    stdfix stdint stdio stdio_ext stdlib stdmchar stdnoreturn string strings stropts syscall sysexits
    syslimits syslog tar termio termios tgmath thread_db threads time trace ttyent uchar ucontext ulimit
    unistd unwind utime utmp utmpx values varargs wait wchar wctype wordexp
""".split()  # noqa: SIM905
_INTRINSICS = re.compile(r"\w*intrin")
# Targets that CMake makes itself, and words that `target_link_libraries` does not take for a target.
_IN_CMAKE = """
    all clean depend edit_cache help install list_install_components package package_source preinstall
    rebuild_cache ALL_BUILD INSTALL PACKAGE RUN_TESTS ZERO_CHECK
    debug general optimized INTERFACE PRIVATE PUBLIC
""".split()  # noqa: SIM905


def hidden_by(name: str) -> str | None:
    """What a package of this name would hide, if anything."""
    if name in _MODULES:
        return "the module of that name"
    if name in _HEADERS or _INTRINSICS.fullmatch(name):
        return f"the system's header {name}.h"
    return "a name that CMake reserves" if name in _IN_CMAKE else None
