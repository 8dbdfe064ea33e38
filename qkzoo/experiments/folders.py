"""Run folders: naming a new one, guarding an existing one, and the results in it."""

import os
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch.utilities import rank_zero_only

from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.scores import Scores, write_predictions
from qkzoo.config import Config
from qkzoo.files import read_json, read_yaml, write_csv, write_json, write_text
from qkzoo.overrides import flatten

Results = dict[str, Any]  # the content of metrics.json
RUN_FILES = (
    "config.yaml",
    "*.ckpt",
    "history.csv",
    "predictions.csv",
    "metrics.json",
    "study.json",
)
_PARENT_FOLDER = "QKZOO_RUN_FOLDER"  # tells the ranks that Lightning starts which folder it is


def is_first_rank() -> bool:
    """Whether this process is the one that writes."""
    return rank_zero_only(lambda: True, False)()


def choose_folder(out: str | None, config: Config, resume: bool = False) -> Path:
    """Return ``out``, or a new name under ``runs/``."""
    if out is not None:
        return Path(out).expanduser()
    if resume:
        raise ValueError("--resume needs the run to continue; name it with --out")
    if not is_first_rank():
        if _PARENT_FOLDER not in os.environ:
            raise ValueError("ranks that start together must share a run folder; give --out")
        return Path(os.environ[_PARENT_FOLDER])
    model = config["model"]["class_path"].rpartition(".")[2].lower()
    name = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{model}-{secrets.token_hex(2)}"
    os.environ[_PARENT_FOLDER] = name
    return Path(name)


@contextmanager
def claimed(folder: Path, config: Config, resume: bool = False) -> Iterator[None]:
    """Make ``folder`` this run's. A run that fails before it has any result gives it back."""
    if not is_first_rank() or _holds_this_run(folder, config, resume):
        yield
        return
    existed = folder.exists()
    write_config(folder, config)
    try:
        yield
    except BaseException:
        if not any(folder.rglob("*.ckpt")) and not any(folder.glob("*/config.yaml")):
            (folder / "config.yaml").unlink()
            if not existed and not any(folder.iterdir()):
                folder.rmdir()
        raise


def _holds_this_run(folder: Path, config: Config, resume: bool) -> bool:
    """Refuse a folder that holds a run, unless it is this very run and is to be resumed."""
    if folder.is_file():
        raise FileExistsError(f"--out {folder} is a file; name a folder")
    if not any(file for pattern in RUN_FILES for file in folder.glob(pattern)):
        return False
    if not resume or not (folder / "config.yaml").exists():
        raise FileExistsError(
            f"{folder} already holds a run; choose another --out, or continue a fit or cv "
            "with --resume"
        )
    if reason := difference(read_config(folder), config):
        raise ValueError(
            f"cannot resume {folder}: {reason}; repeat its options, or choose another --out"
        )
    return True


def difference(saved: Config, wanted: Config) -> str | None:
    """Name the first setting in which a run's saved config is not the wanted one."""
    old, new = dict(flatten(saved)), dict(flatten(wanted))
    changed = (key for key in old | new if old.get(key) != new.get(key))
    return next((f"its {key} is {old.get(key)}, not {new.get(key)}" for key in changed), None)


def read_config(folder: Path) -> Config:
    return read_yaml(folder / "config.yaml")


def write_config(folder: Path, config: Config) -> None:
    write_text(folder / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def read_results(folder: Path) -> Results | None:
    """Return a finished run's results. ``metrics.json`` is the last file that a run writes."""
    return read_json(folder / "metrics.json") or None


def write_results(
    folder: Path, splits: Mapping[str, Scores], class_names: Sequence[str]
) -> Results:
    results = {name: asdict(compute_metrics(part, class_names)) for name, part in splits.items()}
    if is_first_rank():
        write_predictions(folder / "predictions.csv", splits, class_names)
        write_json(folder / "metrics.json", results)
    return results


@rank_zero_only
def write_importances(folder: Path, values: list[float], names: Sequence[str] | None) -> None:
    rows = zip(names or (f"x_{i + 1}" for i in range(len(values))), values, strict=True)
    write_csv(folder / "importances.csv", ["feature", "importance"], rows)
