"""The simulators. Each runs as a numba kernel on CPU, and as torch operations anywhere."""
