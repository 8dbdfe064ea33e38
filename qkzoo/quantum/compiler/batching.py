"""What a quantum function does with a whole batch, which is how ``TorchLayer`` calls it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qkzoo.quantum.compiler.randomness import Generator, rewound
from qkzoo.quantum.compiler.source import Source
from qkzoo.quantum.compiler.tracing import Signature, rehearse


def broadcasts(
    source: Source, signature: Signature, shape: tuple[int, ...], generators: Sequence[Generator]
) -> bool:
    """Whether the function, given a batch, builds one tape with each sample's own gates."""
    size = 3 if signature.features != 3 else 5  # so that no axis can pass for the other
    rows = torch.stack([signature.example(seed)[0] for seed in range(size)])
    _, weights = signature.example(seed=0)
    try:
        with rewound(generators):
            together, _ = rehearse(source, rows, weights)
        for number, row in enumerate(rows):
            with rewound(generators):
                alone, is_static = rehearse(source, row.clone().view(shape), weights)
            if not is_static or together.batch_size != size:
                return False
            if not _holds(together, number, parameters_of(alone)):
                return False
    except Exception:  # The function is written for one sample, in any of many ways.
        return False
    return True


def mixes_samples(source: Source, signature: Signature, alone: list[Any], size: int) -> bool:
    """Whether the function takes a batch of this size, and gives a sample others' numbers.

    ``alone`` holds the parameters of the first example's tape.
    """
    sample, weights = signature.example(seed=0)
    # The sample comes second. In each feature the first row is below it and the rest are above,
    # so it is not the batch's first, last, smallest, largest or median.
    shares = torch.from_numpy(np.random.default_rng(0).uniform(0.2, 0.8, (size, len(sample))))
    rows = torch.lerp(sample, torch.ones_like(sample), shares.to(sample))
    rows[0], rows[1] = sample * shares[0], sample
    try:
        together, _ = rehearse(source, rows, weights)
        return together.batch_size == size and not _holds(together, 1, alone)
    except Exception:  # TorchLayer would fail too, and so has no numbers to differ from.
        return False


def parameters_of(tape: Any) -> list[Any]:
    return list(qml.math.unwrap(tape.get_parameters(trainable_only=False)))


def _holds(together: Any, number: int, alone: list[Any]) -> bool:
    """Whether a batch's tape gives one of its samples the parameters that it has alone."""
    batched = parameters_of(together)
    if len(batched) != len(alone):
        return False
    for ours, theirs in zip(batched, alone, strict=True):
        if np.size(ours) == together.batch_size * np.size(theirs):
            ours = np.reshape(ours, (together.batch_size, -1))[number]
        if np.size(ours) != np.size(theirs):
            return False
        ours, theirs = np.ravel(ours), np.ravel(theirs)
        if (ours != theirs).any() and not np.allclose(ours, theirs, 1e-5, 1e-6, equal_nan=True):
            return False
    return True
