"""Paired tests: from two models' scores on the same folds to a verdict."""

import gc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from qkzoo.analysis.roc import Array

Verdict = Literal["better", "worse", "no evidence of a difference"]

ALPHA = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    """A mean difference, whose ratio to its standard error follows Student's t."""

    difference: float
    error: float
    freedom: float  # degrees of freedom

    @property
    def p_value(self) -> float:
        return float(2 * special.stdtr(self.freedom, -abs(self.difference) / self.error))

    def interval(self) -> tuple[float, float]:
        margin = self._critical(ALPHA) * self.error
        return self.difference - margin, self.difference + margin

    def detectable(self, alpha: float) -> float:
        """Return the true difference that a test at this level finds with probability POWER."""
        shift = special.nctdtrinc(self.freedom, 1 - POWER, self._critical(alpha))
        return float(shift * self.error)

    def _critical(self, alpha: float) -> float:
        return float(special.stdtrit(self.freedom, 1 - alpha / 2))


@dataclass(frozen=True)
class Finding:
    """One test's outcome, given the others of its family."""

    verdict: Verdict
    difference: float
    low: float  # the 95% interval of this difference alone
    high: float
    p_value: float
    p_holm: float
    detectable: float  # at the strictest of Holm's levels


def paired_t(differences: Array, resolution: float, overlap: float = 0.0) -> Estimate:
    """The paired t-test; with ``overlap``, Nadeau and Bengio's corrected one.

    Args:
        differences: One for each fold, of which there are two or more.
        resolution: The least that a score can be trusted to, such as one test sample's share.
            It stands in for the spread where all differences are the same.
        overlap: A fold's test samples over all its others, if the folds share training samples.
    """
    count = len(differences)
    spread = _or_resolution(float(np.std(differences, ddof=1)), resolution)
    return Estimate(float(np.mean(differences)), spread * math.sqrt(1 / count + overlap), count - 1)


def bootstrap_t(differences: Array, resampled: Array, resolution: float) -> Estimate:
    """A t-test whose standard error comes from a paired bootstrap over samples and folds.

    Args:
        differences: One for each fold.
        resampled: Their mean in each resample.
        resolution: As in ``paired_t``.
    """
    count, variance = len(differences), float(np.nanvar(resampled, ddof=1))
    of_folds = float(np.var(differences, ddof=1)) / count if count > 1 else 0.0
    variance += of_folds / count  # Resampling k folds finds only (k - 1) / k of their part.
    error = _or_resolution(math.sqrt(variance), resolution)
    # Satterthwaite's degrees of freedom: the folds' part rests on few values, the rest on many.
    uncertainty = (of_folds / error**2) ** 2 / max(count - 1, 1) + 1 / len(resampled)
    return Estimate(float(np.mean(differences)), error, 1 / uncertainty)


def judge(family: Sequence[Estimate], higher_is_better: bool = True) -> list[Finding]:
    """Give each a verdict. By Holm's method, any false one among them has a chance of ALPHA."""
    from statsmodels.stats.multitest import multipletests

    if not family:
        return []
    gc.freeze()  # statsmodels collects garbage, which takes 0.3 s once torch is imported.
    adjusted = multipletests([each.p_value for each in family], ALPHA, "holm")[1]
    gc.unfreeze()
    findings = []
    for estimate, p_holm in zip(family, adjusted.tolist(), strict=True):
        verdict: Verdict = "no evidence of a difference"
        if p_holm <= ALPHA:
            verdict = "better" if (estimate.difference > 0) == higher_is_better else "worse"
        low, high = estimate.interval()
        detectable = estimate.detectable(ALPHA / len(family))
        findings.append(
            Finding(verdict, estimate.difference, low, high, estimate.p_value, p_holm, detectable)
        )
    return findings


def _or_resolution(spread: float, resolution: float) -> float:
    """Equal differences are a coincidence or a ceiling, and never a certainty."""
    return spread if spread > 1e-12 else resolution
