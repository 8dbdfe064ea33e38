"""What the report's figures have in common: their look, their panels and their files."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from qkzoo.analysis.figures import plain
from qkzoo.analysis.study import Model, Study

INK, MUTED, FAINT = "#1c2330", "#667085", "#e4e7ec"
# Okabe and Ito's colours, which the colour-blind can tell apart, and four more.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#7a5195", "#8c6d31", "#999933", "#475467"),
)
VERDICTS = {"better": "#067647", "worse": "#b42318", "no evidence of a difference": MUTED}
WIDTH = 10.0  # inches, of a figure that fills the page
_STYLE = {
    "text.parse_math": False,  # Names stay text.
    "text.usetex": False,
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), MUTED),
}


@dataclass(frozen=True)
class DrawnModel:
    """A model as it is drawn."""

    label: str
    model: Model
    colour: str
    bold: bool = True

    @property
    def line(self) -> dict[str, Any]:
        return {
            "color": self.colour,
            "linewidth": 1.9 if self.bold else 1.1,
            "linestyle": "--" if self.model.is_baseline and not self.bold else "-",
            "zorder": 3 if self.bold else 2,
        }


def styled() -> AbstractContextManager[None]:
    """Figures are made and rendered within this, since matplotlib makes its ticks late."""
    return matplotlib.rc_context(_STYLE)  # type: ignore[arg-type]


def drawn(models: Sequence[Model]) -> list[Model]:
    """Leave out the majority class, beside which all other models would look the same."""
    return [m for m in models if not (m.is_control and m.kind == "Majority")]


def colours(study: Study) -> dict[Model, str]:
    """Give each model a colour, which its twins share. Baselines that are controls are grey."""
    own = dict(zip(study.subjects, cycle(PALETTE)))
    twins = {t: own[m] for m in own for t in study.controls(m).values() if not t.is_baseline}
    return dict.fromkeys(study.models, MUTED) | twins | own


def panels(study: Study) -> dict[str, list[DrawnModel]]:
    """Give each model a panel with its controls; or, without controls, all models one panel."""
    if not any(study.controls(model) for model in study.subjects):
        return {"": [DrawnModel(model.name, model, c) for model, c in colours(study).items()]}
    roles: dict[str, str] = {}
    result = {}
    for model in study.subjects:
        result[model.name] = [DrawnModel("the model", model, INK)]
        for role, control in study.controls(model).items():
            if drawn([control]):
                colour = roles.setdefault(role, PALETTE[len(roles) % len(PALETTE)])
                result[model.name].append(DrawnModel(role, control, colour, bold=False))
    return result


def across(count: int) -> int:
    """Return the panels in a row: up to four, with the rows evenly filled."""
    return math.ceil(count / math.ceil(count / 4))


def grid(
    count: int, height: float, each: int = 1, widest: float = 4.6, **shared: Any
) -> tuple[Figure, list[list[Axes]]]:
    """Lay out ``count`` panels, of ``each`` plots above one another; a lone panel's go across."""
    columns = each if count == 1 else across(count)
    rows = 1 if count == 1 else each * math.ceil(count / columns)
    size = min(WIDTH, widest * columns), height * rows + 0.4
    figure = Figure(figsize=size, layout="constrained")
    cells = figure.subplots(rows, columns, squeeze=False, **shared)
    stacks = cells.reshape(-1, each, columns).swapaxes(1, 2) if count > 1 else cells
    result: list[list[Axes]] = stacks.reshape(-1, each).tolist()
    for stack in result[count:]:
        for axes in stack:
            axes.remove()
    return figure, result[:count]


def legend(figure: Figure, lines: dict[str, dict[str, Any]]) -> None:
    """Name the lines below the plots, in as many columns as fit."""
    if len(lines) < 2:
        return
    names = [plain(name) for name in lines]
    columns = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, names)))))
    rows = math.ceil(len(names) / columns)
    figure.set_figheight(figure.get_figheight() + 0.19 * (rows - 1))
    handles = [Line2D([], [], **line) for line in lines.values()]
    figure.legend(handles, names, loc="outside lower center", ncols=math.ceil(len(names) / rows))
