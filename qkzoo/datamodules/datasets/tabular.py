"""A user's own table: a row for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.readers.columns import read_classes, read_features, read_names
from qkzoo.datamodules.readers.tables import read_table
from qkzoo.datamodules.samples import Samples


@dataclass(kw_only=True, eq=False)
class Table(KFoldDataModule):
    """Feature vectors from a CSV, TSV, Parquet or xlsx file."""

    path: str
    """The file."""
    target: str
    """The column that holds the class."""
    features: list[str] | None = None
    """The columns to use. By default all but the target, the group and the ignored ones."""
    ignore: list[str] = field(default_factory=list)
    """Columns to leave out, such as ids and notes."""
    sheet: str | None = None
    """A workbook's sheet. By default the one that has the target."""

    def load(self) -> Samples:
        table = read_table(Path(self.path), self.target, self.sheet, self.encoding)
        labels, class_names = read_classes(table, self.target)
        own_group = [self.group] if self.group is not None and self.groups is None else []
        inputs, names = read_features(table, self.features, [self.target, *own_group, *self.ignore])
        groups = read_names(table, own_group[0]) if own_group else None
        return Samples(inputs, labels, class_names, groups=groups, feature_names=names)

    def use_features(self, names: Sequence[str] | None) -> None:
        """Read the columns that a trained model takes, by name and in its order."""
        if names is not None:
            self.features = list(names)
