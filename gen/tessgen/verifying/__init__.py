"""Hold compiled kernels to the reference."""
