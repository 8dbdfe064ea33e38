"""A study's tables: as numbers for programs, and as rounded text for people."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from qkzoo.analysis.comparison import UNTRAINED, Design, Family, decimals, design_of
from qkzoo.analysis.intervals import Interval
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.operating_point import OperatingPoint
from qkzoo.analysis.results import Result
from qkzoo.analysis.statistics import POWER, Finding
from qkzoo.analysis.study import Model, Study
from qkzoo.files import atomic, write_csv, write_text

ABSENT = "\N{EN DASH}"
FIGURES = ("difference", "95% interval", "Holm p", "detectable")  # of a comparison
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # Else \\ would take them as its own.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    ABSENT: "--",
}


@dataclass(frozen=True)
class TextTable:
    """A table of text. Its first ``labels`` columns are words, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    def without_empty_columns(self) -> "TextTable":
        kept = [k for k in range(len(self.header)) if any(row[k] != ABSENT for row in self.rows)]
        rows = [[row[k] for k in kept] for row in self.rows]
        return TextTable([self.header[k] for k in kept], rows, self.labels)

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return " & ".join(map(escape_latex, cells)) + r" \\"

        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        lines = [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        lines += [line(self.header), r"\midrule", *map(line, self.rows)]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def escape_latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
    return re.sub(r"(?:^|(?<=\{\[\})|(?<=, ))-(?=\d)", "$-$", escaped)


def ordered(study: Study) -> list[Model]:
    """Put each model before its twins, and the baselines that models share at the end."""
    twins = (
        each
        for model in study.subjects
        for each in (model, *study.controls(model).values())
        if each is model or (each.is_control and not each.is_baseline)
    )
    rest = sorted(study.models, key=lambda model: model.kind == "Majority")
    return list(dict.fromkeys([*twins, *rest]))


def model_record(model: Model) -> dict[str, Any]:
    """One row of ``table.csv``: each metric's mean, spread and 95% interval, and the costs."""
    record: dict[str, Any] = {"model": model.name, "control": model.is_control}
    record["folds"] = len(model.fits)
    for metric in METRICS:
        scores = pd.Series(model.scores(metric))
        record |= {metric: scores.mean(), f"{metric}_std": scores.std()}
        record |= interval_columns(metric, model.intervals[metric])
    times = [fit.history["seconds"].astype(float) for fit in model.fits]
    # The median leaves out the first epoch's compiling.
    per_epoch = pd.concat([fit.last_stage["seconds"] for fit in model.fits]).astype(float).median()
    record |= asdict(model.size)
    record["seconds_per_epoch"] = None if model.is_baseline else per_epoch
    record["seconds_per_fit"] = pd.Series([each.sum(min_count=1) for each in times]).median()
    decisions = pd.DataFrame([fit.test_metrics["decision"] for fit in model.fits])
    record["positive"] = decisions["positive"][0]
    record["threshold"] = decisions["threshold"].astype(float).median()
    return {key: None if pd.isna(value) else value for key, value in record.items()}


def interval_columns(metric: str, interval: Interval | None) -> dict[str, float]:
    low, high = interval or (math.nan, math.nan)
    return {f"{metric}_low": low, f"{metric}_high": high}


def comparison_records(study: Study, families: Sequence[Family]) -> list[dict[str, Any]]:
    """The rows of ``comparisons.csv``."""
    shared = {"metric": study.metric, "test": design_of(study.fits).value}
    no_finding = dict.fromkeys(field.name for field in fields(Finding)) | {"verdict": UNTRAINED}
    rows = []
    for family in families:
        rows += [(c.model, c.other, c.role, asdict(c.finding)) for c in family.comparisons]
        if model := family.model:
            rows += [(model, twin, role, no_finding) for role, twin in family.untrained.items()]
    return [
        {"model": model.name, "against": other.name, "role": role} | finding | shared
        for model, other, role, finding in rows
    ]


def model_table(study: Study) -> pd.DataFrame:
    """The content of ``table.csv``."""
    counts = dict.fromkeys(asdict(study.models[0].size), "Int64")
    return pd.DataFrame([model_record(model) for model in ordered(study)]).astype(counts)


def verdict_table(study: Study, families: Sequence[Family]) -> pd.DataFrame:
    """The content of ``comparisons.csv``."""
    columns = ["model", "against", "role", *(field.name for field in fields(Finding))]
    return pd.DataFrame(comparison_records(study, families), columns=[*columns, "metric", "test"])


def model_sheet(study: Study, costs: bool = True) -> TextTable:
    """The primary metric and accuracy, then each model's size and speed.

    At an operating point, sensitivity and specificity stand in the place of accuracy.
    """
    models = ordered(study)
    has_threshold = study.fits[0].decision.threshold is not None
    others = ["sensitivity", "specificity"] if has_threshold else ["accuracy"]
    columns = {"model": [model.name for model in models]}
    for metric in dict.fromkeys([study.metric, *others]):
        columns[METRICS[metric].label] = _scores_as_text(models, metric)
    if costs:
        records = [model_record(model) for model in models]
        has_frozen = any(each["trainable"] not in (None, each["parameters"]) for each in records)
        for key in ("parameters", *["trainable"] * has_frozen, "qubits", "gates"):
            columns[key] = [_number(record[key] or None, ",") for record in records]
        columns["s/epoch"] = [_seconds(record["seconds_per_epoch"]) for record in records]
    return TextTable(list(columns), list(zip(*columns.values(), strict=True)))


def metric_sheet(study: Study) -> TextTable:
    """Every metric: a row for each if there is one model, and otherwise a column."""
    models = ordered(study)
    cells = {metric.label: _scores_as_text(models, name) for name, metric in METRICS.items()}
    if len(models) == 1:
        return TextTable(["metric", "on test"], [[label, *row] for label, row in cells.items()])
    names = [model.name for model in models]
    return TextTable(["model", *cells], list(zip(names, *cells.values(), strict=True)))


def scores_caption(fits: Sequence[Result]) -> str:
    """Say what a score and its brackets are."""
    return f"mean of {len(fits)} folds [95% interval]" if len(fits) > 1 else "score [95% interval]"


def decision_caption(fits: Sequence[Result]) -> str:
    """Say which class is the positive one, and how it is predicted."""
    first = fits[0]
    if (positive := first.decision.positive) is None:
        return "With no positive class, sensitivity and the like are means over the classes."
    text = f"The positive class is “{first.class_names[positive]}”."
    if first.decision.threshold is None:
        return text
    rule = OperatingPoint.of_config(first.config) or "the last stage's operating point"
    start = (
        f"a probability of {first.decision.probability:.4g}" if len(fits) == 1 else "a threshold"
    )
    return f"{text} It is predicted from {start}, chosen on validation for {rule}."


def _scores_as_text(models: Sequence[Model], metric: str) -> list[str]:
    """Round each model's mean and interval to the places that the intervals can bear."""
    intervals = [model.intervals[metric] for model in models]
    margins = pd.Series([(each[1] - each[0]) / 2 for each in intervals if each], dtype=float)
    form = f".{min(decimals(margins.median()), 5)}f"
    return [
        _number(pd.Series(model.scores(metric)).mean(), form)
        + (f" [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else "")
        for model, interval in zip(models, intervals, strict=True)
    ]


def verdict_sheet(families: Sequence[Family]) -> TextTable:
    rows = []
    for family in families:
        for each, numbers in zip(family.comparisons, family.numbers(), strict=True):
            against = each.role or each.other.name
            rows.append([each.model.name, against, each.finding.verdict, *numbers])
        if model := family.model:
            blanks = [ABSENT] * len(FIGURES)
            rows += [[model.name, role, UNTRAINED, *blanks] for role in family.untrained]
    return TextTable(["model", "against", "verdict", *FIGURES], rows, labels=3)


def class_sheet(model: Model) -> TextTable:
    """Each class against the rest, as means over the folds that have the class."""
    rows = []
    for name in model.fits[0].class_names:
        folds = pd.DataFrame(
            [fit.test_metrics["per_class"][name] for fit in model.fits], dtype=float
        )
        means = folds[["precision", "recall", "f1", "auc"]].mean()
        rows.append([name, f"{folds['support'].mean():,.0f}", *(_number(v, ".3f") for v in means)])
    return TextTable(["class", "test samples", "precision", "recall", "F1", "AUC"], rows)


def method(study: Study) -> str:
    """Say how the verdicts were reached, and how to read them."""
    design, folds = design_of(study.fits), len(study.fits)
    test = f"{design.value}, {folds} {'replicas' if design is Design.REPLICAS else 'folds'}"
    if folds == 1:
        test = "paired bootstrap over test samples, blind to the luck of a single training run"
    return (
        f"Differences in test {METRICS[study.metric].label}: {test}. Holm's correction holds "
        f"within each table. A true gap of the detectable size is found about {POWER:.0%} of the "
        "time; a smaller one may well be missed."
    )


def write_tables(study: Study, families: Sequence[Family], folder: Path) -> None:
    """Write ``table`` and ``comparisons`` as CSV, Parquet and LaTeX."""
    tables = {"table": (model_table(study), model_sheet(study))}
    if families:
        tables["comparisons"] = verdict_table(study, families), verdict_sheet(families)
    for name, (table, text) in tables.items():
        rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
        write_csv(folder / f"{name}.csv", list(table), rows)
        with atomic(folder / f"{name}.parquet") as scratch:
            table.to_parquet(scratch, index=False)
        write_text(folder / f"{name}.tex", text.latex())


def _number(value: float | None, form: str) -> str:
    return ABSENT if value is None or math.isnan(value) else format(value, form)


def _seconds(value: float | None) -> str:
    return _number(value, ".3f" if value is None or value < 10 else ",.1f")
