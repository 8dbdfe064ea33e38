import numpy as np
import pytest
import sympy
import torch

from qkzoo.kan import FUNCTIONS, KAN, SymbolicEdge


def assert_reproduces(formula, x, y):
    function = sympy.lambdify(formula.symbols, formula.sympy(), "numpy")
    values = np.stack(np.broadcast_arrays(*function(*x.double().numpy().T), x[:, 0])[:-1], 1)
    np.testing.assert_allclose(values, y.detach(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_prints_as_it_computes_also_outside_its_domain(name):
    kan, x = KAN([1, 1]), torch.linspace(-3, 3, 14).unsqueeze(1)
    kan.layers[0].mask.zero_()
    kan.layers[0].set_symbolic_edges([SymbolicEdge(0, 0, name, (0.9, 0.1, -0.7, 0.3))])
    assert_reproduces(kan.formula(), x, kan(x))


def test_the_printed_text_reproduces_a_pruned_model_in_raw_units(curvy):
    kan, raw = curvy([4, [2, 1], 2]), 5 + 3 * torch.randn(100, 4)
    mean, std = raw.mean(0), raw.std(0)
    x = (raw - mean) / std
    kan.layers[0].mask[1] = 0
    kan.prune(x, fan_in=2)
    kan.fit_symbolic(x, ["x^2", "sin", "abs", "sqrt", "exp"])
    kan.nodes[0].shift.fill_(0.1)
    formula = kan.formula(["mass", "unused", "pt", "eta"], mean, std)
    assert_reproduces(formula, raw, kan(x))
    assert "unused" not in str(formula)

    known = dict(zip(formula.symbols, raw[0].tolist(), strict=True))
    for line in str(formula).splitlines():
        name, text = line.split(" = ")
        known[sympy.Symbol(name)] = sympy.sympify(text).subs(known)
    printed = [float(known[symbol]) for symbol in sympy.symbols("y_1 y_2")]
    assert printed == pytest.approx(kan(x)[0].tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("width", "options"),
    [([2, 1], {}), ([1, 1, 1], {"grid": 2}), ([1, 1], {"k": 0})]
    + [([2, 2, 1], {"basis": basis, "grid": 3}) for basis in ("chebyshev", "sine")],
)
def test_edges_that_are_not_symbolic_are_written_out(curvy, width, options):
    kan, x = curvy(width, **options).double(), torch.randn(60, width[0], dtype=torch.float64)
    kan.update_grid(x)
    assert_reproduces(kan.formula(), 4 * x, kan(4 * x))


def test_a_chebyshev_series_of_high_degree_keeps_its_digits(curvy):
    kan, x = curvy([1, 1], basis="chebyshev", grid=50).double(), torch.randn(60, 1).double()
    assert_reproduces(kan.formula(), x, kan(x))


def test_a_formula_too_long_to_write_or_with_no_scale_is_refused():
    with pytest.raises(ValueError, match=r"80,000 terms.*prune"):
        KAN([100, 100]).formula()
    with pytest.raises(ValueError, match="std is 0 for column 1"):
        KAN([2, 1]).formula(std=torch.tensor([1.0, 0.0]))


def test_names_stay_text():
    names = ["<b>", "a_b & 5%", "$x$", "h_1_1", "y_1", "sin"]
    kan, x = KAN([6, 1, 1]), torch.randn(30, 6)
    kan.fit_symbolic(x, ["x^2"])
    formula = kan.formula(names)
    assert {symbol.name for symbol in formula.sympy()[0].free_symbols} == set(names)
    assert_reproduces(formula, x, kan(x))
    for text in (r"\textless{}b\textgreater{}", r"a\_b \& 5\%", r"\$x\$", r"h\_1\_1", "sin"):
        assert rf"\text{{{text}}}" in formula.latex()
    assert formula.latex().count("&=") == 2


@pytest.mark.parametrize(("names", "message"), [(["a"], "2 columns"), (["a", "a"], "differ")])
def test_wrong_names_are_refused(names, message):
    with pytest.raises(ValueError, match=message):
        KAN([2, 1]).formula(names)
