"""The state-vector engine, for circuits without noise."""

from functools import cached_property

from torch import Tensor

from qkzoo._native.vector import LANES
from qkzoo.quantum.circuit import Array, Circuit, Z
from qkzoo.quantum.engines.runs import Products
from qkzoo.quantum.engines.simulator import Simulator, aligned, count_tiles
from qkzoo.quantum.engines.statevector import kernel
from qkzoo.quantum.engines.statevector.gate_kernel import ROW, Scans
from qkzoo.quantum.engines.statevector.kronecker import Kronecker
from qkzoo.quantum.engines.statevector.scans import plan_scans
from qkzoo.quantum.engines.statevector.turns import Turn, fuse
from qkzoo.quantum.engines.tiles import GAP, Launch
from qkzoo.quantum.memory import affordable, chunk_size, states

_WIDE_QUBITS = 13  # from here on, eight samples overflow a core's cache
_SHARED_QUBITS = 16  # from here on, one gate is worth sharing between threads


class StateVector(Simulator):
    name = "state vector"

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.outputs = circuit, circuit.outputs
        gates = circuit.effective
        self.steps = fuse(gates)
        used = [wire for gate in gates for wire in gate.wires] + sorted(circuit.measured)
        # By index bit. The prepared wires come first, so that their amplitudes keep their indices.
        self.wires = list(dict.fromkeys([*reversed(circuit.prepared), *used]))
        self.turns = [step for step in self.steps if isinstance(step, Turn)]
        passes = sum((0.4 if t.axis else 0.75) / 2 ** len(t.controls) for t in self.turns)
        families = {tuple(wire for wire, letter in word if letter != Z) for word in circuit.words}
        passes += 0.5 * len(families) + 0.3 * len(circuit.marginals)
        size = states(len(self.wires))
        self.cost = size * passes + 8 * len(self.turns) + 3 * len(gates) + 4 * self.outputs
        self.entries = 6 * size  # a worker's three complex vectors
        self._plans: dict[bool, Scans] = {}

    def time(self, samples: int) -> float:
        return samples * self.cost

    def is_wide(self, samples: int) -> bool:
        qubits = len(self.wires)
        return qubits >= _WIDE_QUBITS or (qubits >= 7 and samples <= LANES // 2)

    def run_kernel(self, launch: Launch, kept: Array | None, keep: bool) -> Array | None:
        wide, dtype, tiles = not launch.step, launch.shared.dtype, count_tiles(launch)
        if wide not in self._plans:
            self._plans[wide] = plan_scans(self.circuit, self.steps, self.wires, wide)
        plan, factors = self._plans[wide], self._products.tables
        size = plan.rows * ROW + GAP
        if kept is None:
            keep = keep and tiles <= chunk_size(size * dtype.itemsize)
            kept = aligned(tiles * keep, size, dtype)
        workers = affordable(min(launch.workers, tiles), 3 * size * dtype.itemsize)
        share = wide and workers < launch.workers and len(self.wires) >= _SHARED_QUBITS
        launch = launch._replace(workers=1 if share else workers)
        vectors = aligned(3 * launch.workers, size, dtype)
        if share:
            kernel.share_gates(plan, factors, launch, vectors, kept)
        elif workers > 1:
            kernel.share_tiles(plan, factors, launch, vectors, kept)
        else:
            kernel.simulate(0, plan, factors, launch, vectors, kept)
        return kept

    def in_torch(self, batched: Tensor, shared: Tensor, start: Tensor) -> Tensor:
        return self._kronecker(batched, shared, start)

    def torch_entries(self) -> float:
        steps = len(self._kronecker.steps)
        return (steps + len(self.circuit.words) + 4) * (self.entries / 3 + 2048)

    @cached_property
    def _products(self) -> Products:
        return Products([turn.run for turn in self.turns], self.circuit, spin=True)

    @cached_property
    def _kronecker(self) -> Kronecker:
        return Kronecker(self.circuit, self.steps, self.wires)
