"""PennyLane circuits as fast torch layers. PennyLane and numba load when a layer is built."""

from qkzoo.quantum.layer import FallbackWarning, QuantumLayer, SampleMixingWarning, Summary
from qkzoo.quantum.quanvolution.layer import Quanvolution

__all__ = ["FallbackWarning", "QuantumLayer", "Quanvolution", "SampleMixingWarning", "Summary"]
