"""Orders a circuit in the Pauli basis so that few wires are alive at once.

The state is a real tensor with an axis of 4 for each live wire. A wire joins at its first
multi-qubit gate and leaves after its last.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from qkzoo.quantum.circuit import CNOT, Channel, Gate, as_channel, constant_matrix
from qkzoo.quantum.engines.runs import Run
from qkzoo.quantum.memory import states

GROUND = (1, 0, 0, 1)  # |0><0|


@dataclass(frozen=True)
class Transfer:
    """A run on a wire. The wire joins with it if the run has a vector."""

    wire: int
    run: Run

    @property
    def wires(self) -> tuple[int, ...]:
        return (self.wire,)


@dataclass(frozen=True)
class Leave:
    """Keep one letter of a wire's axis. Keeping I traces the wire out."""

    wire: int
    letter: int


Item = Transfer | CNOT | Channel
Event = Item | Leave


@dataclass(frozen=True, eq=False)
class Network:
    """Gates without controls. The result is a tensor over the ``open`` wires, or its picks."""

    gates: Sequence[Gate]
    open: tuple[int, ...] = ()
    letters: Mapping[int, int] = field(default_factory=dict)  # of wires that leave; else I
    prepared: tuple[int, ...] = ()  # the axes of the given start
    vectors: Mapping[int, tuple[float, ...]] = field(default_factory=dict)  # else GROUND
    picks: list[int] | None = None

    @property
    def outputs(self) -> int:
        return 4 ** len(self.open) if self.picks is None else len(self.picks)

    @cached_property
    def events(self) -> list[Event]:
        return list(self._backwards())[::-1]

    @cached_property
    def sizes(self) -> list[float]:
        """The tensor's number of entries at the start and after each event."""
        live = [len(self.prepared)]
        for event in self.events:
            joins = isinstance(event, Transfer) and event.run.vector is not None
            live.append(live[-1] + joins - isinstance(event, Leave))
        return [states(2 * wires) for wires in live]

    @property
    def kept_entries(self) -> float:
        """How much a backward pass must keep: the input of each run that has a gradient."""
        before = zip(self.events, self.sizes, strict=False)
        return sum(size for e, size in before if isinstance(e, Transfer) and e.run.varies)

    @cached_property
    def cost(self) -> float:
        """Rough nanoseconds a sample, forward and backward."""
        cost, merges = self.sizes[0] * 2, False
        for event, size in zip(self.events, self.sizes[1:], strict=True):
            if isinstance(event, Transfer):
                cost += 0.7 * size + (4 if event.run.vector else 12) * (len(event.run.gates) + 1)
            elif not merges:
                cost += size + 5
            merges = not isinstance(event, Transfer)
        return cost

    def _backwards(self) -> Iterator[Event]:
        """Work back from the result: do all that the live wires allow, then go deeper by one."""
        items = list(_items(self.gates))
        stacks: dict[int, list[int]] = {wire: [] for wire in (*self.open, *self.letters)}
        for index, item in enumerate(items):
            for wire in item.wires:
                stacks.setdefault(wire, []).append(index)
        live = dict.fromkeys(self.open)  # in the order in which they were reached

        def is_ready(index: int) -> bool:
            return all(wire in live and stacks[wire][-1] == index for wire in items[index].wires)

        def blocker(wire: int) -> int:
            """Find a wire that is not live, and that this wire's next item waits for."""
            while wire in live:
                index = stacks[wire][-1]
                waits = (w for w in items[index].wires if w not in live or stacks[w][-1] != index)
                wire = next(waits)
            return wire

        while stacks:
            progress = False
            for wire in list(live):
                stack, run = stacks[wire], Run(())
                if stack and isinstance(item := items[stack[-1]], Transfer):
                    stack.pop()
                    if stack or wire in self.prepared:
                        yield item
                    run, progress = item.run, True
                if not stack:
                    if wire not in self.prepared:
                        yield Transfer(wire, Run(run.gates, self.vectors.get(wire, GROUND)))
                    del live[wire], stacks[wire]
                    progress = True
            while ready := sorted({stacks[w][-1] for w in live if stacks[w]}, reverse=True):
                ready = [i for i in ready if not isinstance(items[i], Transfer) and is_ready(i)]
                if not ready:
                    break
                for index in ready:
                    yield items[index]
                    for wire in items[index].wires:
                        stacks[wire].pop()
                progress = True
            if not progress:
                latest = next(reversed(live)) if live else max(stacks, key=lambda w: stacks[w][-1:])
                wire = blocker(latest)
                live[wire] = None
                yield Leave(wire, self.letters.get(wire, 0))
        reached = {*self.open, *self.letters, *(wire for item in items for wire in item.wires)}
        yield from (Leave(wire, 0) for wire in self.prepared if wire not in reached)


def _items(gates: Sequence[Gate]) -> Iterator[Item]:
    runs: dict[int, list[Gate]] = defaultdict(list)
    entangled: set[int] = set()

    def close(wire: int) -> Iterator[Item]:
        run = Run(tuple(runs.pop(wire, ())))
        if run.gates and wire in entangled and not run.varies:
            channel = as_channel([wire], reduce(np.matmul, map(constant_matrix, run.gates[::-1])))
            if np.count_nonzero(channel.rows, axis=1).max() == 1:
                yield channel  # It only moves and scales entries, so it merges with the CNOTs.
                return
        if run.gates:
            yield Transfer(wire, run)

    for gate in gates:
        if isinstance(gate, CNOT | Channel) and len(gate.wires) > 1:
            for wire in gate.wires:
                yield from close(wire)
            entangled.update(gate.wires)
            yield gate
        else:
            runs[gate.wires[0]].append(gate)
    for wire in list(runs):
        yield from close(wire)
