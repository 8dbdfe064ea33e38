"""Prepares a command line for the parser, which alone would not do what its user means."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from qkzoo.config.data_paths import data_class, data_options, is_data_path
from qkzoo.config.documents import SUFFIXES, parse_document, read_document
from qkzoo.config.keys import Config, flatten, short_key
from qkzoo.config.models import is_import_path, model_options
from qkzoo.configs import find_config
from qkzoo.errors import InputError

_CLASSES = ("--model", "--data", "--optimizer", "--lr_scheduler")


def expand(args: Sequence[str]) -> Iterator[str]:
    """Replace a recipe's name by its file, and a data path or a sweep agent's JSON by options."""
    rest = iter(args)
    for arg in rest:
        option, _, value = arg.partition("=")
        is_class = option.removesuffix(".class_path") in _CLASSES
        if not (is_class or option in ("-c", "--config")) or not (value := value or next(rest, "")):
            yield arg
        elif option == "--model" and is_import_path(value):
            yield from as_options(model_options(value))
        elif option == "--data" and is_data_path(value):
            yield from as_options(data_options(value))
        elif is_class:
            _refuse_source_file(option, value)
            yield f"{option}={value}"
        elif not _is_inline(value):
            yield f"--config={find_config(value)}"
        elif any("." in key for key in _content(value, option)):
            yield from expand(as_options(_content(value, option)))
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


def readable_configs(args: Iterable[str]) -> Iterator[str]:
    """Write a config out inline if the parser could not take it as it is.

    The parser knows no path in the place of ``data``, and reads files in the locale's encoding.
    """
    for arg in args:
        option, _, value = arg.partition("=")
        if option != "--config" or not value:
            yield arg
            continue
        if not (content := _content(value, option)) and not _is_inline(value):
            raise InputError(f"{value} holds no config; it needs sections such as model and data")
        if is_data_path(path := content.get("data", "")):
            dotted = [key for key in content if str(key).startswith("data.")]
            own = {short_key(key).removeprefix("data."): content.pop(key) for key in dotted}
            content["data"] = {"class_path": data_class(path), "init_args": own | {"path": path}}
        elif _is_inline(value) or Path(value).read_bytes().isascii():
            yield arg
            continue
        folder = Path() if _is_inline(value) else Path(value).parent
        for key, named in content.items():  # A section's own file lies beside the config.
            if isinstance(named, str) and named.endswith(SUFFIXES):
                content[key] = str(folder / named)
        text = yaml.safe_dump(content, default_flow_style=True, sort_keys=False, width=sys.maxsize)
        yield f"--config={text}"


def implied_data(args: Sequence[str]) -> Config:
    """Return the class that a stated ``data.path`` calls for, for want of any other."""
    configs = (arg.removeprefix("--config=") for arg in args if arg.startswith("--config="))
    values = {k: v for text in configs for k, v in flatten(_content(text, "--config"))}
    values |= take_options(args, r"data\.path")[1]
    return (
        {"data": {"class_path": data_class(str(values["data.path"]))}}
        if "data.path" in values
        else {}
    )


def as_options(values: Config) -> list[str]:
    """Sorted, so that a class comes before its arguments."""
    keys = sorted(values, key=lambda key: key.removesuffix(".class_path"))
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
    return [f"--{key}={texts[key]}" for key in keys]


def take_options(args: Sequence[str], pattern: str) -> tuple[list[str], dict[str, Any]]:
    """Take out the options whose keys match a pattern. Return the others, and those by key."""
    others, taken, rest = [], {}, iter(args)
    for arg in rest:
        option, equals, value = arg.partition("=")
        if option.startswith("--") and re.fullmatch(pattern, key := short_key(option[2:])):
            text = value if equals else next(rest, "")
            taken[key] = parse_document(f"value: {text}", option)["value"]
        else:
            others.append(arg)
    return others, taken


def stated_keys(args: Sequence[str]) -> tuple[set[str], set[str]]:
    """Return all keys that expanded options and their files set, and those set after ``stages``."""
    stated: set[str] = set()
    after_stages: set[str] = set()
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        if not arg.startswith("--"):
            continue
        option, _, value = arg.partition("=")
        key, value = option[2:].rstrip("+"), value or following
        is_file = value.endswith(SUFFIXES) and "." not in key and Path(value).is_file()
        keys = {short_key(key)}
        if key == "config":
            keys = set(dict(flatten(_content(value, option)))) if value else set()
        elif is_file or (_is_inline(value) and not key.endswith(("path", "out", "input"))):
            keys |= dict(flatten(_content(value, option), key)).keys()
        stated |= keys
        after_stages = set() if "stages" in keys else after_stages | keys
    return stated, after_stages


def _refuse_source_file(option: str, value: str) -> None:
    """The parser would read any file that is named in a class's place as a config."""
    if value.endswith(".py"):
        raise InputError(f"{option} takes a class, not a file; give {Path(value).stem}.YourClass")


def _is_inline(config: str) -> bool:
    return config.lstrip().startswith("{")


def _content(value: str, option: str) -> Config:
    """Read the YAML that an option gives, inline or as a file."""
    content = parse_document(value, option) if _is_inline(value) else read_document(Path(value))
    return content if isinstance(content, dict) else {}
