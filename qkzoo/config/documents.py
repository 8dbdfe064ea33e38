"""Reads the YAML that users write."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import get_loader

from qkzoo.errors import InputError
from qkzoo.files import find_encoding

SUFFIXES = (".yaml", ".yml", ".json")
_LAYOUT = re.compile(r"^[- \xa0]*([\w.]+:[ \xa0]*)?", re.MULTILINE)  # a line, up to its value


def read_document(path: Path) -> Any:
    """Read a file, and check the files that it names in the place of a section."""
    content = parse_document(_read_text(path), str(path))
    for value in content.values() if isinstance(content, dict) else ():
        named = path.parent / value if isinstance(value, str) and value.endswith(SUFFIXES) else path
        if named.is_file() and not named.samefile(path):
            parse_document(_read_text(named), str(named))
    return content


def parse_document(text: str, source: str) -> Any:
    """Read YAML as the parser does, but refuse a repeated key, whose first value it would drop."""
    try:
        for mapping in _mappings(yaml.compose(text, yaml.SafeLoader), set()):
            lines: dict[str, int] = {}
            for key, _ in mapping.value:
                name, line = str(key.value), key.start_mark.line + 1
                if name in lines and name != "<<":
                    raise InputError(
                        f"{source} has the key {name!r} twice, on lines {lines[name]} and {line}; "
                        "join the two"
                    )
                lines[name] = line
        return get_loader("yaml")(text)
    except yaml.YAMLError as error:
        hint = "; indent with spaces, not tabs" * bool(re.search(r"^ *\t", text, re.MULTILINE))
        raise InputError(f"{source} is not YAML: {error}{hint}") from error


def _read_text(path: Path) -> str:
    try:
        text = path.read_text(find_encoding(path) or "utf-8")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it so") from error
    # Text from a web page has no-break spaces, which YAML would take for part of a name.
    return _LAYOUT.sub(lambda found: found[0].replace("\N{NO-BREAK SPACE}", " "), text)


def _mappings(node: yaml.Node | None, visited: set[int]) -> Iterator[yaml.MappingNode]:
    if id(node) in visited:  # An alias may lead back to its own anchor.
        return
    visited.add(id(node))
    if isinstance(node, yaml.MappingNode):
        yield node
        for _, value in node.value:
            yield from _mappings(value, visited)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _mappings(item, visited)
