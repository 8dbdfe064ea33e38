"""Works out what a report shows of a trained model. Only that needs the model to be loaded."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qkzoo.analysis.results import Result
from qkzoo.analysis.study import Description
from qkzoo.errors import warn_on_failure
from qkzoo.runs import store

if TYPE_CHECKING:
    from qkzoo.runs.task import Stage


def describe_fit(
    result: Result,
    folder: Path | None,
    exhibits: bool,
    stage: "Stage | None" = None,
    trust: Sequence[str] = (),
) -> Description:
    """Return a fit's size and, if wanted, its exhibits. Its folder keeps them for later reports.

    Args:
        stage: The last one that it trained, if it is a fit of this process. Otherwise its
            checkpoint says which model and data to load, and may name the modules in ``trust``.
    """
    known = store.read_description(folder) if folder else Description()
    file = folder / "best.ckpt" if folder and (folder / "best.ckpt").exists() else None
    if (known.exhibits if exhibits else known.size) is not None or not (file or result.best):
        return known
    with warn_on_failure(f"the report shows less of the model in {folder or 'the first fold'}"):
        from qkzoo.checkpoint import deserialize, read_checkpoint
        from qkzoo.experiments.exhibits import describe_checkpoint

        checkpoint = (
            read_checkpoint(file, None if stage else trust)
            if file
            else deserialize(result.best or b"")
        )
        known = describe_checkpoint(checkpoint, exhibits, stage)
        if folder:
            store.write_description(folder, known)
    return known
