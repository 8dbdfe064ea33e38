"""Digests the code that a kernel is built from, to tell when its cached form is out of date.

numba watches only a kernel's own file, so its cache would outlive an update to a function or a
constant that the kernel imports.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path


@cache
def digest_sources(module: str, file: Path) -> str:
    """Digest a module's file, and all that it imports from its own package, at any remove."""
    package = module.partition(".")[0]
    root = file.parents[module.count(".")]  # the folder that holds the package
    files, unread = {file}, [file]
    while unread:
        new = set(_imported_files(unread.pop(), package, root)) - files
        files |= new
        unread += new
    return hashlib.sha256(b"".join(each.read_bytes() for each in sorted(files))).hexdigest()[:8]


@cache
def _imported_files(file: Path, package: str, root: Path) -> list[Path]:
    names = (name for name in _imports(file) if name.partition(".")[0] == package)
    return [_defining_file(root.joinpath(*name.split("."))) for name in names]


def _imports(file: Path) -> Iterator[str]:
    """Yield the full name of all that a file imports at its top level, where kernels find it."""
    for statement in ast.parse(file.read_bytes()).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            if statement.level:
                raise ImportError(f"{file} is part of a kernel, so its imports must be absolute")
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)


def _defining_file(path: Path) -> Path:
    """Return the file of a module or package, or of the one in which this name is defined."""
    for module in (path, path.parent):
        for file in (module.with_suffix(".py"), module / "__init__.py"):
            if file.is_file():
                return file
    raise ImportError(f"a kernel imports {path}, which has no source file")
