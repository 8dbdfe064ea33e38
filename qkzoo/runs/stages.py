"""``run``: the function from a task to its result."""

from dataclasses import replace
from pathlib import Path

from qkzoo.analysis.results import Result
from qkzoo.runs import store
from qkzoo.runs.claims import claimed, is_first_rank, stored_result
from qkzoo.runs.isolation import isolated
from qkzoo.runs.learners import Setting, learner_for
from qkzoo.runs.learners.networks import rescore
from qkzoo.runs.task import Stage, Task
from qkzoo.runs.tracking import Tracker


def run(task: Task, folder: Path | None = None, tracker: Tracker | None = None) -> Result:
    """Train a task's stages one after another, and score the last one's best epoch.

    By itself it touches no file, prints nothing and leaves the process as it was.

    Args:
        folder: A claimed folder in which to keep each epoch and stage, and to go on from them.
        tracker: A W&B run to log the curves to.
    """
    results: dict[str, Result] = {}
    previous = None
    with isolated(task.threads):
        for name, stage in task.stages.items():
            title = "/".join(filter(None, [task.name, name]))
            setting = Setting(
                folder=folder and folder / name,
                title=title if task.shows_progress else None,
                logger=tracker.logger(title) if tracker else None,
                start=task.start,
                previous=previous,
                keeps_optimizer=task.keeps_optimizer,
                keeps_estimator=task.keeps_estimator and stage is task.last_stage,
            )
            previous = results[name] = _run_stage(name, stage, setting, task.reused.get(name))
        assert previous is not None
        rescored = rescore(task.last_stage, previous, task.rescore)
    stages = {} if "" in results else results
    return replace(previous, config=task.config, stages=stages, rescored=rescored)


def _run_stage(name: str, stage: Stage, setting: Setting, reused: Result | None) -> Result:
    def trained() -> Result:
        return reused or learner_for(stage.config, stage.data).fit(setting)

    if (folder := setting.folder) is None:
        return trained()
    if result := stored_result(folder, stage.config, stage.data, weights=True):
        return result
    if not name:  # The folder is the task's own, which its caller has claimed and will fill.
        return trained()
    with claimed(folder, stage.config, resume=True, lock=False):
        result = trained()
        if is_first_rank():
            store.write_result(folder, result)
    return result
