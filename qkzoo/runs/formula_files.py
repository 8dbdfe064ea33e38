"""A formula's files in a run folder."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from qkzoo.analysis.formula.printed import PrintedFormula
from qkzoo.analysis.formula_summary import FormulaSummary
from qkzoo.analysis.results import Result
from qkzoo.files import read_json, write_csv, write_json, write_text

_WHOLE = "formula.json"


def write_formula(folder: Path, formula: PrintedFormula) -> None:
    _write_texts(folder, formula)
    write_json(folder / _WHOLE, asdict(formula))


def read_formula(folder: Path) -> PrintedFormula | None:
    content = read_json(folder / _WHOLE)
    return PrintedFormula(**content) if content else None


def join_formulas(folder: Path, fits: Sequence[Result]) -> None:
    """Give a cross-validation the formula that it shows, and its features' counts."""
    if summary := FormulaSummary.of(fits):
        _write_texts(folder, summary.shown)
        counts = summary.features
        write_csv(folder / "formula_features.csv", list(counts), counts.to_numpy().tolist())


def _write_texts(folder: Path, formula: PrintedFormula) -> None:
    write_text(folder / "formula.txt", f"{formula.text}\n")
    latex = [r"% Needs \usepackage{amsmath}", r"\[", formula.latex, r"\]", ""]
    write_text(folder / "formula.tex", "\n".join(latex))
