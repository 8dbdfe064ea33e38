"""The CPU kernels of a B-spline layer. ``fused`` connects them to autograd."""
