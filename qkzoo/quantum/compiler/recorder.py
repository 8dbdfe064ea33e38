"""Records the torch arithmetic that a quantum function does on its inputs and weights.

Every number gets an id. Ids are kept for each storage, so views and in-place writes need no
rules of their own: a tensor's ids are the same strided view of its storage's ids.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from qkzoo._native.torch_internals import (
    TorchDispatchMode,
    data_getter,
    tree_leaves,
    tree_map_only,
    view_base,
    without_torch_dispatch,
    without_torch_function,
)
from qkzoo.quantum.circuit import Array, UncompilableError
from qkzoo.quantum.compiler.randomness import DRAWS

aten = torch.ops.aten

_MOVES = {"cat", "clone", "flip", "gather", "index", "index_select", "repeat", "roll", "stack"}
_SHAPE_ONLY = {"empty_like", "full_like", "ones_like", "zeros_like", "zero", "new_empty"}
_SHAPE_ONLY |= {"new_full", "new_ones", "new_zeros"}
_ARITHMETIC = {aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor}
_ESCAPES = {"numpy", "tolist", "__array__", "item", "__float__", "__bool__", "detach", "detach_"}
_READS = "reads the value of an input or weight in Python, as a branch on data does"
_CAPTURES = "uses a trainable tensor that is not one of its arguments"


@dataclass(frozen=True, eq=False)
class Operand:
    ids: Array
    cast: torch.dtype | None = None  # for an argument that must be boolean or whole


@dataclass(frozen=True, eq=False)
class Node:
    """The source of ``count`` consecutive ids: an argument, constants, or one operation."""

    first: int
    count: int
    batched: bool = False
    level: int = 0  # one more than that of its operands
    operation: Any = None
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    pointwise: bool = False
    constants: Array | None = None
    problem: str | None = None  # why it cannot be compiled, should a gate need it

    @cached_property
    def operands(self) -> list[Operand]:
        return [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, Operand)]


class ArithmeticRecorder(TorchDispatchMode):
    def __init__(self, inputs: Tensor, weights: list[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes: list[Node] = []
        self.problem: str | None = None
        self.draws_random_numbers = False
        self.truncated: list[Tensor] = []  # that PennyLane made whole without looking at them
        self._unchecked: Any = None
        self._firsts: list[int] = []
        self._storages: dict[int, tuple[Tensor, Array]] = {}  # -1 marks a constant element
        self.constant_tensors: dict[int, Tensor] = {}  # by their Python id
        for tensor in [inputs, *weights]:
            self._assign(tensor, self._add(tensor.numel(), batched=tensor is inputs))
        self.arguments = len(self.nodes)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds importing it

    @contextmanager
    def recording(self) -> Iterator[None]:
        with self, _Guard(self):
            yield

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Raise any problem at the end, where PennyLane cannot swallow it."""
        try:
            yield
        finally:
            if self.draws_random_numbers:
                raise UncompilableError(DRAWS)
            if self.problem:
                raise UncompilableError(self.problem)

    def is_traced(self, value: object) -> bool:
        if not isinstance(value, Tensor):
            return False
        with without_torch_function():
            return _key(value) in self._storages and bool((self._view(value) >= 0).any())

    def is_tracer(self, value: object) -> bool:
        """Answer PennyLane, which then skips its checks of the value."""
        self._unchecked = value
        return self.is_traced(value)

    def ids(self, tensor: Tensor) -> Array:
        """Return the ids of a tensor's elements, giving constants new ones."""
        with without_torch_function(), without_torch_dispatch():
            known = _key(tensor) in self._storages
            ids = self._view(tensor).copy() if known else np.full(tensor.shape, -1)
            if (missing := ids < 0).any():
                self.note(tensor)
                values = tensor.detach().resolve_conj().numpy()[missing]
                if tensor.is_complex():
                    ids[missing] = self._add(len(values), problem="computes with complex numbers")
                else:
                    ids[missing] = self.constants(values)
            return ids

    def constants(self, values: Any) -> Array:
        array = np.array(values, float)
        return self._add(array.size, constants=array.ravel()).reshape(array.shape)

    def node_of(self, number: int) -> Node:
        return self.nodes[bisect_right(self._firsts, number) - 1]

    def nodes_of(self, ids: Array) -> list[Node]:
        if ids.size <= 8:
            return list(dict.fromkeys(map(self.node_of, ids.ravel().tolist())))
        return [self.nodes[i - 1] for i in np.unique(np.searchsorted(self._firsts, ids, "right"))]

    def note(self, tensor: Tensor) -> None:
        """Remember an untraced tensor whose value the trace depends on."""
        if tensor.requires_grad:
            self.problem = self.problem or _CAPTURES
        base = tensor if (viewed := view_base(tensor)) is None else viewed
        if not base.is_inference():
            self.constant_tensors[id(base)] = base

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        with without_torch_function():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func.is_view and torch.is_grad_enabled():
            return func(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        traced = [self.is_traced(tensor) for tensor in tensors]
        if torch.Tag.nondeterministic_seeded in func.tags:
            self.draws_random_numbers = True
        if any(traced) and not torch.is_grad_enabled():
            self.problem = self.problem or "uses no_grad or an autograd.Function"
        name, writes = func.overloadpacket.__name__.removesuffix("_"), func._schema.is_mutable
        if not any(traced):
            for tensor in tensors:
                self.note(tensor)
        if not any(traced) or self.problem or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if writes and ("out" in kwargs or not hasattr(aten, name)):
            self.problem = f"writes into a tensor with {func}"
            return func(*args, **kwargs)
        ids = {} if name in _SHAPE_ONLY else {id(t): self.ids(t) for t in tensors}  # before a write
        result = func(*args, **kwargs)
        results = tree_leaves(result)
        if not all(isinstance(leaf, Tensor) for leaf in results):
            self.problem = _READS
        elif name in _SHAPE_ONLY:
            self._assign(result, np.full(result.shape, -1))
        elif name in ("copy", "_to_copy") and _is_lossless(tensors[-1].dtype, result.dtype):
            self._assign(result, np.broadcast_to(ids[id(tensors[-1])], result.shape))
        elif name in _MOVES and not any(traced[len(tree_leaves(args[0])) :]):
            numbers = tree_map_only(Tensor, lambda t: torch.from_numpy(ids[id(t)]), args[0])
            self._assign(result, func(numbers, *args[1:], **kwargs).numpy())
        elif writes or _key(results[0]) != _key(tensors[0]):  # else a view by another name
            operation = getattr(getattr(aten, name), func._overloadname) if writes else func
            self._record(operation, args, kwargs, ids, results)
        return result

    def _record(
        self, operation: Any, args: Any, kwargs: Any, ids: dict[int, Array], results: list[Tensor]
    ) -> None:
        result = results[0]
        if operation in (aten._to_copy.default, aten.copy.default):  # a cast that loses something
            source = args[operation is aten.copy.default]
            if source is self._unchecked and source.is_floating_point():
                self.truncated.append(source)
            operation, args, kwargs = aten.trunc.default, (source,), {}
            if result.dtype == torch.bool:
                operation, args = aten.ne.Scalar, (source, 0)
        pointwise = torch.Tag.pointwise in operation.tags and len(results) == 1
        real = result.is_floating_point() or operation is aten.trunc.default

        def operand(tensor: Tensor) -> Operand:
            exact = tensor.is_floating_point() or (
                real and pointwise and tensor.dtype != torch.bool
            )
            numbers = ids[id(tensor)]
            numbers = np.broadcast_to(numbers, result.shape) if pointwise else numbers
            return Operand(numbers, None if exact else tensor.dtype)

        args, kwargs = tree_map_only(Tensor, operand, (args, kwargs))
        if operation in _ARITHMETIC and isinstance(args[1], int | float):
            # As an operand, a number does not keep like operations from being merged.
            args = args[0], Operand(np.broadcast_to(self.constants(args[1]), result.shape))
        operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Operand)]
        sources = [node for leaf in operands for node in self.nodes_of(leaf.ids)]
        problem = None
        if any(tensor.is_complex() for tensor in results):
            problem = "computes with complex numbers"
        elif (
            torch.Tag.dynamic_output_shape in operation.tags and operation is not aten.index.Tensor
        ) or (operation is aten.index.Tensor and any(o.cast == torch.bool for o in operands)):
            self.problem = _READS
        for_all = self._add(
            sum(tensor.numel() for tensor in results),
            batched=any(node.batched for node in sources),
            level=1 + max((node.level for node in sources), default=0),
            operation=operation,
            args=args,
            kwargs=kwargs,
            pointwise=pointwise,
            problem=problem,
        )
        for tensor in results:
            self._assign(tensor, for_all[: tensor.numel()])
            for_all = for_all[tensor.numel() :]

    def _add(self, count: int, **details: Any) -> Array:
        first = self.nodes[-1].first + self.nodes[-1].count if self.nodes else 0
        self.nodes.append(Node(first, count, **details))
        self._firsts.append(first)
        return np.arange(first, first + count)

    def _assign(self, tensor: Tensor, ids: Array) -> None:
        if _key(tensor) not in self._storages:
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            self._storages[_key(tensor)] = tensor, np.full(size, -1)  # the tensor keeps its address
        self._view(tensor)[...] = ids.reshape(tensor.shape)

    def _view(self, tensor: Tensor) -> Array:
        owner, ids = self._storages[_key(tensor)]
        if tensor.dtype != owner.dtype:
            self.problem = self.problem or "computes with complex numbers"
            return np.full(tensor.shape, -1)
        offset, strides = int(tensor.storage_offset()), [8 * step for step in tensor.stride()]
        return np.ndarray(tensor.shape, ids.dtype, ids, 8 * offset * bool(tensor.numel()), strides)


class _Guard(TorchFunctionMode):
    """Notices the ways out of torch that dispatch no operation."""

    def __init__(self, recorder: ArithmeticRecorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        recorder = self.recorder
        if getattr(func, "__name__", "") in _ESCAPES or func == data_getter:
            if recorder.is_traced(args[0]):
                recorder.problem = recorder.problem or _READS + ", or detaches it"
            else:
                recorder.note(args[0])
        return func(*args, **(kwargs or {}))


def _is_lossless(source: torch.dtype, target: torch.dtype) -> bool:
    return torch.can_cast(source, target) and not target.is_complex


def _key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
