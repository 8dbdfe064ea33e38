"""A fit's formula, as plain values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from qkzoo.analysis.formula.notation import evaluate
from qkzoo.analysis.roc import Array

_LARGEST_LOGIT = 1e12  # The model caps its functions there too.


@dataclass(frozen=True)
class PrintedFormula:
    """A model in closed form, in the data's own units and with rounded numbers.

    Attributes:
        text: The formula. Its outputs are the log-odds of one of two classes, or else a score for
            each class, whose softmax is the probabilities.
        latex: The same, as an ``aligned`` environment.
        class_names: The order of the columns of ``predict_proba``.
        terms: The number of the KAN's edges that it consists of.
        columns: The data's columns that it reads.
        scores: By split, the metrics of ``text`` as it stands, evaluated on the raw rows.
    """

    text: str
    latex: str = field(repr=False)
    class_names: list[str]
    terms: int
    columns: list[str]
    scores: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)

    def logits(self, X: Any) -> Array:
        """Evaluate ``text`` on a DataFrame, or on an array whose columns are x_1, x_2, ..."""
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(np.reshape(X, (len(X), -1))).rename(columns=lambda k: f"x_{k + 1}")
        outputs = evaluate(self.text, X)
        logits = np.column_stack([outputs.get(name, np.zeros(len(X))) for name in self.class_names])
        return np.asarray(np.nan_to_num(logits).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))

    def predict_proba(self, X: Any) -> Array:
        """Return the (samples, classes) probabilities that ``text`` gives."""
        return np.asarray(softmax(self.logits(X), axis=1))

    def __str__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"
