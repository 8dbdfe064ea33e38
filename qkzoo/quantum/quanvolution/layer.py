"""A quantum circuit slid over an image."""

import math
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from qkzoo._native.eager import is_recording
from qkzoo.errors import InputError
from qkzoo.quantum.circuit import CNOT, Gate, LightCones, Rotation, Z
from qkzoo.quantum.layer import QuantumLayer
from qkzoo.quantum.memory import chunk_size, require_memory
from qkzoo.quantum.quanvolution.polynomial import Factor, expand
from qkzoo.quantum.quanvolution.series import Series

MAX_WINDOW = 8
MAX_DEPTH = 100
MAX_SIMULATED_QUBITS = 16  # a wider filter must be a polynomial: every pixel is a circuit to run
_MOST_TERMS = 400  # of one channel's polynomial
_CACHED_PIXELS = 2**19  # that are filtered at a time on CPU, so that they stay in its cache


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
        _check_whole("depth", depth, 1, MAX_DEPTH)
        _check_whole("stride", stride, 1, math.inf)
        _check_whole("seed", seed, 0, math.inf)
        self.name, self.qubits = name, self.window**2
        self.stride, self.trainable = stride, trainable
        self._use(_random_filter(encoding, self.qubits, depth, seed), backend)

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or not images.is_floating_point():
            raise InputError(
                f"images must be floats in [0, 1] of shape (B, C, H, W), "
                f"got {images.dtype} {tuple(images.shape)}"
            )
        if is_recording():
            return self._filter(self._padded(images))
        count, colours, *sides = images.shape
        height, width = (-(-side // self.stride) for side in sides)
        needed = (count * colours * height * width * self.qubits + images.numel()) * images.itemsize
        what = f"filtering images of {tuple(images.shape)}"
        require_memory(needed, images.device, what, "pass fewer at a time, or raise stride")
        tensors = images, *self.parameters()
        training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        pixels = chunk_size(self._held(images.requires_grad, training) * images.itemsize)
        pixels = min(pixels, _CACHED_PIXELS) if images.is_cpu else pixels
        if count * colours * height * width <= pixels:
            return self._filter(self._padded(images))
        rows = max(1, pixels // (colours * width))
        together = max(1, rows // height)
        bands = self._bands(images, together, rows)
        if training:
            recomputed = partial(checkpoint, self._filter, use_reentrant=False)
            return torch.cat([torch.cat(list(map(recomputed, group)), dim=3) for group in bands])
        outputs = images.new_empty(count, self.qubits, colours, height, width)
        for group, targets in zip(bands, outputs.split(together), strict=True):
            for band, target in zip(group, targets.split(rows, dim=3), strict=True):
                target.copy_(self._filter(band))
        return outputs

    def polynomials(self) -> list[str]:
        """Return each channel as a formula in the window's pixels x0, x1, ..., row by row."""
        if self._series is None:
            return ["(too many terms to write out)"] * self.qubits
        weights = self._weights(torch.empty(0, dtype=torch.float64, device="cpu")).detach()
        return [series.text(weights) for series in self._series]

    def get_extra_state(self) -> dict[str, Any]:
        return asdict(self.filter)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        stored, ours = Filter(**state), self.filter
        if (stored.encoding, stored.qubits) != (ours.encoding, ours.qubits):
            raise InputError(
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
        self._series = _expand(circuit, self.trainable)
        if self._series is None and self.qubits > MAX_SIMULATED_QUBITS:
            raise InputError(
                f"{self.name} is too deep to be a polynomial, and has too many qubits to simulate "
                f"for every pixel; lower depth, or use W{MAX_SIMULATED_QUBITS} or less"
            )
        weights = {"weights": torch.tensor(circuit.angles)} if self.trainable else {}
        shapes = {name: tensor.shape for name, tensor in weights.items()}
        self.layer = QuantumLayer(circuit, shapes, weights, backend=backend)

    def _bands(self, images: Tensor, count: int, rows: int) -> Iterator[list[Tensor]]:
        """Yield ``count`` images at a time, padded, in bands that give ``rows`` rows each."""
        step = rows * self.stride
        for group in map(self._padded, images.split(count)):
            tops = range(0, images.shape[2], step)
            yield [group[:, :, top : top + step - self.stride + self.window] for top in tops]

    def _held(self, through_images: bool, training: bool) -> int:
        """Return about how many numbers are in memory for each pixel of the result."""
        monomials = [monomial for series in self._series or [] for monomial in series.monomials]
        kept = sum(map(len, monomials)) if through_images else len(monomials)
        return 4 * (self.stride**2 + 2 * self.qubits) + kept * training

    def _padded(self, images: Tensor) -> Tensor:
        return nn.functional.pad(images, ((self.window - 1) // 2, self.window // 2) * 2)

    def _filter(self, padded: Tensor) -> Tensor:
        layer = self.layer
        exact = layer.backend in ("auto", "torch") and not (layer.noise or layer.shots)
        if exact and self._series is not None:
            angles, weights = math.pi * padded, self._weights(padded)
            waves = {
                Factor(pixel, name): self._shifted(image, pixel)
                for name, image in [("cos", angles.cos()), ("sin", angles.sin())]
                for pixel in range(self.qubits)
            }
            return torch.stack([series(waves, weights) for series in self._series], dim=1)
        patches = torch.stack([self._shifted(padded, pixel) for pixel in range(self.qubits)], -1)
        outputs: Tensor = layer(patches)
        return outputs.movedim(-1, 1)

    def _weights(self, like: Tensor) -> Tensor:
        return self.layer.qnode_weights.get("weights", like).to(like)

    def _shifted(self, padded: Tensor, pixel: int) -> Tensor:
        """Return the given pixel of every window."""
        top, left = divmod(pixel, self.window)
        bottom, right = (start + 1 - self.window or None for start in (top, left))
        return padded[..., top : bottom : self.stride, left : right : self.stride]


@lru_cache(maxsize=64)
def _expand(circuit: Filter, trainable: bool) -> list[Series] | None:
    """Return each channel's polynomial, in the pixels' angles and then the weights."""
    qubits, angles = circuit.qubits, enumerate(circuit.angles, start=circuit.qubits)
    gates: list[Gate] = [
        Rotation("IXYZ".index(axis), wire, 1.0, wire)
        for wire in range(qubits)
        for axis in circuit.encoding
    ]
    for name, wires in circuit.gates:
        if name == "CNOT":
            gates.append(CNOT(*wires))
            continue
        (column, angle), axis = next(angles), "IXYZ".index(name[1])
        varying = Rotation(axis, wires[0], 1.0, column)
        gates.append(varying if trainable else Rotation(axis, wires[0], angle))
    limit = min(_MOST_TERMS, 2 ** (qubits + 1))  # beyond which a state vector is faster
    cones, polynomials = LightCones(gates), []
    for wire in range(qubits):
        if (polynomial := expand(cones.of([wire]), ((wire, Z),), limit)) is None:
            return None
        polynomials.append(Series(polynomial, qubits))
    return polynomials


def _check_whole(name: str, given: Any, low: int, high: float) -> None:
    if not isinstance(given, Integral) or not low <= int(given) <= high:
        bounds = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
        raise InputError(f"{name} must be a whole number {bounds}, got {given!r}")


def _parse(name: str) -> tuple[str, int]:
    """Return the encoding and the window's side."""
    windows = {str(side**2): side for side in range(1, MAX_WINDOW + 1)}
    match = re.fullmatch(r"(X|Y|XY)W(\d+)", str(name))
    if not match or match[2] not in windows:
        raise InputError(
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
