"""Puts the verdicts, tables and figures of a study on one page."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from matplotlib.figure import Figure

from qkzoo.analysis import tables
from qkzoo.analysis.comparison import UNTRAINED, Design, Family, design_of
from qkzoo.analysis.figures import render
from qkzoo.analysis.final import final_note, validation_sheet
from qkzoo.analysis.formula_summary import formulas_of
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.report import curves, scores, tagging
from qkzoo.analysis.report.style import WIDTH, drawn, styled
from qkzoo.analysis.report_files import PAGE, check_replaceable, remove_report
from qkzoo.analysis.study import Study, slug, unique
from qkzoo.files import write_bytes, write_text


@dataclass(frozen=True)
class Picture:
    """A figure as the page shows it, and as its file in ``figures/``."""

    name: str
    title: str
    caption: str
    source: str = ""  # a data URL
    pdf: bytes = b""
    narrow: bool = False


@dataclass(frozen=True)
class Bar:
    """An interval's drawing, in percent of its cell. Zero is at 50."""

    low: float
    middle: float
    high: float


def write_report(study: Study, families: Sequence[Family], folder: Path) -> Path:
    """Write ``report.html``, the tables and ``figures/*.pdf``. Return the page's path."""
    check_replaceable(folder)
    page, pictures = _render_page(study, families)
    remove_report(folder)
    write_text(folder / PAGE, page)
    if not study.fits[0].is_final:  # The tables hold test scores.
        tables.write_tables(study, families, folder)
    for picture in pictures:
        if picture.pdf:
            write_bytes(folder / "figures" / f"{picture.name}.pdf", picture.pdf)
    return folder / PAGE


def _render_page(study: Study, families: Sequence[Family]) -> tuple[str, list[Picture]]:
    """Return the page, and the pictures on it."""
    with styled():
        pictures = list(_pictures(study, families))
    explained = _explanations(study)
    page = _template("page.html").render(
        study=study,
        title=_title(study),
        facts=_facts(study),
        formulas=formulas_of(study),
        pictures=pictures,
        explained=explained,
        **(_final_sections(study) if study.fits[0].is_final else _test_sections(study, families)),
    )
    return page, [*pictures, *(each for group in explained.values() for each in group)]


def _final_sections(study: Study) -> dict[str, object]:
    fit = study.fits[0]
    return {
        "final_note": final_note(fit),
        "validation": validation_sheet(fit),
        "decision": tables.decision_caption([fit]) if fit.validated else "",
    }


def _test_sections(study: Study, families: Sequence[Family]) -> dict[str, object]:
    return dict(  # noqa: C408  These are the template's variables.
        metric=METRICS[study.metric].label,
        families=[(family, _bars(family)) for family in families],
        figures=tables.FIGURES,
        untrained=UNTRAINED,
        method=tables.method(study),
        models=tables.ordered(study),
        table=tables.model_sheet(study),
        all_metrics=tables.metric_sheet(study),
        caption=_caption(study),
        classes={model.name: tables.class_sheet(model) for model in study.subjects},
    )


def render_for_notebook(study: Study, families: Sequence[Family]) -> str:
    """Return the verdicts, the table and the figures as plain HTML, in the notebook's own style."""
    with styled():
        pictures = list(_pictures(study, families))
    return _template("notebook.html").render(
        study=study,
        families=[(family, tables.verdict_sheet([family])) for family in families],
        method=tables.method(study),
        table=tables.model_sheet(study),
        caption=_caption(study),
        pictures=pictures,
    )


def _caption(study: Study) -> str:
    return f"Each cell: {tables.scores_caption(study.fits)}. {tables.decision_caption(study.fits)}"


def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)


def _pictures(study: Study, families: Sequence[Family]) -> Iterator[Picture]:
    learning = (
        "learning",
        "Learning curves",
        "The training loss includes any penalty; a dotted line starts a new stage."
        + " Lines are means over the folds, and bands their range." * (len(study.fits) > 1),
        curves.learning_curves(study),
    )
    on_test = [] if study.fits[0].is_final else _test_figures(study, families)
    importances = (
        "importances",
        "Feature importances",
        "A forest's importances and an unpruned KAN's attribution, on training data.",
        tagging.importances(study),
    )
    for name, title, caption, figure in (learning, *on_test, importances):
        if figure is not None:
            svg, pdf = render(figure, "svg", "pdf").values()
            narrow = figure.get_figwidth() < 0.55 * WIDTH
            yield Picture(name, title, caption, _url(svg), pdf, narrow)


def _test_figures(
    study: Study, families: Sequence[Family]
) -> list[tuple[str, str, str, Figure | None]]:
    """Return the name, title, caption and figure of each drawing of the test scores."""
    metric, several = METRICS[study.metric].label, len(study.fits) > 1
    averaged = " Lines are means over the folds." * several
    bars = " Bars show 95% intervals."
    names, positive = study.fits[0].class_names, study.fits[0].decision.positive
    roc = "Each class against the rest."
    if positive is not None:
        rest = names[1 - positive] if len(names) == 2 else "the rest"
        roc = f"For {names[positive]} against {rest}."
    elif len(study.models) > 1:
        roc = "Each class against the rest, averaged over the classes."
    return [
        ("roc", "ROC on test", roc + averaged, curves.roc_curves(study)),
        (
            "rejection",
            "Background rejection on test",
            "One over the share of the background that passes; dotted is chance." + averaged,
            tagging.rejection_curves(study),
        ),
        (
            "folds",
            "Spread over the folds",
            "A dot for each fold, at the same height in every row, and a bar at their mean.",
            scores.fold_spread(study),
        ),
        (
            "confusion",
            "Confusion on test",
            f"Counts{', summed over the folds' * several}. Colour follows each row's shares.",
            curves.confusion_matrices(study),
        ),
        (
            "calibration",
            "Calibration on test",
            "On the diagonal, a model's probabilities can be taken at their word.",
            curves.calibration(study),
        ),
        ("size", "Against model size", f"Test {metric}.{bars}", scores.against_size(study)),
        (
            "backbones",
            "Against the number of backbones",
            f"Test {metric} of HNN-QCn.{bars}",
            scores.against_backbones(study),
        ),
        (
            "differences",
            "Differences",
            "Each with its own 95% interval, coloured by the verdict after Holm's correction.",
            scores.differences(study, families),
        ),
    ]


def _explanations(study: Study) -> dict[str, list[Picture]]:
    """Return the stored exhibits of each model that has some."""
    explained: dict[str, list[Picture]] = {}
    owners: set[str] = set()
    for model in study.subjects:
        owners.add(owner := unique(slug(model.name), owners, "-"))
        for key, exhibit in (model.description.exhibits or {}).items():
            picture = Picture("", exhibit.title, exhibit.text)
            if exhibit.svg:
                name = f"{owner if len(study.models) > 1 else 'explain'}-{key}"
                picture = replace(picture, name=name, source=_url(exhibit.svg), pdf=exhibit.pdf)
            explained.setdefault(model.name, []).append(picture)
    return explained


def _url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _bars(family: Family) -> list[Bar]:
    """Draw a family's intervals on one scale. The majority class may lie beyond its end."""
    if not family.comparisons:
        return []
    shown = [each for each in family.comparisons if drawn([each.other])] or family.comparisons
    reach = 1.1 * max(max(-each.finding.low, each.finding.high) for each in shown)
    ends = [(f.low, f.difference, f.high) for f in (each.finding for each in family.comparisons)]
    return [Bar(*row) for row in (50 + 50 * (np.array(ends) / reach).clip(-1, 1)).round(1).tolist()]


def _title(study: Study) -> str:
    names = [model.name for model in study.subjects]
    if len(study.models) == 1:
        return f"{study.models[0].kind}: {names[0]}"
    return " \N{MIDDLE DOT} ".join(names) if len(names) <= 4 else f"{len(names)} models compared"


def _facts(study: Study) -> dict[str, str]:
    """Describe the data and its folds."""
    fit, count = study.fits[0], len(study.fits)
    kind = fit.config["data"]["class_path"].rpartition(".")[2]
    source = fit.data.get("path") or fit.data.get("name")
    data = {"Data": f"{kind}, {source}" if source else kind, "Classes": str(len(fit.class_names))}
    if fit.is_final:
        samples = f"{fit.record.train_samples:,} train, {fit.validated:,} validation, no test"
        return data | {"Samples": samples}
    folds = {
        Design.ROTATING: f"{count}, with a rotating test part",
        Design.REPLICAS: f"{count} disjoint replicas",
        Design.SHARED: f"{count}, with one shared test split" if count > 1 else "one split",
    }[design_of(study.fits)]
    sizes = {"train": fit.record.train_samples, "validation": fit.validated}
    sizes["test"] = fit.test_metrics["samples"]
    return data | {
        "Folds": folds,
        "Samples": ", ".join(f"{size:,} {part}" for part, size in sizes.items() if size),
        "Metric": f"test {METRICS[study.metric].label}",
    }
