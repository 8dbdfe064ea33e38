"""What stands beside a formula: its score as printed, each stage's, and its features' survival."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from qkzoo.analysis.formula.notation import quoted_name
from qkzoo.analysis.formula.printed import PrintedFormula
from qkzoo.analysis.metric_list import DEFAULT_METRIC, METRICS
from qkzoo.analysis.results import Result, SplitMetrics
from qkzoo.analysis.study import Study
from qkzoo.analysis.tables import ABSENT, TextTable

_PRINTED = "as printed"
_SPLITS = {"val": "validation", "test": "test"}


@dataclass(frozen=True, eq=False)
class FormulaSummary:
    """The formulas of one model's fits. The first fold's is shown, so no score chooses it."""

    fits: Sequence[Result]
    metric: str = DEFAULT_METRIC

    @classmethod
    def of(cls, fits: Sequence[Result], metric: str = DEFAULT_METRIC) -> Self | None:
        """Return None unless some fit has a formula."""
        return cls(fits, metric) if any(fit.formula for fit in fits) else None

    @property
    def formulas(self) -> list[PrintedFormula]:
        """Each fold's formula."""
        return [fit.formula for fit in self.fits if fit.formula]

    @property
    def shown(self) -> PrintedFormula:
        return self.formulas[0]

    @property
    def stages(self) -> pd.DataFrame:
        """A row for each fold, stage and split, with its metrics. The last stage is the text."""
        rows = [
            {"fold": fit.data["fold"], "stage": stage, "split": split}
            | {name: metrics.get(name) for name in METRICS}
            for fit in self.fits
            for stage, splits in _stage_scores(fit).items()
            for split, metrics in splits.items()
        ]
        return pd.DataFrame(rows)

    @property
    def features(self) -> pd.DataFrame:
        """Each column that some formula reads, and in how many folds; the commonest first."""
        counts = Counter(column for each in self.formulas for column in each.columns)
        return pd.DataFrame(counts.most_common(), columns=["feature", "folds"])

    def caption(self) -> str:
        """Say which formula is shown, and how it scores as printed."""
        fit, formula = next(fit for fit in self.fits if fit.formula), self.shown
        whose = f" of fold {fit.data['fold']}" * (len(self.fits) > 1)
        text = f"The formula{whose} has {formula.terms:,} term{'s' * (formula.terms != 1)}."
        if split := next((each for each in ("test", "val") if each in formula.scores), None):
            scores = formula.scores[split]
            listed = (f"{METRICS[m].label} {_mean([scores.get(m)])}" for m in self._metrics())
            text += f" As printed, on {scores['samples']:,} {_SPLITS[split]} samples: "
            text += f"{', '.join(listed)}."
        if (threshold := fit.decision.probability) is not None:
            text += f" Its operating point is a probability of {threshold:.4g}."
        if len(formula.class_names) > 2:
            text += " The classes' probabilities are the softmax of their scores."
        if lacking := len(self.fits) - len(self.formulas):
            text += f" {lacking} of the {len(self.fits)} folds gave no formula."
        return text

    def sheets(self) -> dict[str, TextTable]:
        """Return the tables that go with the formula, by their titles."""
        if (folds := len(self.fits)) == 1:
            return {"Each stage": self._stage_sheet()} if self.shown.scores else {}
        return {
            f"Each stage: mean ± std of {folds} folds": self._stage_sheet(),
            "The features that the folds' formulas keep": self._feature_sheet(),
        }

    def _stage_sheet(self) -> TextTable:
        table = self.stages
        splits = [split for split in _SPLITS if split in table["split"].tolist()]
        columns = [(split, metric) for split in splits for metric in self._metrics()]
        rows = [
            [str(stage), *(_mean(part.loc[part["split"] == s, m].tolist()) for s, m in columns)]
            for stage, part in table.groupby("stage", sort=False)
        ]
        return TextTable(["stage", *(f"{s} {METRICS[m].label}" for s, m in columns)], rows)

    def _feature_sheet(self) -> TextTable:
        total = len(self.formulas)
        rows = [[quoted_name(name), f"{n} of {total}"] for name, n in self.features.to_numpy()]
        return TextTable(["feature", "folds"], rows)

    def _metrics(self) -> list[str]:
        return list(dict.fromkeys([self.metric, "auc_macro", "balanced_accuracy"]))

    def __repr__(self) -> str:
        return f"{self.caption()}\n{self.shown}"


def formulas_of(study: Study) -> dict[str, FormulaSummary]:
    """Return the summary of each model that was asked for and has formulas, by its name."""
    summaries = {m.name: FormulaSummary.of(m.fits, study.metric) for m in study.subjects}
    return {name: summary for name, summary in summaries.items() if summary}


def _stage_scores(fit: Result) -> dict[str, SplitMetrics]:
    scores = {}
    for name, stage in (fit.stages or {"trained": fit}).items():
        if stage.start:
            scores[f"{name}, before training"] = stage.start["scores"]
        scores[name] = stage.metrics
    return scores | ({_PRINTED: fit.formula.scores} if fit.formula else {})


def _mean(scores: Sequence[float | None]) -> str:
    """Write the mean of those that are defined, with their standard deviation if it is."""
    if not (defined := [each for each in scores if each is not None and not pd.isna(each)]):
        return ABSENT
    spread = f" ± {statistics.stdev(defined):.4f}" if len(defined) > 1 else ""
    return f"{statistics.fmean(defined):.4f}{spread}"
