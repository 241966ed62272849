"""`tessgen cache`."""

import argparse

from tessgen.building import cache
from tessgen.planning.describe import counted
from tessrun.errors import Error

from . import options

REMEDY = "Set TESSGEN_CACHE to a folder that only you can write."


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "cache", manage_cache, "\n--clear")
    parser.add_argument("--clear", action="store_true", help="remove every entry")


def manage_cache(arguments: argparse.Namespace) -> None:
    """Show the cache of compiled kernels, or empty it."""
    if why_not := cache.why_not_usable():
        raise Error(f"the cache cannot be used: {why_not}. {REMEDY}")
    if arguments.clear:
        print(f"removed  {counted(cache.trim(0), 'file')}")
    count, size, cap = usage()
    print(f"folder   {cache.folder()}\nentries  {count}\nsize     {size}\ncap      {cap} (TESSGEN_CACHE_MB)")


def usage() -> tuple[int, str, str]:
    """How many entries there are, and their size and the cap in words."""
    sizes = [status.st_size for _, status in cache.entries()]
    total = sum(sizes)
    size = f"{total / 2**20:.1f} MiB" if total >> 20 else f"{-(-total // 1024)} KiB"
    return len(sizes), size, f"{cache.limit_bytes() >> 20} MiB"
