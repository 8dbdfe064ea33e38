"""The Python values that a quantum function can read, kept so as to tell when one has changed.

The search starts at the function and its globals, and follows only the names that it loads. So a
method that reads ``self.rate`` is checked for that, and not for the rest of its model.
"""

import inspect
import io
import operator
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from itertools import repeat
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor, nn

from qkzoo._native.torch_internals import is_fake, is_transformed
from qkzoo.quantum.compiler.randomness import Generator
from qkzoo.quantum.compiler.reads import NUMERICAL_LIBRARIES, Reads

_MISSING = object()
_SCALARS = (type(None), int, float, complex, str, bytes, range, np.generic)
_CONTAINERS = (list, set, deque, bytearray)
# These give another answer with no change in any value that can be looked at.
_OPAQUE_TYPES = (Iterator, ContextVar, threading.local)
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter)
_OPAQUE_FUNCTIONS = (*_CLOCKS, open, os.getenv, os.urandom)
_AUTOGRAD_MODES = {"is_grad_enabled", "is_inference_mode_enabled"}  # which tracing overrides


class Snapshot:
    """The present values of all that ``reads`` can reach from ``root``."""

    def __init__(self, root: object, reads: Reads) -> None:
        self.generators: list[Generator] = []
        # The name of something that is read and cannot be watched.
        self.opaque: str | None = min(reads.attributes & _AUTOGRAD_MODES, default=None)
        # A binding is a value that getter(owner, name, _MISSING) gives. Columns are the fastest.
        self._getters: list[Callable[..., Any]] = []
        self._owners: list[Any] = []
        self._names: list[Any] = []
        self._values: list[Any] = []
        self._containers: list[tuple[Iterable[Any], tuple[Any, ...]]] = []
        self._arrays: list[tuple[np.ndarray[Any, Any], bytes]] = []
        self._tensors: dict[int, tuple[Tensor, Tensor]] = {}  # with a copy, by id
        self._search(root, reads)

    @property
    def has_tensors(self) -> bool:
        return bool(self._tensors)

    def is_current(self) -> bool:
        """Whether every value is as it was. This runs on each call of a layer."""
        found = map(operator.call, self._getters, self._owners, self._names, repeat(_MISSING))
        if not _all_same(self._values, list(found)):
            return False
        for container, items in self._containers:
            if not _all_same(items, tuple(container)):
                return False
        for array, content in self._arrays:
            if array.tobytes() != content:
                return False
        for tensor, copy in self._tensors.values():  # noqa: SIM110 (a generator is slower)
            if not _has_values(tensor, copy):
                return False
        return True

    def watch_tensor(self, tensor: Tensor) -> None:
        """Compare it by value, since a write through ``data`` or NumPy leaves no other sign."""
        if id(tensor) in self._tensors or tensor.is_meta or _is_placeholder(tensor):
            return
        self._bind(getattr, tensor, "requires_grad")
        if tensor.layout != torch.strided:
            self._bind(getattr, tensor, "_version")
        elif not tensor.requires_grad:  # A circuit that uses a trainable one is not compiled.
            self._tensors[id(tensor)] = tensor, tensor.clone()

    def _search(self, root: object, reads: Reads) -> None:
        waiting = [root]
        for namespace, name in reads.globals:
            value = namespace.get(name)
            if not (isinstance(value, ModuleType) and _belongs_to_library(value)):
                waiting += self._parts(self._bind(dict.get, namespace, name), reads.keys(name))
        seen = {}
        while waiting:
            value = waiting.pop()
            if id(value) not in seen and value is not _MISSING and not isinstance(value, _SCALARS):
                seen[id(value)] = value
                waiting += self._watch(value, reads)

    def _watch(self, value: Any, reads: Reads) -> Iterator[Any]:
        """Keep what may change in one object, and yield the objects that it leads to."""
        if isinstance(value, Tensor):
            self.watch_tensor(value)
        elif isinstance(value, np.ndarray):
            self._arrays.append((value, value.tobytes()))
            yield from value.flat if value.dtype == object else ()
        elif isinstance(value, Generator):
            self.generators.append(value)
        elif _is_opaque(value):
            self.opaque = getattr(value, "__name__", type(value).__name__)
        elif isinstance(value, qml.operation.Operator):
            yield from value.data
        elif isinstance(value, FunctionType):
            yield from self._watch_function(value, reads)
        elif not _belongs_to_library(value):
            yield from self._watch_items(value)
            yield from _wrapped(value)
            yield from self._watch_attributes(value, reads)

    def _watch_function(self, function: FunctionType, reads: Reads) -> Iterator[Any]:
        code = function.__code__
        if reads.ran_as_users(code):
            self._bind(getattr, function, "__code__")  # which a notebook's autoreload replaces
            if function.__defaults__:
                yield self._bind(getattr, function, "__defaults__")
            yield function.__kwdefaults__
        if reads.ran(code):
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                keys = reads.keys(name) if reads.ran_as_users(code) else None
                yield from self._parts(self._bind(_cell_contents, cell, name), keys)
        for name in vars(function).keys() & reads.attributes_of(function):
            yield self._bind(getattr, function, name)

    def _watch_items(self, value: Any) -> Iterator[Any]:
        if isinstance(value, tuple | frozenset):
            yield from value
        elif isinstance(value, _CONTAINERS):
            self._containers.append((value, tuple(value)))
            yield from value
        elif isinstance(value, dict | MappingProxyType):
            self._containers += [(view, tuple(view)) for view in (value.keys(), value.values())]
            yield from value.values()

    def _watch_attributes(self, owner: Any, reads: Reads) -> Iterator[Any]:
        is_module = isinstance(owner, nn.Module)
        registered = {**owner._parameters, **owner._buffers, **owner._modules} if is_module else {}
        for name, keys in reads.attributes_of(owner).items():
            if name == "__dict__":
                # A layer's own traces change.
                if not type(owner).__module__.startswith("qkzoo.quantum."):
                    yield getattr(owner, name, None)
                continue
            found = registered.get(name, inspect.getattr_static(owner, name, _MISSING))
            if found is _MISSING:
                if reads.was_asked_for(owner, name) and not name.startswith("__"):
                    self._bind(_own_attribute, owner, name)
            elif _is_stored(found, owner, name):
                yield from self._parts(self._bind(getattr, owner, name), keys)
            elif isinstance(found, FunctionType | staticmethod | classmethod):
                self._bind(getattr, owner, name)
                yield found
            else:  # A property is not run again: the values that its code reads are watched.
                yield found
                yield self._bind(_own_attribute, owner, name)  # where it may cache its value

    def _parts(self, value: Any, keys: set[object] | None) -> list[Any]:
        """Return the value, or only the entries that are read, if it is a dict."""
        if keys is None or type(value) is not dict:
            return [value]
        return [self._bind(dict.get, value, key) for key in keys]

    def _bind(self, getter: Callable[..., Any], owner: Any, name: Any) -> Any:
        self._getters.append(getter)
        self._owners.append(owner)
        self._names.append(name)
        self._values.append(getter(owner, name, _MISSING))
        return self._values[-1]


def _cell_contents(cell: CellType, name: str, default: object) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return default


def _own_attribute(owner: object, name: str, default: object) -> Any:
    return getattr(owner, "__dict__", {}).get(name, default)


def _is_stored(found: object, owner: object, name: str) -> bool:
    """Whether an attribute is a stored value, and not a method or a computed property."""
    if isinstance(found, GetSetDescriptorType):  # A class written in C, as pandas has, uses these.
        return _same(getattr(owner, name, _MISSING), getattr(owner, name, _MISSING))
    return isinstance(found, MemberDescriptorType) or not hasattr(type(found), "__get__")


def _wrapped(value: Any) -> list[Any]:
    """Return what a wrapper that is written in C holds."""
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, BuiltinMethodType):
        return [] if isinstance(value.__self__, ModuleType) else [value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    return [value.fget] if isinstance(value, property) else []


def _belongs_to_library(value: Any) -> bool:
    """Whether it is a module or a class of PennyLane, torch or the like."""
    if not isinstance(value, type | ModuleType):
        return False
    name = value.__module__ if isinstance(value, type) else value.__name__
    return str(name).partition(".")[0] in NUMERICAL_LIBRARIES


def _is_opaque(value: Any) -> bool:
    if isinstance(value, io.IOBase):  # An open file is an iterator, but here it is a log.
        return False
    return isinstance(value, _OPAQUE_TYPES) or any(value is each for each in _OPAQUE_FUNCTIONS)


def _is_placeholder(tensor: Tensor) -> bool:
    return is_fake(tensor) or is_transformed(tensor)


def _all_same(old: Any, new: Any) -> bool:
    if len(old) != len(new):
        return False
    return all(map(operator.is_, old, new)) or all(map(_same, old, new))


def _same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        # An export puts placeholders where the buffers were, and trainable values are not frozen.
        stands_in = is_fake(new) or (old.requires_grad and new.requires_grad)
        return stands_in and old.shape == new.shape
    if type(old) is not type(new):
        return False
    if isinstance(old, tuple):
        return _all_same(old, new)
    return isinstance(old, (*_SCALARS, MethodType)) and bool(old == new)


def _has_values(tensor: Tensor, copy: Tensor) -> bool:
    if tensor.device != copy.device or tensor.dtype != copy.dtype:
        return False
    if tensor.equal(copy):
        return True
    return tensor.shape == copy.shape and tensor.allclose(copy, 0, 0, equal_nan=True)
