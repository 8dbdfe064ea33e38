"""How logits become a class: the class of interest, and the threshold of an operating point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from qkzoo.analysis.roc import Array, log_odds
from qkzoo.errors import InputError

ClassName = str | int | bool  # as YAML reads it, which takes `yes` for true
_SPELLINGS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}


@dataclass(frozen=True)
class Decision:
    """By default, the most probable class is predicted.

    Args:
        positive: The position of the class of interest. None where no class stands out.
        threshold: The log-odds of that class from which it is predicted. Below them, the most
            probable of the other classes is. Log-odds do not round to 1 as a probability does.
    """

    positive: int | None = None
    threshold: float | None = None

    @classmethod
    def named(
        cls, class_names: Sequence[str], positive: ClassName | None, threshold: float | None = None
    ) -> Self:
        """Find the class of interest by its name. Of two classes, it is the second by default."""
        if positive is None:
            return cls(1 if len(class_names) == 2 else None, threshold)
        if str(positive) in class_names:
            return cls(class_names.index(str(positive)), threshold)
        for position, name in enumerate(class_names):
            if isinstance(positive, bool) and name.lower() in _SPELLINGS[positive]:
                return cls(position, threshold)
        listed = ", ".join(map(repr, class_names[:20])) + ", ..." * (len(class_names) > 20)
        raise InputError(f"--data.positive must be one of the classes {listed}, not {positive!r}")

    @classmethod
    def of_metrics(cls, metrics: Mapping[str, Any]) -> Self:
        """Read it from a split's part of ``metrics.json``. Format 1 has only the default."""
        noted = metrics.get("decision", {})
        return cls.named(list(metrics["per_class"]), noted.get("positive"), noted.get("log_odds"))

    @property
    def probability(self) -> float | None:
        """The threshold, as a probability of the class of interest."""
        return None if self.threshold is None else float(expit(self.threshold))

    def entry(self, class_names: Sequence[str]) -> dict[str, Any]:
        """Return it as ``metrics.json`` holds it."""
        name = None if self.positive is None else class_names[self.positive]
        return {"positive": name, "threshold": self.probability, "log_odds": self.threshold}

    def predict(self, logits: Array) -> Array:
        """Return the position of each sample's class, from (samples, classes) logits."""
        if self.positive is None or self.threshold is None:
            return np.asarray(logits.argmax(1))
        is_positive = log_odds(logits)[:, self.positive] >= self.threshold
        others = np.where(np.arange(logits.shape[1]) == self.positive, -np.inf, logits)
        return np.where(is_positive, self.positive, others.argmax(1))
