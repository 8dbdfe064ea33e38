"""A quantum circuit slid over an image."""

import math
import re
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qkzoo.quantum.circuit import CNOT, Gate, Rotation, Z
from qkzoo.quantum.polynomial import Factor, Polynomial, expand

MAX_QUBITS = 25
MAX_DEPTH = 100

Gates = tuple[tuple[str, tuple[int, ...]], ...]  # PennyLane's name and the wires of each gate


class Quanvolution(nn.Module):
    """Maps images (B, C, H, W) in [0, 1] to each qubit's <Z>, (B, qubits, C, H', W')."""

    def __init__(
        self,
        name: str = "XYW4",
        depth: int = 1,
        stride: int = 1,
        seed: int = 0,
        trainable: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.encoding, self.qubits = _parse(name)
        if not 0 <= depth <= MAX_DEPTH:
            raise ValueError(f"depth must be from 0 to {MAX_DEPTH}, got {depth}")
        if stride < 1:
            raise ValueError(f"stride must be at least 1, got {stride}")
        self.name, self.stride, self.trainable, self.backend = name, stride, trainable, backend
        self.window = math.isqrt(self.qubits)
        gates, angles = _random_layers(self.qubits, depth, seed)
        self.weights = (
            nn.Parameter(torch.tensor(angles, dtype=torch.float32)) if trainable else None
        )
        self.set_extra_state({"gates": gates, "angles": angles})

    def get_extra_state(self) -> dict[str, Any]:
        return {"gates": self.gates, "angles": self.angles}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.gates: Gates = state["gates"]
        self.angles: tuple[float, ...] = state["angles"]
        gates: list[Gate] = [
            Rotation("IXYZ".index(axis), wire, math.pi, wire)
            for axis in self.encoding
            for wire in range(self.qubits)
        ]
        angles = iter(self.angles)
        for name, wires in self.gates:
            if name == "CNOT":
                gates.append(CNOT(*wires))
            else:
                gates.append(Rotation("IXYZ".index(name[1]), wires[0], next(angles)))
        self._polynomials = [expand(gates, ((wire, Z),), 4096) for wire in range(self.qubits)]

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        padded = nn.functional.pad(images, ((self.window - 1) // 2, self.window // 2) * 2)
        waves = {"cos": torch.cos(math.pi * padded), "sin": torch.sin(math.pi * padded)}

        def shifted(factor: Factor) -> Tensor:
            top, left = divmod(factor.column, self.window)
            wave = waves[factor.function]
            return wave[..., top : top + height : self.stride, left : left + width : self.stride]

        channels = [
            sum(math.prod(map(shifted, monomial), start=c) for monomial, c in polynomial.items())
            for polynomial in self._polynomials
        ]
        return torch.stack(channels, dim=1)

    def polynomials(self) -> list[str]:
        """Return each channel as text, in the pixels x0, x1, ... of the window, row by row."""
        return [_as_text(polynomial) for polynomial in self._polynomials]


def _as_text(polynomial: Polynomial) -> str:
    terms = []
    for monomial, coefficient in sorted(polynomial.items(), key=lambda term: -abs(term[1])):
        factors = [
            f"{factor.function}(pi*x{factor.column})" + (f"**{power}" if power > 1 else "")
            for factor, power in Counter(monomial).items()
        ]
        terms.append("*".join([f"{coefficient:.4g}", *factors]))
    return " + ".join(terms).replace("+ -", "- ") or "0"


def _parse(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(X|Y|XY)W([1-9][0-9]?)", name)
    if not match or (qubits := int(match[2])) > MAX_QUBITS or math.isqrt(qubits) ** 2 != qubits:
        raise ValueError(
            f"a quanvolution's name is X, Y or XY, then W1, W4, W9, W16 or W25, got {name!r}; "
            "try 'XYW4'"
        )
    return match[1], qubits


def _random_layers(qubits: int, depth: int, seed: int) -> tuple[Gates, tuple[float, ...]]:
    import pennylane as qml

    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, (depth, qubits))
    ops = qml.RandomLayers(angles, wires=range(qubits), seed=seed).decomposition()
    gates = tuple((op.name, tuple(map(int, op.wires))) for op in ops)
    return gates, tuple(float(angle) for op in ops for angle in op.data)
