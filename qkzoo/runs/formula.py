"""Prints a symbolic model's formula, and scores the printed text on the raw held-out rows."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from qkzoo.analysis.formula.printed import PrintedFormula
from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.results import Result
from qkzoo.analysis.scores import Scores
from qkzoo.datamodules import KFoldDataModule, Samples
from qkzoo.datamodules.batches import as_float
from qkzoo.datamodules.samples import Array
from qkzoo.errors import warn_on_failure
from qkzoo.layers.preprocessing.frames import rows_frame
from qkzoo.zoo import Classifier, KANClassifier

_DIGITS = (3, 4, 5, 6, 8, 11, 15)
_ROUNDING = 0.01  # the most that rounding may move a probability, in 99 of 100 training rows
_TRIAL_ROWS = 2_000
_MOST_TERMS = 5_000  # SymPy takes a few milliseconds for each.
_TERMS_OF_A_SPLINE = 35

_log = logging.getLogger(__name__)


def with_formula(result: Result, model: Classifier, data: KFoldDataModule) -> Result:
    """Give a result its model's formula, if that is a KAN that has been made symbolic."""
    if not (isinstance(model, KANClassifier) and model.splines):
        return result
    symbolic = sum(len(layer.symbolic_edges()) for layer in model.kan.layers)
    curves = sum(int(layer.mask.count_nonzero()) for layer in model.kan.layers)
    step = (result.config.get("step") or {}).get("class_path", "")
    if not (symbolic or step.endswith(".Symbolic")):  # That step may leave every curve as it is.
        return result
    if symbolic + curves * _TERMS_OF_A_SPLINE > _MOST_TERMS:
        _log.info(
            f"No formula is printed: {symbolic:,} symbolic edges and {curves:,} curves are too "
            "many to read. Prune further, or use --config table/formula"
        )
        return result
    with warn_on_failure("the model's formula could not be printed"):
        formula = _printed(model, data, symbolic + curves, result.decision.positive)
        return replace(result, formula=_scored(formula, result, data.samples))
    return result


def _scored(formula: PrintedFormula, result: Result, samples: Samples) -> PrintedFormula:
    scores = {}
    for part, held_out in result.predictions.items():
        logits = formula.logits(_raw_frame(samples, held_out.index))
        outputs = Scores(*map(torch.tensor, (logits, held_out.labels, held_out.index)))
        scores[part] = compute_metrics(outputs, formula.class_names, result.decision).as_dict()
    return replace(formula, scores=scores)


def _printed(
    model: KANClassifier, data: KFoldDataModule, terms: int, positive: int | None
) -> PrintedFormula:
    """Print with the fewest digits that leave the training rows' probabilities much as they are."""
    from qkzoo.analysis.formula.printing import FormulaWriter  # SymPy takes a while to import.

    classes = list(model.class_names)
    writer = FormulaWriter(model.formula_of_features(), model.table_encoder, classes, positive)
    rows = data.split.train
    trial = _raw_frame(data.samples, rows[:: len(rows) // _TRIAL_ROWS + 1])
    unrounded = PrintedFormula(writer.text(_DIGITS[-1]), "", classes, terms, writer.columns)
    wanted = unrounded.predict_proba(trial)
    for digits in _DIGITS:
        rounded = replace(unrounded, text=writer.text(digits))
        if np.quantile(np.abs(rounded.predict_proba(trial) - wanted).max(1), 0.99) <= _ROUNDING:
            break
    return replace(rounded, latex=writer.latex(digits))


def _raw_frame(samples: Samples, rows: Array) -> pd.DataFrame:
    """Return some samples as the user's table has them; an image is a row of its pixels."""
    raw = samples.inputs[rows].reshape(len(rows), -1)
    if samples.categories is None:
        raw = as_float(torch.from_numpy(raw)).numpy()
    names = samples.feature_names or [f"x_{k + 1}" for k in range(raw.shape[1])]
    return rows_frame(raw, samples.categories or [None] * len(names), names)
