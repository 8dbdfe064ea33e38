"""Names the columns of a file without a header, after those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import replace

from qkzoo.datamodules.readers.cells import gaps_in
from qkzoo.datamodules.readers.sheet import Sheet
from qkzoo.errors import InputError


def named_by_position(
    table: Sheet, trained: Sequence[str], features: Sequence[str], target: str | None
) -> Sheet:
    """Take the columns for all the ``trained`` file's, all but its target, or its features.

    Their number tells which. Where it does not, the file is refused.
    """
    filled = (k + 1 for k, column in enumerate(table.columns) if not gaps_in(column, ("",)).all())
    widths = range(max(filled, default=0), len(table.columns) + 1)  # A line may end in a delimiter.
    layouts = (
        list(trained),
        [name for name in trained if name != target],
        [name for name in trained if name in features],
    )
    fitting = [names for names in layouts if len(names) in widths]
    if not fitting:
        raise InputError(
            f"{table.path} has {len(table.columns)} columns and no header; give all "
            f"{len(trained)} columns of the model's table in their order, or its {len(features)} "
            "features; or add a header and --data.header true"
        )
    if len({tuple(map(names.index, features)) for names in fitting}) > 1:
        raise InputError(
            f"the last column of {table.path} is empty, so without a header it is unclear which "
            "column is which; delete it, or if it is a feature, write NA in it"
        )
    names = fitting[0]
    return replace(table, header=names, columns=table.columns[: len(names)], numbered=False)
