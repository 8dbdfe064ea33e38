"""Translates between configs and command-line options, where the parser alone would not do."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import get_loader

from qkzoo.configs import find_config

Config = dict[str, Any]  # plain data; a whole one has every default filled in
# A string in place of one of these mappings stands for this entry of it.
_SHORTHANDS = {"head": "kind", "noise": "device"}
_CLASSES = ("--model", "--data", "--optimizer", "--lr_scheduler")


def flatten(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a config's values under the keys that set them on the command line."""
    for key, value in config.items():
        name = prefix if key in ("class_path", "init_args") else f"{prefix}.{key}".lstrip(".")
        whole = name.startswith("model.")  # A model's mapping, such as its noise, is one value.
        if isinstance(value, dict) and (value or key == "init_args") and not whole:
            yield from flatten(value, name)
        else:
            yield name, value


def expand(args: Sequence[str]) -> Iterator[str]:
    """Replace a recipe's name by its file, and a sweep agent's dotted JSON by options."""
    rest = iter(args)
    for arg in rest:
        option, _, value = arg.partition("=")
        is_class = option.removesuffix(".class_path") in _CLASSES
        if not (is_class or option in ("-c", "--config")) or not (value := value or next(rest, "")):
            yield arg
        elif is_class:
            _refuse_contents(option, value)
            yield f"{option}={value}"
        elif not _is_inline(value):
            yield f"--config={find_config(value)}"
        elif any("." in key for key in _load_yaml(value)):
            yield from as_options(_load_yaml(value))
        else:
            yield f"--config={value}"


def in_order(args: Iterable[str]) -> list[str]:
    """Put expanded options after the files, and after the classes, that would else undo them."""
    files: list[str] = []
    others: list[str] = []
    for arg in args:
        option, _, value = arg.partition("=")
        section = option.removesuffix(".class_path")
        if option == "--config" and value and not _is_inline(value):
            files.append(arg)
        elif section in _CLASSES and re.fullmatch(r"[\w.]+", value):
            rivals = ("--config=", f"{section}=", f"{section}.class_path=")  # The later one wins.
            last = max((k for k, each in enumerate(others) if each.startswith(rivals)), default=-1)
            others.insert(last + 1, arg)
        else:
            others.append(arg)
    return files + others


def as_options(values: Config) -> list[str]:
    """Sorted, so that a class comes before its arguments."""
    keys = sorted(values, key=lambda key: key.removesuffix(".class_path"))
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
    return [f"--{key}={texts[key]}" for key in keys]


def split_entries(args: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take out the options that set an entry of a model's mapping, like --model.noise.dropout."""
    others, entries, rest = [], {}, iter(args)
    for arg in rest:
        option, equals, value = arg.partition("=")
        path = option.replace(".init_args", "").removeprefix("--model.")
        if option.startswith("--model.") and "." in path and not path.startswith("dict_kwargs"):
            entries[path] = value if equals else next(rest, "")
        else:
            others.append(arg)
    return others, entries


def whole_mappings(init_args: Config, entries: dict[str, str]) -> list[str]:
    """Return options that set those entries and keep the others, which the parser would drop."""
    changed: Config = {}
    for path, text in entries.items():
        name, *parents, last = path.split(".")
        value = init_args.get(name) or {}
        value = value if isinstance(value, dict) else {_SHORTHANDS.get(name, name): value}
        inner = changed.setdefault(f"model.{name}", deepcopy(value))
        for parent in parents:
            inner[parent] = inner[parent] if isinstance(inner.get(parent), dict) else {}
            inner = inner[parent]
        inner[last] = _load_yaml(f"value: {text}")["value"]
    return as_options(changed)


def yield_to_options(stages: list[Config], args: Sequence[str]) -> list[Config]:
    """Drop from the stages' overlays what the command line sets, so that it holds for them all."""
    overridden = _overridden(args) - {"name"}
    within = tuple(f"{key}." for key in overridden if "." in key)
    return [
        {k: v for k, v in flatten(stage) if k not in overridden and not k.startswith(within)}
        for stage in stages
    ]


def _overridden(args: Sequence[str]) -> set[str]:
    """Return the keys that a command line sets after the config that declares the stages."""
    keys: set[str] = set()
    for arg in args:
        option, _, value = arg.partition("=")
        if option == "--config":
            given = _load_yaml(value if _is_inline(value) else Path(value).read_text("utf-8"))
            keys = set() if "stages" in given else keys | dict(flatten(given)).keys()
        elif option.startswith("--"):
            keys.add(option[2:].rstrip("+"))
    return {re.sub(r"\.(init_args|class_path)\b", "", key) for key in keys}


def _refuse_contents(option: str, value: str) -> None:
    """The parser would read any file that is named in a class's place as a config."""
    if _is_inline(value) or value.endswith((".yaml", ".yml", ".json")):
        return
    if option == "--data" and ("/" in value or ("." in value and Path(value).is_file())):
        raise ValueError(
            f"--data takes a class; give --data Table, ImageFolder or Arrays, "
            f"and --data.path {value}"
        )
    if value.endswith(".py"):
        raise ValueError(f"{option} takes a class, not a file; give {Path(value).stem}.YourClass")


def _is_inline(config: str) -> bool:
    return config.lstrip().startswith("{")


def _load_yaml(text: str) -> Config:
    try:
        content = get_loader("yaml")(text)
    except yaml.YAMLError as error:
        raise ValueError(f"--config is not YAML: {error}") from error
    return content if isinstance(content, dict) else {}
