import numpy as np
import pandas as pd
import pytest
import torch

from qkzoo.analysis.formula.notation import evaluate
from qkzoo.analysis.formula.printing import FormulaWriter
from qkzoo.kan import FUNCTIONS, KAN, SymbolicEdge
from qkzoo.layers.preprocessing.frames import frame_rows
from qkzoo.layers.preprocessing.table_fit import fit_encoder


def linear(width):
    kan = KAN([width, 1]).double()
    kan.layers[0].mask.zero_()
    edges = (SymbolicEdge(i, 0, "x", (1, 0, 1 + i / 8, 0.5)) for i in range(width))
    kan.layers[0].set_symbolic_edges(edges)
    return kan


def assert_prints_as_it_computes(kan, x):
    text = FormulaWriter(kan.formula(), None, ["no", "yes"], 1).text(15)
    frame = pd.DataFrame(x.numpy(), columns=kan.column_names())
    np.testing.assert_allclose(evaluate(text, frame)["yes"], kan(x)[:, 0].detach(), 1e-6, 1e-6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_prints_as_it_computes(name):
    kan = linear(1)
    kan.layers[0].set_symbolic_edges([SymbolicEdge(0, 0, name, (-0.9, 0.1, -0.7, 0.3))])
    assert_prints_as_it_computes(kan, torch.linspace(-3, 3, 14).double().unsqueeze(1))


def test_products_and_remaining_curves_print_as_they_compute():
    torch.manual_seed(0)
    kan, x = KAN([2, [1, 1], 1], grid=2).double(), torch.randn(50, 2).double()
    kan.fit_symbolic(x, ["x", "sin"], edges=[(0, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 2), (1, 0, 0)])
    assert_prints_as_it_computes(kan, x)


def test_every_kind_of_feature_is_written_in_the_tables_own_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "gappy": np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
            "offset": 1.7e9 + rng.normal(size=300),
            "tiny": 1e-20 * rng.normal(size=300),
            "few": [*rng.choice(["a", "b", None], 299), "rare"],
            "many": rng.choice([f"town {k}" for k in range(40)], 300),
            "constant": 1.0,
        }
    )
    classes = ["no", "yes"]
    encoder = fit_encoder(*frame_rows(frame), list(frame), rng.integers(2, size=300), classes)
    frame.loc[0, ["gappy", "offset", "few", "many"]] = [50, np.nan, "unseen", "unseen"]
    x = encoder(torch.tensor(encoder.raw_rows(frame)))
    kan = linear(x.shape[1])
    writer = FormulaWriter(kan.formula(encoder.names), encoder, classes, positive=0)
    printed = evaluate(writer.text(15), frame)["no"]
    np.testing.assert_allclose(printed, -kan(x)[:, 0].detach(), atol=1e-5)
    assert writer.columns == ["gappy", "offset", "tiny", "few", "many"]
    assert '(few == "a")' in writer.text(3)


def test_text_and_latex_show_the_same_numbers_and_keep_names_as_text():
    kan = linear(1)
    kan.layers[0].set_symbolic_edges([SymbolicEdge(0, 0, "x^2", (2, -6.0004, -1e-7, 1.23456))])
    writer = FormulaWriter(kan.formula([r"\input{x} 5%"]), None, ["no", "$a_b$"], 1)
    assert writer.text(3).splitlines() == [
        "log-odds of `$a_b$` = 1.23",
        r"    - 4e-07*(`\\input{x} 5%` - 3)**2",
    ]
    assert writer.latex(3).splitlines()[1:-1] == [
        r"\text{log-odds of }\text{\$a\_b\$} &= 1.23 \\",
        r"&\quad - 4 \cdot 10^{-7} \cdot "
        r"\left(\text{\textbackslash{}input\{x\} 5\%} - 3\right)^{2}",
    ]
