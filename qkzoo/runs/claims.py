"""Guards a run folder: one command at a time, and never two configs or two datasets in it."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from lightning.pytorch.utilities import rank_zero_only

from qkzoo.analysis.results import Result
from qkzoo.config import Config
from qkzoo.config.keys import flatten
from qkzoo.datamodules import KFoldDataModule
from qkzoo.errors import InputError
from qkzoo.files import remove_scraps
from qkzoo.runs import store

_WITHOUT_EFFECT = ("trainer.enable_progress_bar",)  # on any result
_PATIENCE = 1.0  # seconds, in which the workers of a command that was killed have ended too
# How format 1 read a table, which had neither of these options.
_FORMAT_1_TABLE = {"data.categorical": [], "data.header": True}
# The class weights that baselines had in format 1, whatever their config said.
_FORMAT_1_WEIGHTS = {"Logistic": None, "SVM": None, "Forest": "balanced"}


def is_first_rank() -> bool:
    """Whether this process is the one that writes."""
    return rank_zero_only(lambda: True, False)()


@contextmanager
def claimed(
    folder: Path, config: Config, resume: bool = False, lock: bool = True
) -> Iterator[None]:
    """Make ``folder`` this run's. A run that fails before it has any result gives it back.

    Args:
        resume: Whether the folder may hold this very run already.
        lock: False where several jobs share the folder, or a folder above it is locked.
    """
    if not is_first_rank():
        yield
        return
    holds_run(folder, config, resume)  # A refusal comes before the lock's file is made.
    with locked(folder) if lock else _removed_if_unused(folder):
        is_new = not holds_run(folder, config, resume)
        if is_new:
            store.write_config(folder, config)
        elif lock:
            remove_scraps(folder)
        try:
            yield
        except BaseException:
            begun = any(folder.rglob("*.ckpt")) or any(folder.glob(f"*/{store.CONFIG}"))
            if is_new and not begun and not store.is_finished(folder):
                (folder / store.CONFIG).unlink(missing_ok=True)
            raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands out of a folder. The system frees the lock of one that is killed."""
    with _removed_if_unused(folder) if is_first_rank() else nullcontext(), ExitStack() as held:
        if is_first_rank():
            try:
                held.enter_context(FileLock(folder / ".lock", _PATIENCE))
            except Timeout as error:
                raise BlockingIOError(
                    f"another command is writing to {folder}; wait for it, or choose another --out"
                ) from error
            held.callback(_remove_lock, folder / ".lock")
        yield


def holds_run(folder: Path, config: Config | None, resume: bool) -> bool:
    """Refuse a folder that holds a run, unless it is this very run and is to be resumed.

    Args:
        config: None for a comparison, whose models have a folder and a config each.
    """
    if folder.is_file():
        raise FileExistsError(f"--out {folder} is a file; name a folder")
    if not any(file for pattern in store.RUN_FILES for file in folder.glob(pattern)):
        return False
    if not resume:
        raise FileExistsError(
            f"{folder} already holds a run; choose another --out, or continue it with --resume"
        )
    if not (folder / (store.CONFIG if config else store.STUDY)).exists():
        raise FileExistsError(f"{folder} already holds a run of another kind; choose another --out")
    if config and (reason := difference(store.read_config(folder), config)):
        raise InputError(
            f"cannot resume {folder}: {reason}; repeat its options, choose another --out, or "
            "remove that folder to train anew"
        )
    return True


def stored_result(
    folder: Path, config: Config, data: KFoldDataModule, weights: bool = False
) -> Result | None:
    """Return a folder's result if it is finished, and refuse one of another config or data."""
    if not store.is_finished(folder):
        return None
    result = store.read_result(folder, weights)
    if reason := mismatch(result, config, data):
        raise InputError(
            f"cannot resume {folder}: {reason}; restore what has changed, or choose another --out"
        )
    return result


def mismatch(result: Result, config: Config, data: KFoldDataModule) -> str | None:
    """Say why a stored result is not the one that a config would give on some data."""
    if reason := difference(result.config, config):
        return reason
    # With the same config, the same data has the same split. Format 1 only noted the split.
    is_format_1 = result.record.data_digest is None
    if result.record.conflicts_with(data.record(), same_split=is_format_1):
        return "its data or its split has changed since it was trained"
    kind, weights = config["model"]["class_path"], config["loss"]["class_weights"]
    had = _FORMAT_1_WEIGHTS.get(kind.removeprefix("qkzoo.baselines."), weights)
    if is_format_1 and had != weights:
        return f"an earlier qkzoo trained it with loss.class_weights {had}, not {weights}"
    return None


def difference(saved: Config, wanted: Config) -> str | None:
    """Name the first setting in which a run's saved config is not the wanted one."""
    old, new = dict(flatten(saved)), dict(flatten(wanted))
    if old.get(key := "data.min_batches") == 1 and new.get(key) is None:
        new[key] = 1  # as the first release wrote its default
    old = {key: value for key, value in _FORMAT_1_TABLE.items() if key in new} | old
    changed = (k for k in old | new if old.get(k) != new.get(k) and k not in _WITHOUT_EFFECT)
    return next((f"its {key} is {old.get(key)}, not {new.get(key)}" for key in changed), None)


def with_drawn_seed(config: Config, folder: Path | None, seed: int | None = None) -> Config:
    """A seed that is left to chance is drawn once, and from then on read from the run."""
    if not isinstance(config["seed_everything"], bool):
        return config
    if folder is not None and (folder / store.CONFIG).exists():
        seed = store.read_config(folder).get("seed_everything")
    return config | {"seed_everything": secrets.randbits(32) if seed is None else seed}


@contextmanager
def _removed_if_unused(folder: Path) -> Iterator[None]:
    existed = folder.exists()
    try:
        yield
    finally:
        if not existed:
            with suppress(OSError):  # It is not empty.
                folder.rmdir()


def _remove_lock(file: Path) -> None:
    with suppress(OSError):  # Windows removes no open file, but there filelock does it afterwards.
        file.unlink()
