"""Takes back the environment variables that torch, Lightning and scikit-learn set on import."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def variables_restored() -> Iterator[None]:
    """Leave ``os.environ`` as it was, but for what the process could crash without."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in {name for name, _ in os.environ.items() - before.items()}:
            if _prevents_a_crash(name):
                continue
            if name in before:
                os.environ[name] = before[name]
            else:
                del os.environ[name]


def _prevents_a_crash(name: str) -> bool:
    if name == "KMP_DUPLICATE_LIB_OK":
        # On macOS and Windows, wheels bring their own OpenMP, and a second one aborts without it.
        return sys.platform != "linux"
    if name == "PYTORCH_NVML_BASED_CUDA_CHECK":
        # Without it, asking whether there is a GPU breaks CUDA in the workers forked later.
        import torch

        return torch.cuda.device_count() > 0
    return False
