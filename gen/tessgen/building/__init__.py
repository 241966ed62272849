"""Building: from a bundle to loaded code or a package. Nothing here knows what a bundle was made from.

toolchain  find a compiler for a target, and run it
units      join many sources into few translation units, and link them
cache      keep linked libraries on disk between runs
loading    compile through the cache, and load with cffi
extension  have cffi build a package's extension module
pool       the threads behind `threads=`
package    write a bundle as a Python package
"""
