"""Lays a network out in memory, as 4 x 4 products along an axis and gathers between them.

One gather does all consecutive CNOTs, diagonal channels and departures, and reorders the axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qkzoo.quantum.circuit import CNOT, Array, Channel, constant_matrix
from qkzoo.quantum.constant import Constant
from qkzoo.quantum.engines.pauli.network import Event, Leave, Network, Transfer
from qkzoo.quantum.engines.runs import Run

Axes = tuple[int, ...]  # the wire of each axis, slowest first; negative for padding
Move = CNOT | Channel | Leave


@dataclass(frozen=True)
class Product:
    """(outer, 4, inner) from the same shape, or from (1, 1, inner) if the run has a vector."""

    run: Run
    outer: int
    inner: int

    @property
    def size(self) -> int:
        return self.outer * 4 * self.inner


@dataclass(frozen=True, eq=False)
class Gather:
    """new[j] = sum over t of weights[t, j] * old[sources[t, j]]."""

    sources: Constant
    weights: Constant

    @property
    def size(self) -> int:
        return int(self.sources.array.shape[1])


def lay_out(networks: Sequence[Network], wide: bool) -> list[list[Product | Gather]]:
    """In a ``wide`` layout the two fastest axes fill the lanes, so no product acts on them."""
    known: dict[tuple[Axes, tuple[Move, ...], Axes], Gather] = {}  # layers repeat
    return [_lay_out(network, wide, known) for network in networks]


def _lay_out(
    network: Network, wide: bool, known: dict[tuple[Axes, tuple[Move, ...], Axes], Gather]
) -> list[Product | Gather]:
    steps: list[Product | Gather] = []
    axes, live = network.prepared, set(network.prepared)
    moves: list[Move] = []

    def gather(target: Axes) -> None:
        nonlocal axes
        key = axes, tuple(moves), target
        if key not in known:
            known[key] = Gather(*map(Constant, _tables(*key)))
        steps.append(known[key])
        axes = target
        moves.clear()

    for position, event in enumerate(network.events):
        if not isinstance(event, Transfer):
            moves.append(event)
            if isinstance(event, Leave):
                live.remove(event.wire)
            elif np.count_nonzero(constant_matrix(event), axis=1).max() > 1:
                gather(tuple(sorted(live)))  # or the terms would multiply
            continue
        others = live - {event.wire}
        filled = len(axes) >= 2 and len(others.intersection(axes[-2:])) == min(2, len(others))
        if moves or (wide and (not filled or event.wire in axes[-2:])):
            low = _idle(others, network.events[position:]) if wide else ()
            gather((*sorted(live - set(low)), *low))
        if event.run.vector is not None:
            axes = (event.wire, *axes)
            live.add(event.wire)
        place = axes.index(event.wire)
        steps.append(Product(event.run, 4**place, 4 ** (len(axes) - place - 1)))
    if network.picks is not None:
        tables = _tables(axes, tuple(moves), network.open)
        steps.append(Gather(*(Constant(table[:, network.picks]) for table in tables)))
    elif moves or axes != network.open:
        gather(network.open)
    return steps


def _idle(wires: set[int], events: Sequence[Event]) -> Axes:
    """Return the two wires whose next run is furthest away, or padding."""
    for event in events:
        if len(wires) <= 2:
            break
        if isinstance(event, Transfer):
            wires = wires - {event.wire}
    return (*sorted(wires), -1, -2)[:2]


def _tables(source: Axes, moves: tuple[Move, ...], target: Axes) -> tuple[Array, Array]:
    axes = [-3, *source]  # the terms come first
    sources = np.arange(4 ** len(source), dtype=np.int32).reshape(1, *[4] * len(source))
    weights: Array = np.ones(sources.shape)
    for move in (*(Leave(wire, 0) for wire in source if wire < 0), *moves):
        if isinstance(move, Leave):
            axis = axes.index(move.wire)
            sources, weights = sources.take(move.letter, axis), weights.take(move.letter, axis)
            axes.remove(move.wire)
            continue
        matrix = constant_matrix(move)
        terms = np.count_nonzero(matrix, axis=1).max()
        columns = np.argsort(matrix == 0, axis=1, kind="stable")[:, :terms].T  # (terms, rows)
        entries = np.take_along_axis(matrix.T, columns, axis=0)
        places, front = [axes.index(wire) for wire in move.wires], range(1, len(move.wires) + 1)
        shape = (-1, *sources.shape[1:])
        sources, weights = (
            np.moveaxis(table, places, front).reshape(len(table), len(matrix), -1)[:, columns]
            for table in (sources, weights)
        )
        sources, weights = sources.reshape(shape), (weights * entries[..., None]).reshape(shape)
        axes = [-3, *move.wires, *(wire for wire in axes[1:] if wire not in move.wires)]
    order = [0, *(axes.index(wire) for wire in target if wire >= 0)]
    copies = 4 ** sum(wire < 0 for wire in target)  # padding comes last
    sources, weights = (
        table.transpose(order).reshape(len(table), -1).repeat(copies, axis=1)
        for table in (sources, weights)
    )
    return sources, weights
