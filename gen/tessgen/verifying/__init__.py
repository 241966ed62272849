"""Hold compiled kernels to the reference, on the user's own machine.

runner      run CPU kernels between guard pages, under qemu if need be
samples     hard and random inputs
trials      what every kernel is tried on
frames      what a pixel kernel is tried on besides
selections  the same for a head's candidates, gather and argmax
"""
