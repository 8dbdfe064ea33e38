"""Lets a config, which is plain data, name an object that another process could not import."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Self


class Reference(str):
    """An import path that carries its object along, such as a class from a notebook.

    It is pickled with the object, and is written to files as the text alone.
    """

    target: Any

    @classmethod
    def to(cls, target: Any, name: str | None = None) -> Self:
        named = target if hasattr(target, "__qualname__") else type(target)
        reference = cls(name or f"{named.__module__}.{named.__qualname__}")
        reference.target = target
        return reference

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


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
