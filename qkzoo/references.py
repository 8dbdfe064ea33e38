"""Lets a config, which is plain data, name an object that another process could not import."""

import hashlib
import inspect
import pickle
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from types import CodeType, ModuleType
from typing import Any, Self

import cloudpickle

from qkzoo.errors import InputError


class Reference(str):
    """An import path that carries its object along, such as a class from a notebook.

    It is pickled with the object, and is written to files as the text alone.
    """

    target: Any

    @classmethod
    def to(cls, target: Any, name: str | None = None) -> Self:
        """Name an object by its import path.

        Lambdas and closures share their paths, so a function that its path does not lead to gets
        a digest too: ``__main__.<lambda>#3f9c0a1b72de``.
        """
        if name is None:
            name = _path_of(target)
            if callable(target) and not isinstance(target, type) and not _leads_to(name, target):
                name = f"{name}#{digest(target)}"
        reference = cls(name)
        reference.target = target
        return reference

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Use cloudpickle, so that the standard pickle can carry a lambda too."""
        try:
            return _unpickled, (str(self), cloudpickle.dumps(self.target))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"{self} cannot be sent to another process ({error}); "
                "give its import path in its place, or --workers 1"
            ) from error


def resolve(path: str) -> Any:
    """Return the object that an import path or a reference names."""
    return path.target if isinstance(path, Reference) else resolve_name(path)


def map_text(change: Callable[[str], str], value: Any) -> Any:
    """Copy nested dicts, lists and tuples, changing each string among their values."""
    if isinstance(value, dict):
        return {key: map_text(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_text(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if isinstance(value, str) else value


def without_references(value: Any) -> Any:
    return map_text(str, value)


def with_references(value: Any, source: Any) -> Any:
    """Put the references of ``source`` back into a copy of it that has been through text."""
    references: dict[str, str] = {}
    map_text(lambda t: references.setdefault(t, t) if isinstance(t, Reference) else t, source)
    return map_text(lambda text: references.get(text, text), value)


def digest(target: Any) -> str:
    """Tell functions apart by their code and the values it reads, and estimators by their settings.

    A pickle would not do: a function's changes with the notebook cell that defines it.
    """
    visited: set[int] = set()  # of functions, which may lead back to themselves

    def text(value: Any) -> str:
        if value is None or isinstance(value, bool | int | float | str | bytes):
            return repr(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, type):
            return _path_of(value)
        if isinstance(value, dict | list | tuple):
            return f"({','.join(map(text, value.items() if isinstance(value, dict) else value))})"
        if isinstance(value, set | frozenset):
            return text(sorted(map(text, value)))
        if isinstance(value, CodeType):
            return text([value.co_code, value.co_consts, value.co_names, value.co_varnames])
        if isinstance(value, partial):
            return text([value.func, value.args, value.keywords])
        if inspect.isfunction(value):
            is_new = id(value) not in visited
            visited.add(id(value))
            return _path_of(value) + (text(_parts_of(value)) if is_new else "")
        if hasattr(value, "get_params"):
            return _path_of(value) + text(value.get_params(deep=False))
        if hasattr(value, "tolist"):  # A tensor's pickle holds its address.
            return text(value.tolist())
        try:
            return str(cloudpickle.dumps(value).hex())
        except (pickle.PicklingError, TypeError):  # such as an open file
            return f"{_path_of(value)} at {id(value)}"

    return hashlib.sha256(text(target).encode()).hexdigest()[:12]


def _parts_of(function: Any) -> list[Any]:
    """Return a function's code, and the values that it reads. An imported one has only its path."""
    if function.__module__ != "__main__" and _leads_to(_path_of(function), function):
        return []
    namespace, code = function.__globals__, function.__code__
    read = {name: namespace[name] for name in sorted(_names_in(code) & namespace.keys())}
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [code, function.__defaults__, function.__kwdefaults__, enclosed, read]


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _path_of(target: Any) -> str:
    named = target if hasattr(target, "__qualname__") else type(target)
    if str(named.__module__).startswith("qkzoo."):  # Checkpoints keep it, and modules may move.
        public = ".".join([*named.__module__.split(".")[:2], named.__qualname__])
        if _leads_to(public, named):
            return public
    return f"{named.__module__}.{named.__qualname__}"


def _leads_to(path: str, target: Any) -> bool:
    try:
        return resolve_name(path) is target
    except (ImportError, AttributeError, ValueError):
        return False


def _unpickled(name: str, target: bytes) -> Reference:
    return Reference.to(pickle.loads(target), name)
