"""A quantum circuit slid over an image."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qkzoo.quantum.layer import QuantumLayer
from qkzoo.quantum.noise import Noise
from qkzoo.quantum.polynomial import Factor, Monomial, Polynomial, expand

MAX_WINDOW = 8
MAX_DEPTH = 100
MAX_SIMULATED_QUBITS = 16  # a wider filter must be a polynomial: every pixel is a circuit to run
_MOST_TERMS = 400  # of one channel's polynomial


@dataclass(frozen=True)
class Filter:
    """The PennyLane circuit for one window."""

    encoding: str
    qubits: int
    gates: tuple[tuple[str, tuple[int, ...]], ...]  # PennyLane's name, and the wires
    angles: tuple[float, ...]  # of the rotations, in order

    def __call__(self, inputs: Tensor, weights: Tensor | None = None) -> list[Any]:
        import pennylane as qml

        for wire in range(self.qubits):
            for axis in self.encoding:
                getattr(qml, f"R{axis}")(math.pi * inputs[..., wire], wire)
        angles = iter(self.angles if weights is None else weights)
        rotations = {"RX": qml.RX, "RY": qml.RY, "RZ": qml.RZ}
        for name, wires in self.gates:
            if name == "CNOT":
                qml.CNOT(wires)
            else:
                rotations[name](next(angles), wires)
        return [qml.expval(qml.Z(wire)) for wire in range(self.qubits)]


class Quanvolution(nn.Module):
    """Maps images (B, C, H, W) in [0, 1] to each qubit's <Z>, (B, qubits, C, H', W').

    Each colour is filtered by itself. Zero padding keeps the size: H' = ceil(H / stride).

    Args:
        name: The encoding (X for RX, Y for RY, XY for RX then RY, each by pi x pixel), then W and
            the number of pixels in the square window, one for each qubit: "YW4", "XYW9".
        depth: Layers of ``qml.RandomLayers``, each of as many rotations as qubits.
        stride: Pixels between windows.
        seed: Decides the gates and their angles, whatever the global seed.
        trainable: Whether the angles are parameters.
        backend: As for ``QuantumLayer``.
    """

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
        encoding, self.window = _parse(name)
        if not 1 <= depth <= MAX_DEPTH:
            raise ValueError(f"depth must be from 1 to {MAX_DEPTH}, got {depth}")
        if stride < 1:
            raise ValueError(f"stride must be at least 1, got {stride}")
        if seed < 0:
            raise ValueError(f"seed must be at least 0, got {seed}")
        self.name, self.qubits = name, self.window**2
        self.stride, self.trainable = stride, trainable
        self._use(_random_filter(encoding, self.qubits, depth, seed), backend)

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or not images.is_floating_point():
            raise ValueError(
                f"images must be floats in [0, 1] of shape (B, C, H, W), "
                f"got {images.dtype} {tuple(images.shape)}"
            )
        padded = nn.functional.pad(images, ((self.window - 1) // 2, self.window // 2) * 2)
        layer = self.layer
        exact = layer.backend in ("auto", "torch") and not (layer.noise or layer.shots)
        if exact and self._polynomials is not None:
            return self._evaluate(self._polynomials, padded)
        patches = torch.stack([self._shifted(padded, pixel) for pixel in range(self.qubits)], -1)
        outputs: Tensor = layer(patches)
        return outputs.movedim(-1, 1)

    def polynomials(self) -> list[str]:
        """Return each channel as a formula in the window's pixels x0, x1, ..., row by row."""
        if self._polynomials is None:
            return ["(too many terms to write out)"] * self.qubits
        weights = self.layer.qnode_weights.get("weights", torch.empty(0)).detach().cpu().double()
        return [_as_text(self._in_pixels(p, weights)) for p in self._polynomials]

    def get_extra_state(self) -> dict[str, Any]:
        return asdict(self.filter)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        stored, ours = Filter(**state), self.filter
        if (stored.encoding, stored.qubits) != (ours.encoding, ours.qubits):
            raise ValueError(
                f"the state is of a {stored.encoding}W{stored.qubits} quanvolution, not {self.name}"
            )
        if stored != ours:
            old = self.layer
            self._use(stored, old.backend)
            self.layer.noise, self.layer.shots = old.noise, old.shots
            for name, weights in old.qnode_weights.items():  # an optimiser may hold them
                setattr(self.layer, name, weights)

    def extra_repr(self) -> str:
        return f"{self.name}, stride={self.stride}, trainable={self.trainable}"

    def _use(self, circuit: Filter, backend: str) -> None:
        self.filter = circuit
        self._polynomials = _expand(circuit, self.trainable)
        if self._polynomials is None and self.qubits > MAX_SIMULATED_QUBITS:
            raise ValueError(
                f"{self.name} is too deep to be a polynomial, and has too many qubits to simulate "
                f"for every pixel; lower depth, or use W{MAX_SIMULATED_QUBITS} or less"
            )
        weights = {"weights": torch.tensor(circuit.angles)} if self.trainable else {}
        shapes = {name: tensor.shape for name, tensor in weights.items()}
        self.layer = QuantumLayer(circuit, shapes, weights, backend=backend)

    def _evaluate(self, polynomials: list[Polynomial], padded: Tensor) -> Tensor:
        angles = math.pi * padded
        waves = {"cos": angles.cos(), "sin": angles.sin()}
        weights = self.layer.qnode_weights.get("weights", padded).to(padded)
        channels = []
        for polynomial in polynomials:
            terms = []
            for monomial, coefficient in self._in_pixels(polynomial, weights).items():
                first, *rest = (self._shifted(waves[f.function], f.column) for f in monomial)
                terms.append(math.prod(rest, start=coefficient * first))
            channels.append(sum(terms[1:], terms[0]) if terms else 0 * self._shifted(padded, 0))
        return torch.stack(channels, dim=1)

    def _in_pixels(self, polynomial: Polynomial, weights: Tensor) -> dict[Monomial, Any]:
        """Multiply the factors that read trainable angles into the coefficients."""
        terms: dict[Monomial, Any] = defaultdict(float)
        for monomial, coefficient in polynomial.items():
            pixels = tuple(factor for factor in monomial if factor.column < self.qubits)
            waves = [
                getattr(torch, factor.function)(weights[factor.column - self.qubits])
                for factor in monomial[len(pixels) :]
            ]
            terms[pixels] += math.prod(waves, start=coefficient)
        return terms

    def _shifted(self, padded: Tensor, pixel: int) -> Tensor:
        """Return the given pixel of every window."""
        top, left = divmod(pixel, self.window)
        bottom, right = (start + 1 - self.window or None for start in (top, left))
        return padded[..., top : bottom : self.stride, left : right : self.stride]


@lru_cache(maxsize=64)
def _expand(circuit: Filter, trainable: bool) -> list[Polynomial] | None:
    """Return each channel's polynomial, whose columns are the pixels and then the weights."""
    from qkzoo.quantum.source import Source
    from qkzoo.quantum.tracing import Signature, trace

    weights = (("weights", (len(circuit.angles),)),) if trainable else ()
    traced = trace(Source(circuit), Signature(circuit.qubits, weights, torch.float64), Noise())
    limit = min(_MOST_TERMS, 2 ** (circuit.qubits + 1))  # beyond which a state vector is faster
    polynomials = []
    for word in traced.circuit.words:
        if (polynomial := expand(traced.circuit.gates, word, limit)) is None:
            return None
        polynomials.append(polynomial)
    return polynomials


def _as_text(polynomial: dict[Monomial, Any]) -> str:
    def power(factor: Factor, exponent: int) -> str:
        return f"{factor.function}(pi*x{factor.column})" + f"**{exponent}" * (exponent > 1)

    terms = []
    for monomial, coefficient in sorted(polynomial.items(), key=lambda term: -abs(term[1])):
        factors = [power(*item) for item in Counter(monomial).items()]
        terms.append("*".join([f"{coefficient:.4g}", *factors]).removeprefix("1*"))
    return " + ".join(terms).replace("+ -", "- ") or "0"


def _parse(name: str) -> tuple[str, int]:
    """Return the encoding and the window's side."""
    windows = {str(side**2): side for side in range(1, MAX_WINDOW + 1)}
    match = re.fullmatch(r"(X|Y|XY)W(\d+)", str(name))
    if not match or match[2] not in windows:
        raise ValueError(
            f"a quanvolution's name is X, Y or XY, then W and one of {', '.join(windows)}, "
            f"got {name!r}; try 'XYW4'"
        )
    return match[1], windows[match[2]]


def _random_filter(encoding: str, qubits: int, depth: int, seed: int) -> Filter:
    import pennylane as qml

    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, (depth, qubits))
    with qml.QueuingManager.stop_recording():
        ops = qml.RandomLayers(angles, wires=range(qubits), seed=seed).decomposition()
    gates = tuple((op.name, tuple(map(int, op.wires))) for op in ops)
    return Filter(encoding, qubits, gates, tuple(float(angle) for op in ops for angle in op.data))
