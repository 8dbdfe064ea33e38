"""Turns jets' constituents into the few numbers that describe each jet."""

from typing import Any

import numpy as np

from qkzoo.datamodules.samples import Array

RADIUS = 0.8  # constituents further from the axis count towards mass and multiplicity only
RINGS = 16  # of the radial profile, evenly spaced up to RADIUS
_PADDING = 1e-8  # GeV; a slot with no more energy is empty


def record_type(constituents: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("label", "<i4"),
            ("mass", "<f4"),  # GeV
            ("multiplicity", "<f4"),
            ("profile", "<f4", (RINGS,)),  # each ring's pT, over the jet's
            ("leading", "<f4", (constituents, 2)),  # dR to the axis, and pT over the jet's
        ]
    )


def describe_jets(momenta: Array, labels: Array, constituents: int) -> Array:
    """Return a record for each jet of zero-padded (jets, slots, 4) E, px, py, pz.

    The jet is the sum of its constituents. A jet with none, or with no pT, gets zeros.
    """
    live = momenta[..., 0] > _PADDING
    owner, slot = live.nonzero()
    parts = momenta[live].astype(np.float64)  # The mass is a small difference of large squares.
    sums = np.stack([np.bincount(owner, part, len(momenta)) for part in parts.T], 1).astype(float)
    jets, particles = _vectors(sums), _vectors(parts)
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = particles.deltaR(jets[owner])  # wraps the difference in phi
        share = particles.pt / jets.pt[owner]
    inside = (distance < RADIUS) & np.isfinite(share) & (share > 0)
    owner, slot, distance, share = owner[inside], slot[inside], distance[inside], share[inside]

    records = np.zeros(len(momenta), record_type(constituents))
    records["label"], records["multiplicity"] = labels, live.sum(1)
    records["mass"] = np.sqrt(np.maximum(jets.mass2, 0))
    ring = owner * RINGS + (distance * (RINGS / RADIUS)).astype(int).clip(max=RINGS - 1)
    records["profile"] = np.bincount(ring, share, len(momenta) * RINGS).reshape(-1, RINGS)
    pairs = np.zeros((len(momenta), max(slot.max(initial=0) + 1, constituents), 2), np.float32)
    pairs[owner, slot] = np.stack([distance, share], 1)
    order = np.argsort(-pairs[..., 1], axis=1, kind="stable")[:, :constituents]
    records["leading"] = np.take_along_axis(pairs, order[..., None], 1)
    return records


def massless_momenta(particles: Array) -> Array:
    """Turn (..., 3 or more) pT, rapidity, phi into (..., 4) E, px, py, pz."""
    import vector

    pt, rapidity, phi = np.moveaxis(particles[..., :3].astype(np.float64), -1, 0)
    momenta = vector.array({"pt": pt, "eta": rapidity, "phi": phi, "mass": np.zeros_like(pt)})
    return np.stack([momenta.E, momenta.px, momenta.py, momenta.pz], -1)


def features(records: Array) -> Array:
    """Return (jets, 2 + 2 constituents) inputs. The model scales them, from training data."""
    leading = records["leading"].reshape(len(records), 2 * records["leading"].shape[1])
    return np.column_stack([np.log1p(records["mass"]), records["multiplicity"], leading])


def feature_names(constituents: int) -> list[str]:
    pairs = (f"{name}_{rank}" for rank in range(1, constituents + 1) for name in ("dR", "pT"))
    return ["log_mass", "multiplicity", *pairs]


def _vectors(momenta: Array) -> Any:
    import vector

    return vector.array(dict(zip(("E", "px", "py", "pz"), momenta.T, strict=True)))
