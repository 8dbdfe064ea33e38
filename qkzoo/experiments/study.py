"""Trains everything in a comparison's plan, into one folder."""

import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from qkzoo.analysis.study import FAILURE_FILE, STUDY_FILE
from qkzoo.config import Config
from qkzoo.experiments.crossval import collect, cross_validate, run_fold, wanted_folds, with_fold
from qkzoo.experiments.folders import (
    RUN_FILES,
    difference,
    is_first_rank,
    read_config,
    read_results,
    write_config,
)
from qkzoo.experiments.planning import Entry, Plan
from qkzoo.experiments.reporting import describe
from qkzoo.experiments.tracking import tracked
from qkzoo.experiments.training import Job
from qkzoo.experiments.workers import attempt, one_thread, run_tasks
from qkzoo.files import read_json, write_json, write_text


def claim(folder: Path, plan: Plan, metric: str, resume: bool) -> None:
    """Make ``folder`` this comparison's. Resumed, it may gain models, and nothing else."""
    if not is_first_rank():
        return
    if folder.is_file():
        raise FileExistsError(f"--out {folder} is a file; name a folder")
    saved = read_json(folder / STUDY_FILE)
    homes = [folder, *(folder / entry.folder for entry in plan.entries)]
    used = any(file for home in homes for pattern in RUN_FILES for file in home.glob(pattern))
    if not resume if saved else used:
        raise FileExistsError(
            f"{folder} already holds a run; choose another --out, or continue a compare "
            "with --resume"
        )
    wanted = {entry.name: entry.folder for entry in plan.entries}
    for model in saved.get("models", []):
        if wanted.get(model["name"]) != model["folder"] and (folder / model["folder"]).exists():
            raise ValueError(
                f"cannot resume {folder}: it also compares {model['name']}; repeat its recipes "
                "and options, or choose another --out"
            )
    for entry in plan.entries:
        if ((home := folder / entry.folder) / "config.yaml").exists() and (
            reason := difference(read_config(home), with_fold(entry.config, None))
        ):
            raise ValueError(
                f"cannot resume {home}: {reason}; repeat its options, or remove that folder to "
                "train the model anew"
            )
    models = [
        {"name": e.name, "folder": e.folder, "control": e.is_control, "controls": e.controls}
        for e in plan.entries
    ]
    write_json(folder / STUDY_FILE, {"metric": metric, "models": models, "notes": plan.notes})
    for entry in plan.entries:
        (folder / entry.folder / FAILURE_FILE).unlink(missing_ok=True)
        if not entry.failure:
            write_config(folder / entry.folder, with_fold(entry.config, None))


@dataclass(frozen=True)
class Runner:
    """Trains a comparison's models. A failure is recorded in its entry, and stops no other.

    Args:
        folder: The comparison's, which is claimed.
        job: What all fits share.
        workers: The most processes to share small models' fits among.
        explain: Whether to draw the figures that explain each model that was asked for.
    """

    folder: Path
    job: Job
    workers: int
    explain: bool

    def run(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._record(entry, entry.failure)
        sound = [entry for entry in entries if not entry.failure]
        alone = self.job.wandb or not all(_is_plain(entry.config) for entry in sound)
        shared = [] if alone else [entry for entry in sound if entry.small]
        self._share_out(shared)
        for entry in (entry for entry in sound if entry not in shared):
            if is_first_rank():
                print(f"Training {entry.name}", file=sys.stderr)
            with one_thread() if entry.small else nullcontext():
                self._record(entry, attempt(self._cross_validate, entry))

    def _share_out(self, entries: Sequence[Entry]) -> None:
        """Go fold by fold, so that a failure shows early, with the quick baselines at the end."""
        fits = [(k, fold) for k, e in enumerate(entries) for fold in wanted_folds(e.config)]
        fits.sort(key=lambda fit: (entries[fit[0]].is_baseline, fit[1]))
        pending = [
            (k, fold)
            for k, fold in fits
            if read_results(self.folder / entries[k].folder / f"fold-{fold}") is None
            or entries[k].config["rescore"]  # That comes after the results, and may be missing.
        ]
        tasks = (task for task in pending if not entries[task[0]].failure)
        outcomes = run_tasks(partial(self._fit, entries), tasks, min(self.workers, len(pending)))
        tqdm.monitor_interval = 0  # Its thread has no place in a process that forks.
        bar = tqdm(
            desc=f"{len(entries)} models",
            total=len(fits),
            initial=len(fits) - len(pending),
            unit="fit",
            smoothing=0,
            disable=not pending,
            mininterval=0.2 if sys.stderr.isatty() else 10,
        )
        with bar, closing(outcomes):
            for (k, fold), failure in outcomes:
                self._record(entries[k], failure and f"in fold {fold}, {failure}")
                bar.update()
        for entry in entries:
            if not entry.failure:
                collect(entry.config, self.folder / entry.folder, {})

    def _fit(self, entries: Sequence[Entry], task: tuple[int, int]) -> None:
        entry, fold = entries[task[0]], task[1]
        run_fold(entry.config, self.folder / entry.folder, self._job(entry), fold)
        if fold == 0:  # Here, this work too is shared among the processes.
            explain = self.explain and not entry.is_control
            describe(self.folder / entry.folder / "fold-0", explain, trust=None, job=self.job)

    def _cross_validate(self, entry: Entry) -> None:
        home, job = self.folder / entry.folder, self._job(entry)
        with tracked(entry.config, home, job.wandb) as tracker:
            cross_validate(entry.config, home, replace(job, tracker=tracker))

    def _job(self, entry: Entry) -> Job:
        reuses = entry.config["stages"] and not entry.is_control
        return replace(self.job, resume=True, init_from=self.job.init_from if reuses else None)

    def _record(self, entry: Entry, failure: str | None) -> None:
        if failure:
            entry.failure = failure
            if is_first_rank():
                tqdm.write(f"{entry.name} failed: {failure.splitlines()[0]}", sys.stderr)
                write_text(self.folder / entry.folder / FAILURE_FILE, failure)


def _is_plain(config: Config) -> bool:
    """Whether a config trains in one process on the CPU, and logs to no shared run."""
    trainer = config["trainer"]
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    on_cpu = trainer["accelerator"] == "cpu" or (trainer["accelerator"] == "auto" and not has_gpu)
    single = str(trainer["devices"]) in ("1", "auto") and trainer["num_nodes"] == 1
    logs = "WandbLogger" in str(trainer["logger"])
    return on_cpu and single and trainer["strategy"] == "auto" and not logs
