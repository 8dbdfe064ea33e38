"""PennyLane circuits as fast torch layers. PennyLane itself is imported when a layer is built."""

from qkzoo.quantum.quanvolution import Quanvolution

__all__ = ["Quanvolution"]
