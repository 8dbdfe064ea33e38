"""The Pauli-basis engine: exact with noise, and cheap when few wires are entangled at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from qkzoo.quantum.circuit import (
    Circuit,
    Gate,
    LightCones,
    Word,
    Y,
    Z,
    transposed,
    without_controls,
)
from qkzoo.quantum.constant import Constant
from qkzoo.quantum.engines.pauli.contraction import Contraction
from qkzoo.quantum.engines.pauli.network import Network
from qkzoo.quantum.memory import in_chunks, states

_WIDEST = 15  # wires of a tensor that is held whole; more fit in no memory
_MOST_WORDS = 256  # that are carried back one by one
_MATMUL_NANOSECONDS = 0.1  # an entry and sample
_BASIS_NANOSECONDS = 12  # an entry that torch takes into or out of the Pauli basis
# Takes (rho_00, rho_01, rho_10, rho_11) to the traces with I, X, iY and Z, which are real.
_TRACES = Constant([[1.0, 0, 0, 1], [0, 1, 1, 0], [0, -1, 1, 0], [1, 0, 0, -1]])
_TRACES_BACK = Constant(_TRACES.array.T)
_OUTCOMES = Constant([[0.5, 0.5], [0.5, -0.5]])  # from the means of I and Z to probabilities


class Pauli(ABC):
    """Computes the mean of each word. A marginal follows from the Z words on its wires."""

    name: str
    entries: float  # that must fit in memory

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.density = states(2 * len(circuit.prepared)) if circuit.prepared else 0
        self.held = (len(circuit.prepared) + 4) * self.density  # by torch, for each sample

    @abstractmethod
    def time(self, samples: int) -> float:
        """Rough nanoseconds, forward and backward."""

    @abstractmethod
    def means(self, batched: Tensor, shared: Tensor, start: Tensor, portable: bool) -> Tensor:
        """Return (B, words)."""

    def __call__(self, batched: Tensor, shared: Tensor, start: Tensor, portable: bool) -> Tensor:
        return in_chunks(partial(self._run, portable=portable), self.held, batched, shared, start)

    def _run(self, batched: Tensor, shared: Tensor, start: Tensor, portable: bool) -> Tensor:
        means = self.means(batched, shared, start, portable)
        if not self.circuit.marginals:
            return means
        sizes = [1 << len(wires) for wires in self.circuit.marginals]
        words, *marginals = means.split([len(self.circuit.words), *sizes], dim=1)
        return torch.cat([words, *(_each_axis(_OUTCOMES, part) for part in marginals)], dim=1)

    def _in_pauli_basis(self, start: Tensor) -> Tensor:
        """From amplitudes (B, 2^k), then any imaginary parts, to tr(P rho), (B, 4^k)."""
        if not self.circuit.prepared:
            return start
        rows, columns, signs = (table.like(start) for table in self._density_tables)
        products = [left[:, rows] * right[:, columns] for left, right in self._outer(start)]
        density = sum(products[1:], products[0])
        return _each_axis(_TRACES, density) * signs

    def _outer(self, start: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return vectors whose outer products sum to Re(rho) + Im(rho).

        The one is symmetric and the other antisymmetric, so their sum loses nothing.
        """
        real, *rest = start.split(1 << len(self.circuit.prepared), dim=1)
        return [(real + rest[0], real), (rest[0] - real, rest[0])] if rest else [(real, real)]

    @cached_property
    def _density_tables(self) -> list[Constant]:
        rows, columns, ys = np.zeros((3, 1), int)
        for _ in self.circuit.prepared:
            rows = np.add.outer(2 * rows, [0, 0, 1, 1]).ravel()
            columns = np.add.outer(2 * columns, [0, 1, 0, 1]).ravel()
            ys = np.add.outer(ys, np.arange(4) == Y).ravel()
        return [Constant(rows), Constant(columns), Constant((-1.0) ** (ys // 2))]


class PerSample(Pauli):
    """Carries each sample's state forward."""

    name = "Pauli basis"

    def __init__(self, circuit: Circuit, networks: Sequence[Network]) -> None:
        super().__init__(circuit)
        self.contraction = Contraction(networks, circuit)
        self.entries = self.contraction.entries

    def time(self, samples: int) -> float:
        return samples * (self.contraction.cost + _BASIS_NANOSECONDS * self.density)

    def means(self, batched: Tensor, shared: Tensor, start: Tensor, portable: bool) -> Tensor:
        return self.contraction(batched, shared, self._in_pauli_basis(start), portable)


class Heisenberg(Pauli):
    """Carries each word back to the last gates that see the data, once for the whole batch."""

    name = "Pauli basis, once a batch"

    def __init__(self, circuit: Circuit, head: list[Gate], tail: list[Gate], cut: set[int]) -> None:
        super().__init__(circuit)
        halves = _halves(cut, [circuit.prepared, *(gate.wires for gate in head)])
        cones = LightCones(head)
        heads = [_network(circuit, cones, open=half) for half in halves]
        self.sizes: list[int] = [4 ** len(half) for half in halves]
        self.heads = Contraction(heads, circuit)
        self.tails = _Observables(circuit, tail, halves[0] + halves[1])
        self.entries = self.heads.entries + self.tails.entries + 8 * self.tails.outputs
        self.halfway = len(self.tails.networks) * self.sizes[1]  # entries, once one half is summed
        self.held += 3 * (self.heads.outputs + self.halfway)

    def time(self, samples: int) -> float:
        each = 150 + self.heads.cost + 6 * self.heads.outputs + 3 * self.halfway
        each += _MATMUL_NANOSECONDS * self.tails.outputs
        return self.tails.time + samples * (each + _BASIS_NANOSECONDS * self.density)

    def means(self, batched: Tensor, shared: Tensor, start: Tensor, portable: bool) -> Tensor:
        start = self._in_pauli_basis(start)
        left, right = self.heads(batched, shared, start, portable).split(self.sizes, dim=1)
        words = self.tails.carry(shared, portable)
        halfway = left @ words.view(-1, *self.sizes).transpose(0, 1).flatten(1)
        return torch.sum(halfway.unflatten(1, (-1, self.sizes[1])) * right[:, None], dim=2)


class Quadratic(Pauli):
    """For amplitudes that are all the data: each word becomes a matrix, once for the batch."""

    name = Heisenberg.name

    def __init__(self, circuit: Circuit, gates: list[Gate]) -> None:
        super().__init__(circuit)
        self.tails = _Observables(circuit, gates, circuit.prepared)
        self.entries = self.tails.entries + self.held * len(self.tails.networks)
        self.held = 4 * len(self.tails.networks) << len(circuit.prepared)

    def time(self, samples: int) -> float:
        each = _BASIS_NANOSECONDS + samples * _MATMUL_NANOSECONDS
        return self.tails.time + each * self.tails.outputs

    def means(self, batched: Tensor, shared: Tensor, start: Tensor, portable: bool) -> Tensor:
        size, signs = 1 << len(self.circuit.prepared), self._density_tables[2].like(start)
        words = _each_axis(_TRACES_BACK, self.tails.carry(shared, portable) * signs)
        matrices = words.index_select(1, self._by_rows.like(start)).view(-1, size, size)
        matrices = matrices.transpose(0, 1).flatten(1)  # (row, word and column)
        forms = [
            torch.sum((left @ matrices).unflatten(1, (-1, size)) * right[:, None], dim=2)
            for left, right in self._outer(start)
        ]
        return sum(forms[1:], forms[0])

    @cached_property
    def _by_rows(self) -> Constant:
        rows, columns, _ = (table.array for table in self._density_tables)
        return Constant(np.argsort(rows << len(self.circuit.prepared) | columns))


class _Observables(Contraction):
    """Each word, carried back through gates that see no data to a tensor over the ``cut``."""

    def __init__(self, circuit: Circuit, gates: list[Gate], cut: tuple[int, ...]) -> None:
        cones, networks = LightCones(gates), []
        for letters in map(dict, _all_words(circuit)):
            backwards = [transposed(gate) for gate in reversed(cones.of(letters))]
            vectors = {wire: tuple(np.eye(4)[letters.get(wire, 0)].tolist()) for wire in cut}
            networks.append(Network(backwards, open=cut, vectors=vectors))
        super().__init__(networks, circuit)
        self.time: float = 300_000 + 3 * self.cost

    def carry(self, shared: Tensor, portable: bool) -> Tensor:
        """Return (words, 4^wires)."""
        nothing = shared.new_zeros(1, self.circuit.batched)
        return self(nothing, shared, nothing[:, :0], portable).view(len(self.networks), -1)


def pauli_plans(circuit: Circuit, rival: float) -> Iterator[Pauli]:
    """Yield the ways to run a circuit: all words in one pass, each alone, or backwards.

    Planning a way stops once it costs more for each sample than ``rival``, or than the first way.
    """
    gates = list(without_controls(circuit.effective))
    cones, words = LightCones(gates), _all_words(circuit)
    together = _together(circuit, cones, words)
    yield PerSample(circuit, [together])
    networks, cost, rival = [], 0.0, min(rival, together.cost)
    for word in words if len(words) > 1 else []:
        networks.append(_together(circuit, cones, [word]))
        if (cost := cost + networks[-1].cost) > rival:
            break
    if networks and cost <= rival:
        yield PerSample(circuit, networks)
    head, tail, blocked = [], [], set[int]()
    for gate in reversed(gates):
        if circuit.per_sample([gate]) or not blocked.isdisjoint(gate.wires):
            blocked.update(gate.wires)
            head.append(gate)
        else:
            tail.append(gate)
    cut = circuit.measured.union(*(gate.wires for gate in tail))
    small = len(cut) <= _WIDEST and len(words) <= _MOST_WORDS
    if tail and small and _MATMUL_NANOSECONDS * len(words) * 4 ** len(cut) < rival:
        if not head and cut == set(circuit.prepared):
            yield Quadratic(circuit, gates)
        else:
            yield Heisenberg(circuit, head[::-1], tail[::-1], cut)


def _all_words(circuit: Circuit) -> list[Word]:
    subsets = [
        tuple(sorted((wire, Z) for wire, bit in zip(wires, bits, strict=True) if bit))
        for wires in circuit.marginals
        for bits in product([0, 1], repeat=len(wires))
    ]
    return [*circuit.words, *subsets]


def _together(circuit: Circuit, cones: LightCones, words: list[Word]) -> Network:
    """One network for several words. Only the wires on which they differ stay to the end."""
    common = dict(set(words[0]).intersection(*words))
    differing = tuple(sorted({wire for word in words for wire, _ in word} - set(common)))
    places = {wire: 4**place for place, wire in enumerate(reversed(differing))}
    picks = [sum(places.get(wire, 0) * letter for wire, letter in word) for word in words]
    return _network(circuit, cones, differing, common, picks)


def _network(
    circuit: Circuit,
    cones: LightCones,
    open: tuple[int, ...],
    letters: dict[int, int] | None = None,
    picks: list[int] | None = None,
) -> Network:
    measured = {*open, *(letters or ())}
    gates = cones.of(measured)
    reached = measured.union(*(gate.wires for gate in gates))
    prepared = () if reached.isdisjoint(circuit.prepared) else circuit.prepared
    return Network(gates, open, letters or {}, prepared, picks=picks)


def _halves(wires: set[int], links: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Split wires in two, as evenly as possible, so that no chain of links joins the halves."""
    groups = [{wire} for wire in wires]
    for link in links:
        joined = set(link).union(*(group for group in groups if not group.isdisjoint(link)))
        groups = [group for group in groups if group.isdisjoint(link)] + [joined]
    halves: list[set[int]] = [set(), set()]
    for group in sorted((group & wires for group in groups), key=len, reverse=True):
        min(halves, key=len).update(group)
    return [tuple(sorted(half)) for half in halves]


def _each_axis(matrix: Constant, tensor: Tensor) -> Tensor:
    """Multiply a small matrix into every axis of (B, size^k)."""
    size, done = len(matrix.array), 1
    while done < tensor.shape[1]:
        tensor = (tensor.unflatten(1, (size, -1)).mT @ matrix.like(tensor).T).flatten(1)
        done *= size
    return tensor
