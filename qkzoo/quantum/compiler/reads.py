"""Finds the names that a quantum function reads: its globals, and attributes of any object.

Python says which code runs during one call, and each piece's bytecode says which names it loads.
"""

import builtins
import dis
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from torch import nn

from qkzoo._native.torch_internals import DISPATCH_MODULES
from qkzoo.quantum import memory

# Their globals are machinery, not settings. Of their objects, only what a method reads is watched.
NUMERICAL_LIBRARIES = frozenset(
    ["autograd", "autoray", "cachetools", "networkx", "numpy", "pennylane", "scipy", "torch"]
)
# The modules that run around a quantum function. Nothing that they read is watched.
MACHINERY = (
    *(f"{__package__}.{name}" for name in ("reads", "recorder", "source", "tracing")),
    memory.__name__,
    "pennylane.queuing",
    *DISPATCH_MODULES,
)
# These touch all of a module's parameters, buffers and children in order to find one.
_MODULE_LOOKUPS = (nn.Module.__getattr__.__code__, nn.Module.__setattr__.__code__)
_RANDOM, _VARS = vars(random), vars
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME"}
_WHOLE = object()  # in place of a key, where a name is used in any other way than name["key"]


class _Loads(NamedTuple):
    attributes: set[str]
    globals: set[str]
    imports: set[str]
    subscripts: list[tuple[str, object]]  # each loaded name, and the constant key that follows it


class _Called(NamedTuple):
    code: CodeType
    is_users: bool  # and not a library's
    own_attributes: set[str] | None = None  # that a library's code reads of its first argument


class Reads:
    """What the code that ran may have read. It errs towards too much."""

    def __init__(self) -> None:
        self.attributes: set[str] = set()  # that the user's code loads, from whichever object
        self.globals: list[tuple[dict[str, Any], str]] = []
        self.draws_entropy = False  # from the system, as an unseeded generator does
        self._called: dict[int, _Called] = {}  # by the id of the code
        self._by_object: dict[int, set[str]] = defaultdict(set)
        self._keys: dict[str, set[object]] = defaultdict(set)

    def ran(self, code: CodeType) -> bool:
        return id(code) in self._called

    def ran_as_users(self, code: CodeType) -> bool:
        return self.ran(code) and self._called[id(code)].is_users

    def note(self, owner: object, *names: str) -> None:
        """Count these attributes of one object as read."""
        self._by_object[id(owner)].update(names)

    def attributes_of(self, owner: object) -> dict[str, set[object] | None]:
        """Return the attributes that may have been read, each with its ``keys``."""
        named = {name: self.keys(name) for name in self.attributes}
        return named | dict.fromkeys(self._by_object.get(id(owner), ()))

    def was_asked_for(self, owner: object, name: str) -> bool:
        """Whether the name was looked up on this very object, so that its absence matters too."""
        return name in self._by_object.get(id(owner), ())

    def keys(self, name: str) -> set[object] | None:
        """Return the keys that are read, if the name is only ever used as name["key"]."""
        keys = self._keys.get(name, {_WHOLE})
        return None if _WHOLE in keys else keys

    @contextmanager
    def observing(self) -> Iterator[None]:
        """Collect from all that this thread runs. A debugger is suspended meanwhile."""
        previous = sys.gettrace()
        # These three read attributes whose names are not in the bytecode.
        usual = {"getattr": getattr, "hasattr": hasattr, "vars": vars}
        builtins.__dict__.update(
            getattr=self._noting(getattr), hasattr=self._noting(hasattr), vars=self._noted_vars
        )
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(previous)
            builtins.__dict__.update(usual)

    def _noting(self, lookup: Callable[..., Any]) -> Callable[..., Any]:
        def noted(owner: object, name: str, *default: object) -> Any:
            self._by_object[id(owner)].add(name)
            return lookup(owner, name, *default)

        return noted

    def _noted_vars(self, *owners: object) -> Any:
        if not owners:
            return sys._getframe(1).f_locals
        self.note(owners[0], "__dict__")
        return _VARS(*owners)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> None:
        """Runs hundreds of times for each gate, so each piece of code is studied only once."""
        code = frame.f_code
        if (called := self._called.get(id(code))) is None:
            called = self._called[id(code)] = self._study(code, frame.f_globals)
        if called.own_attributes:
            owner = frame.f_locals.get(code.co_varnames[0])
            self._by_object[id(owner)] |= called.own_attributes
        if frame.f_globals is _RANDOM and _asks_for_entropy(frame):
            self.draws_entropy = True

    def _study(self, code: CodeType, namespace: dict[str, Any]) -> _Called:
        module = namespace.get("__name__") or ""
        package = module.partition(".")[0]
        if module.startswith(MACHINERY) or code in _MODULE_LOOKUPS:
            return _Called(code, is_users=False)
        if package in NUMERICAL_LIBRARIES or package in sys.stdlib_module_names:
            return _Called(code, False, _loads(code).attributes if code.co_argcount else None)
        self._add_user_code(code, namespace)
        return _Called(code, is_users=True)

    def _add_user_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        loads = _loads(code)
        self.attributes |= loads.attributes
        if code.co_name.startswith("__"):  # Python calls it, and nothing loads its name.
            self.attributes.add(code.co_name)
        self.globals += [(namespace, name) for name in loads.globals]
        relative = (f"{namespace.get('__package__')}.{name}".rstrip(".") for name in loads.imports)
        self.globals += [(sys.modules, name) for name in (*loads.imports, *relative)]
        for name, key in loads.subscripts:
            self._keys[name].add(key)


def _asks_for_entropy(frame: FrameType) -> bool:
    """Whether a call into the module ``random`` takes its numbers or its seed from the system."""
    if frame.f_code is random.Random.seed.__code__:
        return frame.f_locals["a"] is None
    # NumPy's RandomState(seed) asks as well, and then replaces the answer with the seed.
    discarded = frame.f_back is not None and "RandomState" in frame.f_back.f_code.co_names
    return isinstance(frame.f_locals.get("self"), random.SystemRandom) and not discarded


@lru_cache(maxsize=4096)
def _loads(code: CodeType) -> _Loads:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    loads = _Loads(set(), set(), set(), [])
    for position, step in enumerate(steps):
        if step.opname in _ATTRIBUTE_LOADS:
            loads.attributes.add(step.argval)
        elif step.opname in _GLOBAL_LOADS:
            loads.globals.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            loads.imports.add(step.argval)
        elif step.opname != "LOAD_DEREF":
            continue
        following = steps[position + 1 : position + 3]
        by_key = [each.opname for each in following] == ["LOAD_CONST", "BINARY_SUBSCR"]
        loads.subscripts.append((step.argval, following[0].argval if by_key else _WHOLE))
    return loads
