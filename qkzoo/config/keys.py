"""Reads and sets a config's values by the dotted keys that users write."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from qkzoo.errors import InputError

Config = dict[str, Any]  # plain data; a whole one has every default filled in
Carry = Callable[[str, Config], Config]  # a new class and the old arguments -> those that stay

CLASS_SECTIONS = ("model", "data", "optimizer", "lr_scheduler", "step")
_WHOLE = ("model.", "rescore.", "data.rename_classes")  # mappings that count as one value
# A string in place of one of a model's mappings stands for this entry of it.
_SHORTHANDS = {"head": "kind", "noise": "device", "circuit": "class_path"}


def short_key(key: str) -> str:
    """Spell ``model.init_args.layers`` as ``model.layers``."""
    if key.startswith("model.") and key != "model.class_path":  # Its mappings may name classes.
        return key.replace("model.init_args", "model", 1)
    return re.sub(r"\.(init_args|class_path)\b", "", key)


def flatten(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a config's values under their dotted keys. A class comes before its arguments."""
    for key in sorted(config, key=lambda key: key != "class_path"):
        name, value = short_key(f"{prefix}.{key}".lstrip(".")), config[key]
        is_section = isinstance(value, dict) and not name.startswith(_WHOLE)
        if is_section and (value or key == "init_args"):
            yield from flatten(value, name)
        else:
            yield name, value


def assign(config: Config, key: str, value: Any, carry: Carry) -> None:
    """Set one value in place. A key that ends in + appends to a list."""
    *parents, last = key.removesuffix("+").split(".")
    node, value = config, deepcopy(value)
    for depth, name in enumerate(parents):
        is_mapping = depth > 0 and parents[0] in ("model", "rescore")
        node = _mapping(node, name) if is_mapping else _arguments(node, name, parents[depth + 1 :])
    old = node.get(last)
    if key.endswith("+"):
        node[last] = [*_as_list(old), *_as_list(value)]
    elif key in CLASS_SECTIONS and isinstance(value, str):
        arguments = old.get("init_args", {}) if isinstance(old, dict) else {}
        node[last] = {"class_path": value, "init_args": carry(value, arguments)}
    else:
        node[last] = value


def _arguments(node: Config, name: str, rest: list[str]) -> Config:
    """Return where the options below a name are kept: for a class, among its ``init_args``."""
    holder: Any = node
    place: Any = name
    if isinstance(node.get(name), list) and node[name]:  # As in LightningCLI, its last item.
        holder, place = node[name], -1
    elif not node.get(name):
        node[name] = {}
    if isinstance(holder[place], str):
        holder[place] = {"class_path": holder[place]}
    if not isinstance(child := holder[place], dict):
        raise InputError(f"--{name} is one value, {child}, and has no options within it")
    is_class = "class_path" in child or name in CLASS_SECTIONS
    return child.setdefault("init_args", {}) if is_class and rest[:1] != ["dict_kwargs"] else child


def _mapping(node: Config, name: str) -> Config:
    if not isinstance(value := node.get(name), dict):
        value = node[name] = {} if value is None else {_SHORTHANDS.get(name, name): value}
    return value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * (value is not None)
