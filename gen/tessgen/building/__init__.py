"""Building: from a bundle to loaded code or a package. Nothing here knows what a bundle was made from.

forks      let a process fork while another thread prepares a kernel
scratch    the folder that a compilation works in
processes  run a compiler's commands side by side, with no thread
toolchain  find a compiler for a target
binaries   check a linked library's machine and entries
units      join many sources into few translation units, and link them
cache      keep linked libraries on disk between runs
loading    compile through the cache, and load with cffi
pool       the C behind `threads=`
unlisted   recognize our files in a folder that has no list of them
folders    keep our files in a folder up to date, and leave all else alone
package    write a bundle as a Python package
runtime    copy `tessrun` beside it
"""
