import io

import pytest
import torch

from qkzoo.analysis.kan_plots import plot_edges, plot_network
from qkzoo.kan import KAN

NAMES = ["<b>", "gone", "a_b & 5%", r"$\oops$"]


@pytest.fixture
def model():
    torch.manual_seed(0)
    kan, x = KAN([4, [1, 1], 2]), torch.randn(50, 4)
    kan.layers[0].mask[1] = 0
    kan.prune(x, 0, 0, 0)
    kan.fit_symbolic(x, ["sin"], edges=[(0, 0, 0)])
    return kan, x


def test_the_first_panel_is_the_strongest_edges_function(model):
    kan, x = model
    figure = plot_edges(kan, x, NAMES, layer=0, limit=4)
    i, o = divmod(int(kan.attribute(x).edges[0].argmax()), 3)
    points, curve = (torch.tensor(data).float() for data in figure.axes[0].lines[0].get_data())
    expected = kan.layers[0].edge_outputs(points[:, None].expand(-1, 3))[:, i, o]
    torch.testing.assert_close(curve, expected)
    assert figure.axes[0].get_title().startswith(NAMES[kan.columns[i]])
    assert figure.get_suptitle().startswith("4 of 9 edges")


def test_the_networks_edges_are_weighted_by_attribution(model):
    kan, x = model
    (axes,) = plot_network(kan, x, NAMES, ["cat", "dog"]).axes
    for lines, scores in zip(axes.collections, kan.attribute(x).edges, strict=True):
        widths = torch.tensor(list(lines.get_linewidths()))
        assert torch.equal(widths.argsort(), scores.flatten().argsort())
    labels = {text.get_text() for text in axes.texts}
    assert labels == {*NAMES, "h_1_1", "h_1_2", "cat", "dog"} - {"gone"}


@pytest.mark.parametrize("plot", [plot_edges, plot_network])
def test_names_stay_text_and_constant_inputs_draw(model, plot):
    kan, x = model
    x[:, 0] = 1
    picture = io.StringIO()
    plot(kan, x, NAMES).savefig(picture, format="svg")  # As mathtext, \oops would raise.
    assert "<b>" not in picture.getvalue()
    assert r"$\oops$" in picture.getvalue()
    with pytest.raises(ValueError, match="4 columns"):
        plot(kan, x, NAMES[:3])


def test_a_wide_network_shows_its_strongest_nodes():
    (axes,) = plot_network(KAN([500, 3, 1]), torch.randn(20, 500), limit=5).axes
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["5 of 500", "3 of 3", "1 of 1"]
