"""What the tests share: finding tools, making requests, and comparing kernels with the reference."""
