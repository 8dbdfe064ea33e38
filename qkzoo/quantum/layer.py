"""A PennyLane circuit as a torch layer. What needs PennyLane or numba is imported on use."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from qkzoo._native.eager import is_recording
from qkzoo.errors import InputError
from qkzoo.quantum.noise.model import Noise, NoiseSpec
from qkzoo.quantum.weights import Weights

if TYPE_CHECKING:
    from qkzoo.quantum.compiled import Compiled
    from qkzoo.quantum.device import OnDevice

Initializer = Callable[[Tensor], Tensor]

MAX_SHOTS = 2**24  # float32 counts no further


class FallbackWarning(UserWarning):
    """A circuit cannot be compiled, and runs on PennyLane."""


class SampleMixingWarning(UserWarning):
    """Under ``TorchLayer`` a circuit's samples would see each other, so its numbers differ here."""


@dataclass(frozen=True)
class Summary:
    """The circuit as written, with templates expanded and without the noise model."""

    wires: int
    gates: dict[str, int]
    depth: int
    parameters: int
    engine: str


class QuantumLayer(nn.Module):
    """``qml.qnn.TorchLayer``, compiled: the same call, parameter names and output.

    The circuit is traced on the first call, and again when a Python value that it reads has
    changed. It sees one sample at a time.

    Args:
        qnode: A QNode, or a bare quantum function, of ``inputs`` and the weights.
        weight_shapes: The shape of each weight, by its name in the function.
        init_method: A ``torch.nn.init`` function, or one such function or a tensor for each
            weight. By default weights are uniform in [0, 2 pi].
        noise: A device's name ("manila"), or a mapping with any of the keys ``layer``, ``gate``,
            ``entangler``, ``dropout`` and ``device``.
        shots: Sample each result from this many shots. Defaults to the QNode's own.
        backend: "auto" for the compiled simulators, "torch" for their torch operations even on
            CPU, or a PennyLane device or its name.
    """

    def __init__(
        self,
        qnode: Callable[..., Any],
        weight_shapes: Mapping[str, int | Iterable[int]],
        init_method: Initializer | Mapping[str, Initializer | Tensor] | None = None,
        *,
        noise: NoiseSpec = None,
        shots: int | None = None,
        backend: Any = "auto",
    ) -> None:
        from qkzoo.quantum.cache import TraceCache
        from qkzoo.quantum.compiler.source import Source

        super().__init__()
        self._source = Source(qnode)
        self._source.check_signature(weight_shapes)
        self._cache = TraceCache(self._source)
        self._warned: frozenset[type[Warning]] = frozenset()
        self._substitutes: dict[str, Tensor] = {}  # tensors that stand in for parameters
        self.noise, self.backend = noise, backend
        self.shots = self._source.shots if shots is None else shots
        self._names = tuple(weight_shapes)
        for name, size in weight_shapes.items():
            if hasattr(self, name):
                raise InputError(
                    f"a weight cannot be called {name!r}, as an attribute is; rename it"
                )
            self.register_parameter(name, nn.Parameter(_initial(name, size, init_method)))

    @property
    def qnode(self) -> Any:
        return self._source.qnode

    @property
    def qnode_weights(self) -> Weights:
        """The weights by name. The circuit uses whatever is assigned here."""
        return Weights(self, self._names, self._substitutes)

    @qnode_weights.setter
    def qnode_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.qnode_weights.update(weights)

    @property
    def noise(self) -> NoiseSpec:
        return self._noise_spec

    @noise.setter
    def noise(self, spec: NoiseSpec) -> None:
        self._noise, self._noise_spec = Noise.parse(spec), spec

    @property
    def shots(self) -> int | None:
        return self._shots

    @shots.setter
    def shots(self, shots: int | None) -> None:
        whole = isinstance(shots, Real) and shots % 1 == 0
        if shots is not None and not (whole and 1 <= shots <= MAX_SHOTS):
            raise InputError(
                f"shots must be None or a whole number from 1 to {MAX_SHOTS}, got {shots!r}"
            )
        self._shots = None if shots is None else int(shots)

    @property
    def backend(self) -> Any:
        return self._backend

    @backend.setter
    def backend(self, backend: Any) -> None:
        if backend not in ("auto", "torch"):
            from qkzoo.quantum.device import check_backend

            check_backend(backend)
        self._backend = backend

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting():
            result: Tensor = torch.compiler.disable(self.forward)(inputs)  # compiled already
            return result
        if not isinstance(inputs, Tensor):
            raise InputError(f"inputs must be a tensor, got {type(inputs).__name__}")
        device = inputs.device.type
        if torch.is_autocast_enabled(device if device != "meta" else "cpu"):
            with torch.autocast(device, enabled=False):
                return self.forward(inputs.to(torch.promote_types(inputs.dtype, torch.float32)))
        rows, weights = self._arguments(inputs)
        runner = self._runner(rows, weights)
        empty = not is_recording() and not len(rows)
        if empty:  # only the shape of the result is wanted
            rows = torch.cat([rows, rows.new_full((1, rows.shape[1]), rows.shape[1] ** -0.5)])
        outputs, layout = runner(rows, weights, self._shots)
        if inputs.dtype != rows.dtype and inputs.is_floating_point():
            outputs = outputs.to(inputs.dtype)
        return layout.arrange(outputs[:0] if empty else outputs, inputs.shape[:-1])

    def tape(self, sample: Tensor, noisy: bool = False) -> Any:
        """Return PennyLane's tape for one sample (features,), with the weights as plain numbers.

        With ``noisy`` it holds the noise model's channels, but not readout errors or dropout.
        """
        if sample.ndim == 0 or sample.shape[:-1].numel() != 1:
            raise InputError(f"a tape is for one sample, (features,), got {tuple(sample.shape)}")
        from qkzoo.quantum.inspection import tape_of

        tape = tape_of(self._source, *self._arguments(sample), self._noise if noisy else Noise())
        return tape.copy(shots=self._shots)

    def summary(self, inputs: Tensor) -> Summary:
        """Return the gate counts and depth for the first sample, and the engine for this batch."""
        from qkzoo.quantum.inspection import count_gates

        rows, weights = self._arguments(inputs)
        tape, engine = self.tape(rows[0]), self._runner(rows, weights).describe(len(rows))
        parameters = sum(weight.numel() for weight in weights.values())
        return Summary(len(tape.wires), *count_gates(tape), parameters, engine)

    def draw(self, inputs: Tensor, noisy: bool = False, decimals: int | None = 2) -> str:
        """Draw the first sample's circuit as text."""
        from qkzoo.quantum.inspection import drawing

        return drawing(self._source, self.tape(self._arguments(inputs)[0][0], noisy), decimals)

    def extra_repr(self) -> str:
        name = getattr(self._source.function, "__name__", "circuit")
        return f"{name}, noise={self.noise}, shots={self.shots}, backend={self.backend!r}"

    def _arguments(self, inputs: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return inputs (B, features) and weights, in float64 if given so, else in float32."""
        if inputs.ndim == 0 or not inputs.shape[-1] or inputs.is_complex():
            raise InputError(
                f"inputs must be real, with features last, got {inputs.dtype} {tuple(inputs.shape)}"
            )
        weights = self.qnode_weights.copy()
        given = inputs if inputs.is_floating_point() else next(iter(weights.values()), inputs)
        dtype = torch.float64 if given.dtype == torch.float64 else torch.float32
        rows = (inputs if inputs.ndim == 2 else inputs.reshape(-1, inputs.shape[-1])).to(dtype)
        return rows, {name: weight.to(rows) for name, weight in weights.items()}

    def _runner(self, rows: Tensor, weights: dict[str, Tensor]) -> "Compiled | OnDevice":
        """Return what runs the circuit as it now stands, and say once what is unusual about it."""
        prepared = self._cache.get(rows, weights, self._noise, self._backend, self._shots)
        if prepared.fallback_cause:
            self._warn_once(
                FallbackWarning,
                f"The circuit {prepared.fallback_cause}, so it runs on PennyLane, "
                "which is much slower.",
            )
        if prepared.mixes_samples(rows):
            self._warn_once(
                SampleMixingWarning,
                "Under TorchLayer this circuit would mix the samples of a batch, as inputs.max() "
                "and inputs[0] do. QuantumLayer runs each sample by itself, so its numbers differ.",
            )
        return prepared.runner

    def _warn_once(self, category: type[Warning], message: str) -> None:
        if category not in self._warned:
            self._warned |= {category}
            warnings.warn(message, category, stacklevel=6)


def _initial(name: str, size: int | Iterable[int], method: Any) -> Tensor:
    shape = tuple(size) if isinstance(size, Iterable) else () if size == 1 else (size,)
    if not all(isinstance(length, Integral) and length >= 0 for length in shape):
        raise InputError(f"weight_shapes[{name!r}] must be a size or a shape, got {size!r}")
    if isinstance(method, Mapping):
        if name not in method:
            raise InputError(f"init_method must name every weight, and lacks {name!r}")
        method = method[name]
    if isinstance(method, Tensor):
        if method.shape != shape:
            raise InputError(
                f"init_method[{name!r}] must have shape {shape}, got {tuple(method.shape)}"
            )
        return method.detach().clone()
    blank = torch.empty(shape or 1)
    return (method(blank) if method else blank.uniform_(0, 2 * math.pi)).reshape(shape)
