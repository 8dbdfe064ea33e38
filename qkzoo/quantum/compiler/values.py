"""Turns recorded arithmetic into a few vector operations that compute a circuit's numbers.

Like operations at the same depth are merged, and indexing becomes one gather for each operand.
Numbers live in blocks of shape (B, count), or (1, count) if they are the same for every sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qkzoo._native.torch_internals import tree_leaves, tree_map_only
from qkzoo.quantum.circuit import Array, UncompilableError
from qkzoo.quantum.compiler.recorder import ArithmeticRecorder, Node, Operand, aten
from qkzoo.quantum.constant import Constant


@dataclass(frozen=True)
class Selection:
    """Columns from some blocks laid side by side; all of them if there is no index."""

    blocks: tuple[int, ...]
    batched: tuple[bool, ...]
    index: Constant | None

    def __call__(self, blocks: Sequence[Tensor]) -> Tensor:
        parts = [blocks[number] for number in self.blocks]
        if any(self.batched) and not all(self.batched):
            parts = [part.expand(blocks[0].shape[0], -1) for part in parts]
        joined = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        return joined if self.index is None else joined.index_select(1, self.index.like(joined))


@dataclass(frozen=True)
class Instruction:
    """The operation of ``node``, done at once for ``copies`` nodes like it."""

    node: Node
    copies: int
    selections: tuple[Selection, ...]

    def __call__(self, blocks: Sequence[Tensor]) -> Tensor:
        node, dtype = self.node, blocks[0].dtype
        operands = [selection(blocks) for selection in self.selections]

        def call(*tensors: Tensor) -> Any:
            supply = iter(tensors)

            def fill(argument: Any) -> Any:
                if isinstance(argument, Operand):
                    return next(supply) if argument.cast is None else next(supply).to(argument.cast)
                return list(map(fill, argument)) if isinstance(argument, list) else argument

            args, kwargs = map(fill, node.args), node.kwargs.items()
            return node.operation(*args, **{key: fill(value) for key, value in kwargs})

        if node.pointwise:
            result: Tensor = call(*operands)
            return result.to(dtype)
        if node.operation is aten.linalg_vector_norm.default and node.count == 1:
            # Every amplitude embedding has one, and vmap would cost more than a small circuit.
            vectors = operands[0].unflatten(1, (self.copies, -1))
            norms: Tensor = torch.linalg.vector_norm(vectors, *node.args[1:2], dim=2)
            return norms
        # An operation that mixes elements is mapped over its copies, and over the samples.
        axes = tuple(0 if any(selection.batched) else None for selection in self.selections)
        shaped = [
            (tensor[0] if axis is None else tensor).unflatten(-1, (self.copies, *operand.ids.shape))
            for tensor, axis, operand in zip(operands, axes, node.operands, strict=True)
        ]
        over_copies = torch.vmap(call)
        if node.batched:
            results = tree_leaves(torch.vmap(over_copies, in_dims=axes)(*shaped))
        else:
            results = [result[None] for result in tree_leaves(over_copies(*shaped))]
        return torch.cat([part[..., None].flatten(2).to(dtype) for part in results], 2).flatten(1)


class Values:
    """Computes, from inputs (B, features) and weights, the numbers that a circuit reads.

    ``columns`` gives the column of each id in ``angles``. ``amplitudes`` and each of the
    ``extras`` keep their own order.
    """

    def __init__(
        self,
        recorder: ArithmeticRecorder,
        angles: Array,
        amplitudes: Array,
        extras: Sequence[Array],
    ) -> None:
        nodes = _needed(recorder, np.concatenate([angles, amplitudes, *extras]))
        groups = [[node] for node in recorder.nodes[: recorder.arguments]]
        groups.append([node for node in nodes if node.constants is not None])
        self._constants = Constant(np.concatenate([[], *(n.constants for n in groups[-1])])[None])
        sources = len(groups)
        alike: dict[str, list[Node]] = {}
        for node in sorted(nodes, key=lambda node: node.level):
            if node.operation is not None:
                alike.setdefault(_signature(recorder, node), []).append(node)
        groups += alike.values()

        total = recorder.nodes[-1].first + recorder.nodes[-1].count
        self._block, self._place = np.zeros((2, total), int)
        self._sizes = np.array([sum(node.count for node in group) for group in groups])
        self._batched = np.array([any(node.batched for node in group) for group in groups])
        for number, group in enumerate(groups):
            if group:
                ids = np.concatenate([np.arange(n.first, n.first + n.count) for n in group])
                self._block[ids], self._place[ids] = number, np.arange(len(ids))
        self._instructions = [self._instruction(group) for group in groups[sources:]]

        per_sample = self._batched[self._block[angles]]
        self._per_sample, first, self.batched = self._whole(angles[per_sample])
        self._shared, second, self.shared = self._whole(angles[~per_sample])
        self.columns = dict(zip(angles[per_sample].tolist(), first.tolist(), strict=True))
        self.columns.update(
            zip(angles[~per_sample].tolist(), (second + self.batched).tolist(), strict=True)
        )
        self._amplitudes = self._select(amplitudes) if len(amplitudes) else None
        self._extras = [self._select(ids) for ids in extras]

    def __call__(
        self, inputs: Tensor, weights: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        """Return (B, batched), (shared,), amplitudes (B, count), and the extras."""
        blocks = [inputs, *(w.reshape(1, -1) for w in weights), self._constants.like(inputs)]
        for instruction in self._instructions:
            blocks.append(instruction(blocks))
        samples = inputs.shape[0]
        nothing = inputs.new_empty(samples, 0)
        batched = self._per_sample(blocks) if self.batched else nothing
        shared = self._shared(blocks).view(-1) if self.shared else inputs.new_empty(0)
        start = self._amplitudes(blocks).expand(samples, -1) if self._amplitudes else nothing
        return batched, shared, start, [extra(blocks) for extra in self._extras]

    def _instruction(self, group: list[Node]) -> Instruction:
        slots = zip(*(node.operands for node in group), strict=True)
        ids = [np.concatenate([operand.ids.ravel() for operand in slot]) for slot in slots]
        return Instruction(group[0], len(group), tuple(map(self._select, ids)))

    def _whole(self, ids: Array) -> tuple[Selection, Array, int]:
        """Return the blocks that hold these ids, the ids' columns in them, and their width."""
        blocks, which = np.unique(self._block[ids], return_inverse=True)
        ends = np.cumsum([0, *self._sizes[blocks]])
        selection = Selection(tuple(blocks.tolist()), tuple(self._batched[blocks].tolist()), None)
        return selection, ends[which] + self._place[ids], int(ends[-1])

    def _select(self, ids: Array) -> Selection:
        whole, columns, width = self._whole(ids)
        if np.array_equal(columns, np.arange(width)):
            return whole
        return Selection(whole.blocks, whole.batched, Constant(columns))


def as_line(recorder: ArithmeticRecorder, number: int) -> tuple[int, float, float]:
    """Return (id, scale, offset), where ``number`` is that id's value times scale, plus offset."""
    scale, offset = 1.0, 0.0
    while (node := recorder.node_of(number)).pointwise and not node.kwargs and not node.problem:
        if any(operand.cast for operand in node.operands):
            break
        ids = [int(operand.ids.flat[number - node.first]) for operand in node.operands]
        known = [_constant(recorder, operand) for operand in ids]
        if node.operation is aten.neg.default:
            number, scale = ids[0], -scale
            continue
        if node.operation in (aten.mul.Tensor, aten.add.Tensor) and known[0] is not None:
            ids, known = ids[::-1], known[::-1]
        if len(known) != 2 or (constant := known[1]) is None or not np.isfinite(constant):
            break
        if node.operation is aten.mul.Tensor:
            scale *= constant
        elif node.operation is aten.div.Tensor and constant:
            scale /= constant
        elif node.operation in (aten.add.Tensor, aten.sub.Tensor):
            offset += scale * constant * (1 if node.operation is aten.add.Tensor else -1)
        else:
            break
        number = ids[0]
    return number, scale, offset


def _constant(recorder: ArithmeticRecorder, number: int) -> float | None:
    node = recorder.node_of(number)
    return None if node.constants is None else float(node.constants[number - node.first])


def _needed(recorder: ArithmeticRecorder, ids: Array) -> list[Node]:
    needed = set(recorder.nodes_of(ids))
    for node in reversed(recorder.nodes):
        if node in needed:
            if node.problem:
                raise UncompilableError(node.problem)
            for operand in node.operands:
                needed.update(recorder.nodes_of(operand.ids))
    return sorted(needed, key=lambda node: node.first)


def _signature(recorder: ArithmeticRecorder, node: Node) -> str:
    """Return text that is equal for nodes that one instruction can compute."""

    def describe(operand: Operand) -> str:
        batched = any(source.batched for source in recorder.nodes_of(operand.ids))
        return f"{batched} {operand.cast} {() if node.pointwise else operand.ids.shape}"

    arguments = tree_map_only(Operand, describe, (node.args, node.kwargs))
    return f"{node.level} {node.operation} {arguments}"
