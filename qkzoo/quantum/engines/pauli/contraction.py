"""Simulates a list of Pauli-basis networks, and joins their results."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qkzoo._native.vector import LANES
from qkzoo.quantum.circuit import Array, Circuit
from qkzoo.quantum.engines.pauli import kernel
from qkzoo.quantum.engines.pauli.network import Network, Transfer
from qkzoo.quantum.engines.pauli.steps import Gather, Product, lay_out
from qkzoo.quantum.engines.runs import Products, Run
from qkzoo.quantum.engines.simulator import Simulator, aligned, count_tiles
from qkzoo.quantum.engines.tiles import GAP, Launch
from qkzoo.quantum.memory import affordable, chunk_size

_WIDE_ENTRIES = 4**7  # from here on, eight samples overflow a core's cache


class Contraction(Simulator):
    def __init__(self, networks: Sequence[Network], circuit: Circuit) -> None:
        self.networks, self.circuit = networks, circuit
        self.outputs = sum(network.outputs for network in networks)
        self.cost = sum(network.cost for network in networks)
        self.largest = max(max(network.sizes) for network in networks)
        self.entries = 64 * self.largest  # the working tensors, and the gathers' tables
        self.kept_entries = max(network.kept_entries for network in networks)
        self.runs = [e.run for n in networks for e in n.events if isinstance(e, Transfer)]
        self._plans: dict[tuple[bool, Any], tuple[kernel.Steps, int]] = {}

    def is_wide(self, samples: int) -> bool:
        return self.largest >= _WIDE_ENTRIES or (self.largest >= 4**4 and samples <= 2)

    def run_kernel(self, launch: Launch, kept: Array | None, keep: bool) -> Array | None:
        itemsize, tiles = launch.shared.itemsize, count_tiles(launch)
        if keep:  # refuse now, rather than after planning and a forward pass
            affordable(1, (self.entries + self.kept_entries) * itemsize)
        key = (not launch.step, launch.shared.dtype)
        if key not in self._plans:
            self._plans[key] = self._plan(*key)
        plan, training = self._plans[key]
        by_network = tiles == 1 and not launch.batched.size and not launch.start.size
        workers = min(launch.workers, len(self.networks) if by_network else tiles)
        if kept is not None and len(kept) == workers:
            arenas, lasting = kept, True
        else:  # With one task for each worker, going backward need not start over.
            lasting = keep and tiles * len(self.networks) == workers
            lasting = lasting and workers <= chunk_size(training * itemsize)
            size = training if lasting or launch.backward else 2 * plan.second
            arenas = aligned(affordable(workers, size * itemsize), size, launch.shared.dtype)
        launch = launch._replace(workers=len(arenas))
        arguments = plan, self._products.tables, launch, arenas, lasting
        if len(arenas) > 1:
            kernel.share(*arguments)
        else:
            kernel.simulate(0, *arguments)
        return arenas if lasting else None

    def in_torch(self, batched: Tensor, shared: Tensor, start: Tensor) -> Tensor:
        matrices: dict[Run, Tensor] = {}
        for runs, products in self._groups:
            matrices.update(zip(runs, products(batched, shared).unbind(1), strict=True))
        results = []
        for network, steps in zip(self.networks, self._layouts, strict=True):
            tensor = start if network.prepared else shared.new_ones(1, 1)  # (B or 1, entries)
            for step in steps:
                if isinstance(step, Gather):
                    terms = tensor[:, step.sources.like(tensor)] * step.weights.like(tensor)
                    tensor = terms.sum(1)
                elif step.run.vector is not None:
                    tensor = (matrices[step.run][:, :, :1] * tensor[:, None]).flatten(1)
                else:
                    tensor = _along_axis(matrices[step.run], tensor, step)
            results.append(tensor.expand(batched.shape[0], -1))
        return torch.cat(results, dim=1)

    def torch_entries(self) -> float:
        factors = sum(len(runs) * products.longest for runs, products in self._groups)
        return 64 * factors + sum(sum(network.sizes) for network in self.networks)

    @cached_property
    def _products(self) -> Products:
        return Products(self.runs, self.circuit, spin=False)

    @cached_property
    def _layouts(self) -> list[list[Product | Gather]]:
        return lay_out(self.networks, wide=False)

    @cached_property
    def _groups(self) -> list[tuple[list[Run], Products]]:
        """Runs that torch multiplies out together: of like length, and per sample or not."""
        groups: dict[tuple[bool, int], list[Run]] = {}
        for run in dict.fromkeys(self.runs):
            key = self.circuit.per_sample(run.gates), len(run.gates).bit_length() // 2
            groups.setdefault(key, []).append(run)
        return [(runs, Products(runs, self.circuit, spin=False)) for runs in groups.values()]

    def _plan(self, wide: bool, dtype: Any) -> tuple[kernel.Steps, int]:
        """Return the kernel's tables, and the arena's size going backward."""
        lanes = 1 if wide else LANES
        layouts = lay_out(self.networks, wide) if wide else self._layouts
        largest = max([int(self.largest), *(step.size for steps in layouts for step in steps)])
        second = (largest * lanes // LANES + 1) * LANES + GAP
        networks = []
        rows: list[tuple[int, ...]] = []
        tables: dict[Gather, int] = {}
        table_end, run, column, arena = 0, 0, 0, 2 * second
        for network, steps in zip(self.networks, layouts, strict=True):
            first, size, free = len(rows), 4 ** len(network.prepared) * lanes, 2 * second
            for step in steps:
                if isinstance(step, Gather):
                    terms, count = step.sources.array.shape
                    if step not in tables:
                        tables[step], table_end = table_end, table_end + terms * count
                    rows.append((size, count * lanes, terms, tables[step], 0, 0, 0))
                else:
                    inner, kept = step.inner * lanes, free * step.run.varies
                    rows.append((size, step.size * lanes, 0, 0, run, inner, kept))
                    free += (size + GAP) * step.run.varies
                    run += 1
                size = rows[-1][1]
            networks.append((first, len(rows), bool(network.prepared), column, network.outputs))
            column, arena = column + network.outputs, max(arena, free)
        sources = [gather.sources.array.ravel() for gather in tables]
        weights = [gather.weights.array.ravel() for gather in tables]
        plan = kernel.Steps(
            np.array(networks, kernel.NETWORK),
            np.array([*rows, (0,) * 7], kernel.STEP),  # the last network may have no steps
            np.concatenate([[], *sources], dtype=np.uint32, casting="unsafe"),
            np.concatenate([[], *weights], dtype=dtype),
            second,
        )
        return plan, arena


def _along_axis(matrix: Tensor, tensor: Tensor, step: Product) -> Tensor:
    """Multiply (B or 1, 4, 4) into one axis of (B or 1, entries)."""
    split = torch.unflatten(tensor, 1, (step.outer, 4, step.inner))
    if step.inner >= step.outer:
        return (matrix[:, None] @ split).flatten(1)
    product = split.transpose(2, 3).flatten(1, 2) @ matrix.mT  # one large matmul, not many small
    return torch.unflatten(product, 1, (step.outer, step.inner)).transpose(2, 3).flatten(1)
