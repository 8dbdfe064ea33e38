"""What the kernels need of numba and of torch's internals. Nothing here is public."""
