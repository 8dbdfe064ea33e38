"""Writes a trained model as ONNX, LiteRT or OpenQASM, and proves that the file agrees with it."""

from qkzoo.export.checking import Report
from qkzoo.export.networks import export_network, random_inputs
from qkzoo.export.qasm import export_circuits

__all__ = ["Report", "export_circuits", "export_network", "random_inputs"]
