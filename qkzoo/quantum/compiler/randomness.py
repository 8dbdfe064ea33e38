"""Tells whether a quantum function drew random numbers, and lets it draw the same ones again."""

import pickle
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

Generator = random.Random | np.random.RandomState | np.random.Generator | torch.Generator

DRAWS = "draws random numbers"
GLOBAL_GENERATORS: tuple[Generator, ...] = (
    vars(random)["_inst"],
    np.random.mtrand._rand,
    torch.default_generator,
)


class Position:
    """How far each of some generators has come."""

    def __init__(self, generators: Iterable[Generator]) -> None:
        self._states = {
            generator: _state(generator)
            for generator in generators
            if not isinstance(generator, random.SystemRandom)  # which has no state
        }

    def moved(self) -> list[Generator]:
        """Return the generators that have been drawn from since."""
        return [
            generator
            for generator, state in self._states.items()
            if pickle.dumps(_state(generator)) != pickle.dumps(state)
        ]

    def restore(self) -> None:
        for generator, state in self._states.items():
            if isinstance(generator, random.Random):
                generator.setstate(state)
            elif isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            elif isinstance(generator, torch.Generator):
                generator.set_state(torch.from_numpy(state))
            else:
                generator.set_state(state)


@contextmanager
def rewound(generators: Iterable[Generator]) -> Iterator[Position]:
    """Put the generators back afterwards."""
    position = Position(generators)
    try:
        yield position
    finally:
        position.restore()


def _state(generator: Generator) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy()
    return generator.get_state(legacy=False)
