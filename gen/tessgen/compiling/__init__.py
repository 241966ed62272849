"""Compiling: from emitted text to loaded code.

toolchain  find a compiler for a target, and run it
units      join many sources into few translation units, and link them
cache      keep linked libraries on disk between runs
loading    compile through the cache, and load with cffi
extension  have cffi build a package's extension module
"""
