"""What reaches into numba, LLVM, torch's internals and the process. Nothing here is public."""
