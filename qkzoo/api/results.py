"""What ``cross_validate`` and ``compare`` return."""

import html
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qkzoo.analysis import tables
from qkzoo.analysis.comparison import compare
from qkzoo.analysis.formula_summary import FormulaSummary, formulas_of
from qkzoo.analysis.intervals import score_intervals
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.results import Result, prediction_columns
from qkzoo.analysis.study import Study
from qkzoo.errors import python_wording
from qkzoo.files import Named


class CrossValidationResult:
    """One model's scores and predictions, fold by fold."""

    def __init__(self, fits: Sequence[Result], classes: Mapping[str, Any]) -> None:
        self._fits = fits
        self._classes = classes

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each fold: its test metrics, and those of validation under ``val_``."""
        rows = [
            {"fold": fit.data["fold"]}
            | {
                prefix + name: fit.metrics[split][name]
                for split, prefix in (("test", ""), ("val", "val_"))
                if split in fit.metrics
                for name in (*METRICS, "samples")
            }
            | ({} if fit.decision.threshold is None else {"threshold": fit.decision.probability})
            for fit in self._fits
        ]
        return pd.DataFrame(rows)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each metric: its mean on test, and the ends of its 95% interval."""
        means = self.table[list(METRICS)].astype(float).mean()
        rows = {
            name: (means[name], *(interval or (np.nan, np.nan)))
            for name, interval in score_intervals(self._fits).items()
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["mean", "low", "high"])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The columns of ``predictions.csv``, and ``fold``. ``index`` is the sample's position."""

        def values(column: Any) -> Any:
            if not isinstance(column, Named):
                return column
            names = [self._classes.get(name, name) for name in column.names]
            return np.array(names)[column.positions]

        parts = []
        for fit in self._fits:
            columns = prediction_columns(fit.predictions, fit.class_names)
            split = np.array(columns["split"].names)[columns["split"].positions]
            given = {name: values(column) for name, column in columns.items()}
            parts.append(pd.DataFrame({"fold": fit.data["fold"], **given, "split": split}))
        return pd.concat(parts, ignore_index=True)

    @property
    def notes(self) -> list[str]:
        """Likely leaks in the data, each with the way out."""
        return list(self._fits[0].record.leaks)

    @property
    def formula(self) -> FormulaSummary | None:
        """The folds' formulas, their scores and their features; None for a model without any."""
        return FormulaSummary.of(self._fits)

    def __repr__(self) -> str:
        table = self.summary.to_string(float_format="{:.4f}".format)
        return "\n\n".join([table, *(f"{note}." for note in self.notes)])

    def _repr_html_(self) -> str:
        table = self.summary.to_html(float_format="{:.4f}".format)
        return "".join([table, *(f"<p>{html.escape(note)}.</p>" for note in self.notes)])


class StudyResult:
    """Several models' scores on the same folds, and the verdicts on their differences.

    Args:
        explained: Returns the study with the figures that explain each model, which take time.
    """

    def __init__(self, study: Study, explained: Callable[[], Study]) -> None:
        self._study = study
        self._explained = explained
        self._families = compare(study)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each model, as in ``table.csv``."""
        return tables.model_table(self._study)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """A row for each comparison, as in ``comparisons.csv``."""
        return tables.verdict_table(self._study, self._families)

    @property
    def formulas(self) -> dict[str, FormulaSummary]:
        """The formulas of each model that has some, by its name."""
        return formulas_of(self._study)

    @property
    def notes(self) -> list[str]:
        """Likely leaks in the data; and what the study lacks, such as a model that failed."""
        return self._study.remarks()

    @python_wording()
    def report(self, folder: str | os.PathLike[str]) -> Path:
        """Write ``report.html``, the tables and the figures into a folder. Return the page."""
        from qkzoo.analysis.report import write_report

        study = self._explained()
        return write_report(study, compare(study), Path(folder).expanduser())

    def __repr__(self) -> str:
        scores = tables.model_sheet(self._study, costs=False)
        table = pd.DataFrame(scores.rows, columns=scores.header).to_string(index=False)
        verdicts = [f"{family.title}\n{family.summary()}" for family in self._families]
        return "\n\n".join([*verdicts, table, *(f"{note}." for note in self.notes)])

    def _repr_html_(self) -> str:
        from qkzoo.analysis.report import render_for_notebook

        return render_for_notebook(self._study, self._families)
