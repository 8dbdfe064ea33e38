"""Words a table's likely leaks, each with the way out that suits the data's source."""

import json
import shlex
from collections.abc import Sequence

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.datasets.in_memory import InMemory
from qkzoo.datamodules.datasets.tabular import Table
from qkzoo.datamodules.leaks import find_leaks

_MOST_NAMED = 3  # columns in a notice


def leak_notices(data: KFoldDataModule) -> list[str]:
    """Return a notice for each kind of likely leak. Images and published benchmarks get none."""
    if data.samples.inputs.ndim != 2 or data.published:
        return []
    leaks, notices = find_leaks(data.samples), []
    if names := leaks.giveaways:
        subject = _listed(names) if len(names) == 1 else f"each of {_listed(names)}"
        notices.append(
            f"{subject} alone gives the label. If it is known only once the label is, "
            f"{_leave_out(data, names)}; if it names subjects, {_group_by(data, names[0])}"
        )
    if names := leaks.identifiers:
        others = f" (as may {_listed(names[1:])})" if len(names) > 1 else ""
        notices.append(
            f"{names[0]!r} may identify subjects with several rows{others}, so that one subject is "
            f"in both training and test. If so, {_group_by(data, names[0])}"
        )
    if leaks.time_order:
        notices.append(
            f"the rows seem to be in time order, as {leaks.time_order}. A random split then tests "
            "a model on the neighbours of its training rows. If so, number blocks of time in a "
            f"column, and {_group_by(data, 'COLUMN')}"
        )
    return [f"Possible leak: {notice}" for notice in notices]


def _leave_out(data: KFoldDataModule, names: Sequence[str]) -> str:
    if not isinstance(data, Table):
        return "drop it from X"
    if data.features is not None:
        return "take it out of --data.features"
    ignored = json.dumps([*data.ignore, *names], ensure_ascii=False)
    return f"leave it out with --data.ignore {shlex.quote(ignored)}"


def _group_by(data: KFoldDataModule, name: str) -> str:
    if isinstance(data, InMemory):
        return "pass it as groups"
    if isinstance(data, Table) and data.groups is None:
        return f"make it the group with --data.group {shlex.quote(name)}"
    return "give it in the table of --data.groups"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more
