"""The encoder that turns a table's own columns into the features that a model takes.

Three forms of a table's rows occur:

- A *frame* is a pandas DataFrame, with text and gaps.
- *Raw* rows are (N, columns) numbers. A gap is NaN, and a category is its position in a list of
  the column's categories, or -1 if it is not listed. ``Samples.inputs`` holds these.
- *Encoded* rows are (N, features) finite numbers, which batches hold and ``forward`` takes.

A number keeps its units over its usual range, so on a clean table the last two hardly differ. A
model's own scaling comes afterwards, when wild values can no longer flatten the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.layers.preprocessing.frames import Categories, frame_rows, renumbered

Kind = Literal["number", "gap", "category", "rate"]
_VALUES_AT_ONCE = 2**20


class Scale(NamedTuple):
    """What becomes of one column of numbers. All is in the column's own units.

    A gap becomes ``fill``, and a value is held between ``least`` and ``most``, the training range.
    From ``low`` to ``high``, the usual range, it stays as it is. Wild values beyond that keep their
    order, but are drawn in to less than ``room`` from it. The feature is then
    (value - offset) / unit; these two are 0 and 1 unless float32 could not hold the column.
    """

    fill: float
    least: float
    low: float
    high: float
    most: float
    room: float
    offset: float
    unit: float


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """Maps raw rows to encoded ones. ``fit_encoder`` makes it, and ``state`` is what is stored.

    Args:
        columns: The names of the table's columns, if they have any.
        categories: For each column, the categories that training showed; None for numbers.
        names: Each feature's, such as "age", "age missing", "sex=male" or "town: rate of yes".
        kinds: Each feature's: a "number"; 1 for a "gap" in a number; 1 for a "category"; or the
            "rate" of a class in the row's category, for a column of very many.
        sources: Each feature's column. A constant column has no feature.
        scales: (numbers, 8), a ``Scale`` for each feature that is a number.
        lookups: For each category or rate, its value for a gap, for an unknown category, and then
            for each of the column's ``categories``.
    """

    columns: list[str] | None
    categories: Categories
    names: list[str]
    kinds: list[Kind]
    sources: list[int]
    scales: Tensor
    lookups: list[Tensor]

    @classmethod
    def of(cls, state: dict[str, Any] | None) -> Self | None:
        """Return the encoder of a ``Provenance.encoder``, if there is one."""
        return None if state is None else cls(**state)

    def state(self) -> dict[str, Any]:
        """Return it as tensors and builtins."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def column_names(self) -> list[str]:
        return self.columns or [f"x_{k + 1}" for k in range(len(self.categories))]

    @property
    def feature_names(self) -> list[str] | None:
        """``names``, unless they would only number the features."""
        is_plain = self.columns is None and self.sources == list(range(len(self.categories)))
        return None if is_plain else self.names

    @property
    def needs_float64(self) -> bool:
        """Whether raw rows in float32 would lose what tells them apart."""
        return any((each.offset, each.unit) != (0, 1) for each in self.numbers.values())

    @cached_property
    def numbers(self) -> dict[int, Scale]:
        """The scale of each feature that is a number, by the feature's position."""
        scales = (Scale(*row) for row in self.scales.tolist())
        return dict(zip(self.positions("number"), scales, strict=True))

    def positions(self, *kinds: Kind) -> list[int]:
        return [k for k, kind in enumerate(self.kinds) if kind in kinds]

    def __call__(self, raw: Tensor) -> Tensor:
        """Encode (B, columns) floats, in their own precision and on their own device."""
        if raw.ndim != 2 or raw.shape[1] != len(self.categories):
            raise InputError(
                f"the model takes rows of {len(self.categories)} columns, "
                f"not samples of shape {tuple(raw.shape[1:])}"
            )
        numbers, gaps, categories, order = self._layout
        parts = [self._scaled(raw[:, numbers])] if numbers else []
        parts += [raw[:, gaps].isnan().to(raw.dtype)] if gaps else []
        parts += [self._looked_up(raw[:, categories])] if categories else []
        return torch.cat(parts, 1)[:, order] if len(parts) > 1 else parts[0]

    def transform(self, raw: NDArray[Any]) -> NDArray[np.float32]:
        """Encode an array of raw rows, into the float32 that models train on."""
        encoded = np.empty((len(raw), len(self.names)), np.float32)
        step = max(1, _VALUES_AT_ONCE // len(self.names))
        for start in range(0, len(raw), step):
            rows = torch.from_numpy(raw[start : start + step].astype(np.float64))
            encoded[start : start + step] = self(rows).numpy()
        return encoded

    def raw_rows(self, frame: Any) -> NDArray[Any]:
        """Return a DataFrame's raw rows. Its columns are found by name, if the encoder has any."""
        return self.recoded(*frame_rows(self.own_columns(frame)))

    def own_columns(self, frame: Any) -> Any:
        """Return the encoder's columns of a DataFrame, in its order."""
        if self.columns is None:
            return frame
        frame = frame.rename(columns=str)
        if lacking := [name for name in self.columns if name not in frame.columns]:
            raise InputError(f"the data lacks the model's columns {lacking}")
        return frame[self.columns]

    def recoded(self, raw: NDArray[Any], categories: Categories) -> NDArray[Any]:
        """Renumber raw rows, which count in other lists of ``categories``, by the encoder's."""
        if len(categories) != len(self.categories):
            raise InputError(
                f"the model takes {len(self.categories)} columns, but the data has "
                f"{len(categories)}; use data with the columns that it was trained on"
            )
        pairs = list(enumerate(zip(categories, self.categories, strict=True)))
        differing = [(k, theirs, ours) for k, (theirs, ours) in pairs if theirs != ours]
        raw = raw.astype(np.float64) if differing else raw
        for k, theirs, ours in differing:
            raw[:, k] = renumbered(raw[:, k], theirs, ours, self.column_names[k])
        return raw

    def by_column(self, ratings: Sequence[float]) -> list[float]:
        """Add up the features' ratings for each of the table's columns."""
        return list(np.bincount(self.sources, ratings, len(self.categories)).tolist())

    def in_units(self, encoded: Tensor) -> Tensor:
        """Return (B, features) with the numbers in their own units again, and NaN for wild ones."""
        values, numbers = encoded.double().clone(), self.positions("number")
        _, _, low, high, _, room, offset, unit = self.scales.T
        restored = offset + unit * values[:, numbers]
        is_usual = (restored - restored.clamp(low, high)).abs() < room / 100  # but for rounding
        values[:, numbers] = restored.where(is_usual, torch.nan)
        return values

    def random_rows(self, shares: Tensor) -> Tensor:
        """Spread (B, columns) shares from 0 to 1 over the usual ranges, and the categories."""
        counts = [len(each or ()) for each in self.categories]
        raw = (shares.double() * torch.tensor(counts)).floor()
        for k, scale in self.numbers.items():
            column = self.sources[k]
            raw[:, column] = scale.low + (scale.high - scale.low) * shares[:, column].double()
        return raw

    def symbol_values(self, raw: NDArray[Any]) -> NDArray[np.float64]:
        """Return the (N, features) values of a formula's symbols: numbers are only filled."""
        values = self(torch.from_numpy(raw.astype(np.float64))).numpy()
        for k, scale in self.numbers.items():
            values[:, k] = np.nan_to_num(raw[:, self.sources[k]], nan=scale.fill)
        return values

    @cached_property
    def _layout(self) -> tuple[list[int], list[int], list[int], list[int]]:
        """The columns that each of the three parts reads, and the order that joins the parts."""
        parts = self.positions("number"), self.positions("gap"), self.positions("category", "rate")
        numbers, gaps, categories = ([self.sources[k] for k in part] for part in parts)
        return numbers, gaps, categories, np.argsort(np.concatenate(parts)).tolist()

    def _scaled(self, values: Tensor) -> Tensor:
        fill, least, low, high, most, room, offset, unit = self.scales.T.to(values)
        values = torch.where(values.isnan(), fill, values).maximum(least).minimum(most)
        usual = values.maximum(low).minimum(high)
        beyond = values - usual
        scaled: Tensor = (usual - offset + room * (beyond / (room + beyond.abs()))) / unit
        return scaled

    def _looked_up(self, codes: Tensor) -> Tensor:
        sizes = torch.tensor([len(each) for each in self.lookups], device=codes.device)
        is_known = (codes >= 0) & (codes < (sizes - 2).to(codes.dtype))
        entries = torch.where(is_known, codes + 2, (~codes.isnan()).to(codes.dtype)).long()
        return torch.cat(self.lookups).to(codes)[entries + (sizes.cumsum(0) - sizes)]
