"""Noise models, given as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from qkzoo.errors import InputError
from qkzoo.quantum.noise.calibration import Calibration

NoiseSpec = str | Mapping[str, Any] | None
Channels = tuple[tuple[str, float], ...]  # PennyLane's name and the probability, in time order

CHANNELS = {
    "depolarizing": "DepolarizingChannel",
    "amplitude_damping": "AmplitudeDamping",
    "phase_damping": "PhaseDamping",
    "bit_flip": "BitFlip",
    "phase_flip": "PhaseFlip",
}


@dataclass(frozen=True)
class Noise:
    layer: Channels = ()  # on every wire, after each layer
    gate: Channels = ()  # on a gate's wires, after it
    entangler: Channels = ()  # the same, after gates on two wires or more only
    dropout: float = 0.0  # the final state becomes (1 - p) rho + p I / 2^n
    device: Calibration | None = None

    @classmethod
    def parse(cls, spec: NoiseSpec) -> Self:
        """Read a mapping of the fields. A device's name alone stands for ``{"device": name}``."""
        if spec is None:
            return cls()
        given = {"device": spec} if isinstance(spec, str) else spec
        _check_keys("noise", given, [field.name for field in fields(cls)])
        device = given.get("device")
        return cls(
            _channels("layer", given),
            _channels("gate", given),
            _channels("entangler", given),
            _probability("noise.dropout", given.get("dropout") or 0),
            None if device is None else Calibration.parse(device),
        )

    @property
    def has_channels(self) -> bool:
        return bool(self.layer or self.gate or self.entangler or self.device)


def _channels(place: str, spec: Mapping[str, Any]) -> Channels:
    given = spec.get(place) or {}
    _check_keys(f"noise.{place}", given, list(CHANNELS))
    # In the order of CHANNELS: saving a config may reorder a mapping, and not all channels commute.
    rates = {name: _probability(f"noise.{place}.{name}", given.get(name, 0)) for name in CHANNELS}
    return tuple((CHANNELS[name], rate) for name, rate in rates.items() if rate)


def _check_keys(name: str, given: object, known: list[str]) -> None:
    if not isinstance(given, Mapping) or not set(given) <= set(known):
        raise InputError(
            f"{name} must be a mapping with keys from {', '.join(known)}, got {given!r}"
        )


def _probability(name: str, given: Any) -> float:
    try:
        if 0 <= (value := float(given)) <= 1:  # YAML reads 1e-3 as text
            return value
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be a probability from 0 to 1, got {given!r}")
