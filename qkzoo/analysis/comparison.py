"""Tests a study's models against their controls and each other, and says the outcome in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from itertools import combinations
from statistics import median
from typing import get_args

import numpy as np

from qkzoo.analysis.bootstrap import resample
from qkzoo.analysis.roc import Array
from qkzoo.analysis.runs import Fit, Model
from qkzoo.analysis.statistics import ALPHA, Finding, Verdict, bootstrap_t, judge, paired_t
from qkzoo.analysis.study import Study


class Design(Enum):
    """How the folds' test samples relate, and the test that suits them."""

    ROTATING = "Nadeau-Bengio corrected paired t-test"
    REPLICAS = "paired t-test"
    SHARED = "paired bootstrap over test samples and folds"


@dataclass(frozen=True)
class Comparison:
    """A model against another. The difference is the model's score less the other's."""

    model: Model
    other: Model
    role: str | None  # what the other is to the model, if it is its control
    finding: Finding
    behind: bool  # whether the model's mean is the worse one, by chance or not

    @property
    def claim(self) -> str:
        """The verdict, to stand between the two names."""
        verdict = self.finding.verdict
        return f"{verdict} than" if verdict in ("better", "worse") else f"{verdict} from"

    @property
    def lost_to_holm(self) -> bool:
        """Whether this test would have found a difference, had it been the only one."""
        return self.finding.p_value <= ALPHA < self.finding.p_holm


@dataclass(frozen=True)
class Family:
    """Comparisons that share one correction: a model's controls, or the models among themselves."""

    model: Model | None
    comparisons: Sequence[Comparison]

    @property
    def title(self) -> str:
        return f"{self.model.name} against its controls" if self.model else "Between the models"

    def numbers(self) -> list[tuple[str, str, str, str]]:
        """Return each difference, its interval, Holm's p and the detectable difference as text."""
        findings = [each.finding for each in self.comparisons]
        places = decimals(median(finding.high - finding.difference for finding in findings))
        return [
            (
                f"{finding.difference:+.{places}f}",
                f"[{finding.low:+.{places}f}, {finding.high:+.{places}f}]",
                "<0.001" if finding.p_holm < 0.001 else f"{finding.p_holm:.3f}",
                f"{finding.detectable:.{places}f}",
            )
            for finding in findings
        ]

    def summary(self) -> str:
        """Answer the family's question in a sentence or two."""
        if self.model is None:
            if len(self.comparisons) == 1:
                (only,) = self.comparisons
                verb = "is" if only.finding.verdict in ("better", "worse") else "shows"
                return f"{only.model.name} {verb} {only.claim} {only.other.name}."
            found = sum(each.finding.verdict in ("better", "worse") for each in self.comparisons)
            return f"Of the {len(self.comparisons)} pairs, {found or 'none'} showed a difference."
        if all(each.finding.verdict == "better" for each in self.comparisons):
            return "It is better than every one of its controls."
        rivals = [each for each in self.comparisons if each.other.kind != "Majority"]
        won, lost, tied = (
            [f"“{each.role}”" for each in rivals if each.finding.verdict == verdict]
            for verdict in get_args(Verdict)
        )
        sentences = [f"It is better than {_listed(won, 'and')}."] if won else []
        sentences += [f"It is worse than {_listed(lost, 'and')}."] if lost else []
        sentences += [f"No evidence that it beats {_listed(tied, 'or')}."] if tied else []
        undecided = [
            each for each in self.comparisons if each.finding.verdict not in ("better", "worse")
        ]
        if ahead := [f"“{each.role}”" for each in undecided if each.behind and each in rivals]:
            sentences.append(f"Its mean score trails {_listed(ahead, 'and')}.")
        if any(each.finding.verdict != "better" for each in self.comparisons if each not in rivals):
            sentences.append(
                "It is not shown to beat even the majority class, so it has learnt little, "
                "or the study is too small."
            )
        return " ".join(sentences)


def design_of(fits: Sequence[Fit]) -> Design:
    """Tell the design from the samples that were tested."""
    first = fits[0].predictions.index
    if all(np.array_equal(first, fit.predictions.index) for fit in fits[1:]):
        return Design.SHARED
    return Design.REPLICAS if fits[0].record.get("test_split") == "disjoint" else Design.ROTATING


def compare(study: Study) -> list[Family]:
    """Test each model against its controls, then every pair of the models that were asked for."""
    if len(study.models) < 2:
        return []
    metric, fits, design = study.metric, study.fits, design_of(study.fits)
    tested = np.array([fit.metrics["samples"] for fit in fits])
    resolution = 1 / tested.mean()
    defined = np.isfinite(study.models[0].scores(metric))  # The labels decide that, not the model.
    if defined.sum() < (1 if design is Design.SHARED else 2):
        raise ValueError(
            f"{metric} is undefined where a test part has only one class; use --metric accuracy"
        )
    learnt = [fit.record["train_samples"] + fit.validated for fit in fits]
    overlap = tested.sum() / sum(learnt) if design is Design.ROTATING else 0.0

    @cache
    def resampled(model: Model) -> Array:
        probabilities = np.stack([fit.predictions.probabilities for fit in model.fits])
        groups = fits[0].record.get("test_groups")
        labels = fits[0].predictions.labels
        return resample(metric, labels, probabilities, groups and np.array(groups))

    def family(model: Model | None, pairs: Sequence[tuple[Model, Model, str | None]]) -> Family:
        estimates = []
        for one, other, _ in pairs:
            differences = (one.scores(metric) - other.scores(metric))[defined]
            estimates.append(
                bootstrap_t(differences, resampled(one) - resampled(other), resolution)
                if design is Design.SHARED
                else paired_t(differences, resolution, overlap)
            )
        sign = -1 if metric == "loss" else 1
        findings = zip(pairs, judge(estimates, sign > 0), strict=True)
        return Family(model, [Comparison(*p, f, sign * f.difference < 0) for p, f in findings])

    families = [
        family(model, [(model, other, role) for role, other in study.controls(model).items()])
        for model in study.subjects
    ]
    families.append(family(None, [(b, a, None) for a, b in combinations(study.subjects, 2)]))
    return [each for each in families if each.comparisons]


def decimals(uncertainty: float) -> int:
    """Return the places that show two digits of an uncertainty, from three to six."""
    if not uncertainty > 0:
        return 3
    return min(max(1 - math.floor(math.log10(uncertainty)), 3), 6)


def _listed(names: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
