"""Lowering: make every decision about a CPU kernel, and leave the templates none.

tensor, frame, head, maps and detector each lower one kind of kernel, into what `schedule` defines. They share
these passes:

choosing          pick each region's movers
staging           take narrow tiles and short pixels through the stack
memory            bands of rows, prefetching and non-temporal stores
nests             fuse the loops into one tree, share it among parts, and unroll it
fast_path         mark the stretches that are redone if they hold a special value
strides           name the strides of the loops
shortcuts         prove cheaper arithmetic for the parameters at hand
float_state       the floating-point states that an entry refuses
pixel_arithmetic  the cheapest arithmetic that gives a frame's codes
reading           how a frame's format is read
resizing          a filter's resampler, and the workspace
"""
