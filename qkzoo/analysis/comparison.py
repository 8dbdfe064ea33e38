"""Tests a study's models against their controls and each other, and says the outcome in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from itertools import combinations
from statistics import median
from typing import get_args

import numpy as np

from qkzoo.analysis.bootstrap import resample
from qkzoo.analysis.collapse import failed_to_train
from qkzoo.analysis.intervals import share_of_one
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.results import Result
from qkzoo.analysis.roc import Array
from qkzoo.analysis.statistics import ALPHA, Finding, Verdict, bootstrap_t, judge, paired_t
from qkzoo.analysis.study import WHOLE_INPUT, Model, Study
from qkzoo.errors import InputError

UNTRAINED = "failed to train"  # stands in the place of such a twin's verdict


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
    untrained: dict[str, Model] = field(default_factory=dict)  # twins without a verdict, by role

    @property
    def title(self) -> str:
        return f"{self.model.name} against its controls" if self.model else "Between the models"

    def numbers(self) -> list[tuple[str, str, str, str]]:
        """Return each difference, its interval, Holm's p and the detectable difference as text."""
        findings = [each.finding for each in self.comparisons]
        places = decimals(median([each.high - each.difference for each in findings] or [0]))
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
        wins = sum(each.finding.verdict == "better" for each in self.comparisons)
        if wins == len(self.model.controls):
            return "It is better than every one of its controls."
        rivals = [each for each in self.comparisons if each.other.kind != "Majority"]
        first = [each for each in rivals if each.role in WHOLE_INPUT]
        others = [each for each in rivals if each not in first]
        sentences = _sentences(first, "Against simple models on the whole input")
        sentences += _sentences(others, "Against its other controls" if first else "")
        if untrained := [f"“{role}”" for role in self.untrained]:
            sentences.append(f"No verdict against {_listed(untrained, 'or')}, which {UNTRAINED}.")
        if any(each.finding.verdict != "better" for each in self.comparisons if each not in rivals):
            sentences.append(
                "It is not shown to beat even the majority class, so it has learnt little, "
                "or the study is too small."
            )
        return " ".join(sentences)


def _sentences(comparisons: Sequence[Comparison], heading: str) -> list[str]:
    won, lost, tied = (
        [each for each in comparisons if each.finding.verdict == verdict]
        for verdict in get_args(Verdict)
    )
    kinds = [
        ("It is worse than", lost, "and"),
        ("It is better than", won, "and"),
        ("No evidence that it beats", tied, "or"),
        ("Its mean score trails", [each for each in tied if each.behind], "and"),
    ]
    sentences = [
        f"{opening} {_listed([f'“{each.role}”' for each in rows], word)}."
        for opening, rows, word in kinds
        if rows
    ]
    if heading and sentences:
        sentences[0] = f"{heading}: {sentences[0][0].lower()}{sentences[0][1:]}"
    return sentences


def design_of(fits: Sequence[Result]) -> Design:
    """Tell the design from the samples that were tested."""
    first = fits[0].predictions["test"].index
    if all(np.array_equal(first, fit.predictions["test"].index) for fit in fits[1:]):
        return Design.SHARED
    return Design.REPLICAS if fits[0].record.test_split == "disjoint" else Design.ROTATING


def compare(study: Study) -> list[Family]:
    """Test each model against its controls, then every pair of the models that were asked for."""
    if len(study.models) < 2:
        return []
    metric, fits, design = study.metric, study.fits, design_of(study.fits)
    tested = np.array([fit.test_metrics["samples"] for fit in fits])
    resolution = _resolution(metric, fits)
    defined = np.isfinite(study.models[0].scores(metric))  # The labels decide that, not the model.
    if defined.sum() < (1 if design is Design.SHARED else 2):
        raise InputError(
            f"{metric} is undefined where a test part has only one class; use --metric accuracy"
        )
    learnt = [fit.record.train_samples + fit.validated for fit in fits]
    overlap = tested.sum() / sum(learnt) if design is Design.ROTATING else 0.0

    @cache
    def resampled(model: Model) -> Array:
        logits = np.stack([fit.predictions["test"].logits for fit in model.fits])
        groups = fits[0].record.test_groups
        labels = fits[0].predictions["test"].labels
        decisions = [fit.decision for fit in model.fits]
        units = np.array(groups) if groups else None
        return resample(metric, labels, logits, units, decisions=decisions)

    def tested_together(pairs: Sequence[tuple[Model, Model, str | None]]) -> list[Comparison]:
        estimates = []
        for one, other, _ in pairs:
            differences = (one.scores(metric) - other.scores(metric))[defined]
            estimates.append(
                bootstrap_t(differences, resampled(one) - resampled(other), resolution)
                if design is Design.SHARED
                else paired_t(differences, resolution, overlap)
            )
        sign = 1 if METRICS[metric].higher_is_better else -1
        findings = zip(pairs, judge(estimates, sign > 0), strict=True)
        return [Comparison(*p, f, sign * f.difference < 0) for p, f in findings]

    families = []
    for model in study.subjects:
        controls = study.controls(model)
        twins = {role: each for role, each in controls.items() if not each.is_baseline}
        untrained = {role: twin for role, twin in twins.items() if failed_to_train(twin, model)}
        pairs = [(model, other, role) for role, other in controls.items() if role not in untrained]
        families.append(Family(model, tested_together(pairs), untrained))
    among = tested_together([(b, a, None) for a, b in combinations(study.subjects, 2)])
    return [each for each in (*families, Family(None, among)) if each.comparisons or each.untrained]


def _resolution(metric: str, fits: Sequence[Result]) -> float:
    """Return one test sample's share of a fold's score. Sensitivity rests on the positives."""
    members = np.mean([np.sum(fit.test_metrics["confusion_matrix"], axis=1) for fit in fits], 0)
    if METRICS[metric].of_positive:
        return share_of_one(METRICS[metric], members, members.sum(), fits[0].decision.positive)
    return float(1 / members.sum())


def decimals(uncertainty: float) -> int:
    """Return the places that show two digits of an uncertainty, from three to six."""
    if not uncertainty > 0:
        return 3
    return min(max(1 - math.floor(math.log10(uncertainty)), 3), 6)


def _listed(names: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
