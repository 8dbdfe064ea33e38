"""Chooses the threshold for the class of interest, from scores on validation samples."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.roc import Array, log_odds
from qkzoo.errors import InputError

_WANTED = re.compile(r"(sensitivity|specificity) *= *(0?\.\d+|1(?:\.0*)?)")
_SAME_SCORE = 1e-9  # log-odds that are closer than this differ only by rounding


@dataclass(frozen=True)
class OperatingPoint:
    """
    Args:
        rule: "youden", "sensitivity" or "specificity".
        wanted: The least sensitivity or specificity.
    """

    rule: str
    wanted: float = 0.0

    @classmethod
    def of_config(cls, config: Mapping[str, Any]) -> Self | None:
        if (text := config.get("operating_point")) is None:
            return None
        if (plain := text.strip().lower()) == "youden":
            return cls(plain)
        if (found := _WANTED.fullmatch(plain)) and float(found[2]):
            return cls(found[1], float(found[2]))
        raise InputError(
            "--operating_point must be youden, or a wanted share above 0 and up to 1, such as "
            f"sensitivity=0.9 or specificity=0.95, not {text!r}"
        )

    def __str__(self) -> str:
        if self.rule == "youden":
            return "Youden's index"
        return f"a {self.rule} of at least {self.wanted:g}"

    def require_samples(self, labels: Array, positive: int | None) -> None:
        """Refuse a validation part, given by its labels, on which nothing could be chosen."""
        if positive is None:
            raise InputError(
                "with more than two classes, --operating_point needs the class of interest; "
                "name it with --data.positive"
            )
        if not 0 < np.count_nonzero(labels == positive) < len(labels):
            raise InputError(
                "--operating_point needs validation samples both of the positive class and of "
                "another; raise --data.val_fraction, or add data"
            )

    def choose(self, labels: Array, logits: Array, positive: int | None) -> Decision:
        """Return the best threshold, which lies midway between two samples' log-odds.

        Without samples of both kinds, as in the few batches of a sanity check, there is none.
        """
        is_positive = labels == positive
        if positive is None or is_positive.all() or not is_positive.any():
            return Decision(positive)
        scores = log_odds(logits)[:, positive]
        ordered = np.sort(scores)
        between = ((ordered[:-1] + ordered[1:]) / 2)[np.diff(ordered) > _SAME_SCORE]
        cuts = np.concatenate([ordered[:1] - 1, between, ordered[-1:] + 1])
        positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
        found, rejected = (
            len(positives) - positives.searchsorted(cuts),
            negatives.searchsorted(cuts),
        )
        # In whole numbers, so that equally good cuts tie exactly.
        youden = found * len(negatives) + rejected * len(positives)
        if self.rule == "sensitivity":
            criteria = [found / len(positives) >= self.wanted, rejected, found]
        elif self.rule == "specificity":
            criteria = [rejected / len(negatives) >= self.wanted, found, rejected]
        else:  # Of equally good cuts, take the one nearest to even odds.
            criteria = [youden, -np.abs(cuts)]
        # The first criterion decides, and each later one breaks the ties that remain.
        return Decision(positive, float(cuts[np.lexsort(criteria[::-1])[-1]]))
