"""What tells the classes of jets apart: their mass, multiplicity and radial profile."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

_COLOURS = ("#0072b2", "#d55e00")
_BINS = 30


def plot_jet_shapes(jets: NDArray[Any], class_names: Sequence[str], radius: float) -> Figure:
    """Draw each class's distributions.

    Args:
        jets: Records with a label, a mass, a multiplicity, and a profile of rings.
        class_names: The background's name, then the signal's.
        radius: The outermost ring's dR.
    """
    figure = Figure((10, 3.2), layout="constrained")
    mass, multiplicity, profile = figure.subplots(1, 3)
    fewest, most = int(jets["multiplicity"].min()), int(jets["multiplicity"].max())
    width = (most - fewest) // _BINS + 1  # Each bin takes equally many whole numbers.
    histograms = [
        (mass, "mass", np.histogram_bin_edges(jets["mass"], _BINS)),
        (multiplicity, "multiplicity", np.arange(fewest, most + width + 1, width) - 0.5),
    ]
    rings = np.linspace(0, radius, jets["profile"].shape[1] + 1)
    for label, colour in enumerate(_COLOURS):
        own = jets[jets["label"] == label]
        for axes, field, edges in histograms:
            axes.stairs(np.histogram(own[field], edges)[0] / len(own), edges, color=colour, lw=1.5)
        profile.stairs(own["profile"].mean(0), rings, color=colour, lw=1.5)
    mass.set(xlabel="jet mass (GeV)", ylabel="share of the jets")
    multiplicity.set(xlabel="constituents", ylabel="share of the jets")
    profile.set(xlabel="ΔR from the jet's axis", ylabel="mean share of the jet's pT")
    for text in profile.legend(class_names, frameon=False).get_texts():
        text.set_parse_math(False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure
