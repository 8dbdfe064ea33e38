"""A user's own table: a row for each sample."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.encoding import table_samples
from qkzoo.datamodules.readers.clocks import find_clock
from qkzoo.datamodules.readers.columns import labelled_rows, read_classes, read_features, read_names
from qkzoo.datamodules.readers.inputs import Inputs, read_inputs
from qkzoo.datamodules.readers.tables import read_table
from qkzoo.datamodules.samples import Samples

_NAMED = 8  # of all that is left out

_log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False)
class Table(KFoldDataModule):
    """Feature vectors from a CSV, TSV, ARFF, Parquet or xlsx file."""

    path: str
    """The file."""
    target: str | int
    """The column that holds the class."""
    features: list[str | int] | None = None
    """The columns to use. By default all but the target, the group and the ignored ones."""
    ignore: list[str | int] = field(default_factory=list)
    """Columns to leave out, such as ids and notes."""
    categorical: list[str | int] = field(default_factory=list)
    """Columns that are categories although they hold numbers, such as postcodes."""
    header: bool = True
    """Whether the file names its columns. If not, they are named 1, 2, ..."""
    sheet: str | None = None
    """A workbook's sheet. By default the one that has the target."""

    def load(self) -> Samples:
        target, categorical = str(self.target), list(map(str, self.categorical))
        own_group = [str(self.group)] if self.group is not None and self.groups is None else []
        others = [target, *own_group, *map(str, self.ignore)]
        table = read_table(
            Path(self.path),
            [target],
            header=self.header,
            sheet=self.sheet,
            encoding=self.encoding,
            as_text=[target, *own_group, *categorical],
        )
        table, unlabelled = labelled_rows(table, target)
        labels, class_names = read_classes(table, target)
        chosen = None if self.features is None else list(map(str, self.features))
        frame, unused = read_features(table, chosen, others, categorical)
        groups = read_names(table, own_group[0]) if own_group else None
        if left_out := unlabelled + unused:
            more = f", and {len(left_out) - _NAMED:,} more" * (len(left_out) > _NAMED)
            _log.info(f"Left out of {self.path}: {', '.join(left_out[:_NAMED])}{more}")
        if (
            table.encoding == "cp1252" and self.encoding is None
        ):  # It cannot be told from other code pages.
            _log.info(f"Reading {self.path} as cp1252; for another encoding, give --data.encoding")
        samples = table_samples(frame, labels, class_names, groups)
        clock = find_clock(table, used={*frame, table.require(target)})
        return replace(samples, file_columns=table.header, sorted_by=clock)

    def read_inputs(self, path: Path, model: Provenance) -> Inputs:
        return read_inputs(path, model, encoding=self.encoding, header=self.header)

    def use_features(self, model: Provenance) -> None:
        """Read the columns that a trained model takes, by name and in its order."""
        if (names := model.column_names) is not None:
            self.features, self.categorical = list(names), list(model.categorical_columns)
