"""The CPU back end. Each module uses only those below it.

generate  a library's bundle
kernels   one module for each kind of kernel: its sources, entries and record
render    what a source's templates are given
lowering  every decision about a kernel
movers    the functions that do the innermost loops
isa       one record for each instruction set
"""
