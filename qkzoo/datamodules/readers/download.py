"""Downloads a dataset's file so that an interrupted download is never taken for it."""

import hashlib
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from filelock import FileLock
from tqdm import tqdm

from qkzoo.datamodules.readers.progress import is_quiet
from qkzoo.errors import InputError
from qkzoo.files import atomic, remove_scraps

_ALLOWED = ContextVar("downloads are allowed", default=True)


@contextmanager
def no_downloads() -> Iterator[None]:
    """Make a missing file an error, for a command that can do without its data."""
    token = _ALLOWED.set(False)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def download(url: str, path: Path, md5: str) -> Path:
    """Fetch ``url`` to ``path`` and check it. A file that is there already is used as it is."""
    if path.exists():
        return path
    if not _ALLOWED.get():
        raise FileNotFoundError(f"{path} is missing; `qkzoo validate` would download it")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):  # Other ranks and runs wait for it.
            if not path.exists():
                remove_scraps(path.parent, path.stem)
                _fetch(url, path, md5)
    except (OSError, HTTPException) as error:
        raise OSError(
            f"{path.name} is missing and could not be downloaded ({error}); "
            f"get {url} and save it as {path}"
        ) from error
    return path


def unpack(archive: Path, folder: Path) -> None:
    """Make ``folder`` from the one of its name in a tar archive, whole or not at all."""
    with TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(scratch, filter="data")
        except (tarfile.TarError, EOFError) as error:
            raise InputError(f"{archive} is corrupt; delete it to download it again") from error
        if not folder.exists():  # Another run may have been quicker.
            Path(scratch, folder.name).rename(folder)


def _fetch(url: str, path: Path, md5: str) -> None:
    with atomic(path) as scratch, urlopen(url, timeout=30) as response:
        bar = tqdm.wrapattr(
            response, "read", response.length, desc=path.name, leave=False, disable=is_quiet()
        )
        with bar as source, scratch.open("w+b") as file:
            shutil.copyfileobj(source, file)
            file.seek(0)
            if hashlib.file_digest(file, "md5").hexdigest() != md5:
                raise OSError("what arrived has the wrong checksum")
