"""Tells whether a quantum function drew random numbers, and lets it draw the same ones again."""

import pickle
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

Generator = random.Random | np.random.RandomState | np.random.Generator | torch.Generator

DRAWS = "draws random numbers"
PYTHONS_GENERATOR: random.Random = vars(random)["_inst"]
GLOBAL_GENERATORS: tuple[Generator, ...] = (
    PYTHONS_GENERATOR,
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


def draws_from_python(work: Callable[[], object]) -> bool:
    """Whether this very thread draws from ``random``. Other threads, such as Dask's, may too."""
    owners: set[int] = set()

    def note(frame: object, event: str, function: object) -> None:
        if event == "c_call":
            owners.add(id(getattr(function, "__self__", None)))

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(previous if callable(previous) else None)
    return id(PYTHONS_GENERATOR) in owners


def _state(generator: Generator) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy()
    return generator.get_state(legacy=False)
