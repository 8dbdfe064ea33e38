from dataclasses import replace

import pytest
import sympy
import torch

from qkzoo.kan import Penalty
from qkzoo.layers.preprocessing import fit_preprocessing
from qkzoo.zoo import KANClassifier


@pytest.mark.parametrize("shape", [(5,), (3, 4), (2, 3, 3)])
def test_any_input_is_standardised_and_flattened(shape):
    model, inputs = KANClassifier(shape, 4, hidden=[[2, 1]]), 50 + 9 * torch.randn(200, *shape)
    fit_preprocessing(model, lambda: [inputs])
    std, mean = torch.std_mean(model.features(inputs))
    assert (mean.item(), std.item()) == pytest.approx((0, 1), abs=1e-2)
    assert model(inputs).shape == (200, 4)
    with pytest.raises(ValueError, match="a sample must have shape"):
        model(inputs[..., :1])


def test_the_objective_adds_the_regulariser():
    model = KANClassifier((5,), 2, l1=0.1, entropy=0.2, coef=0.3, coef_diff=0.4)
    inputs, labels = torch.randn(20, 5), torch.arange(20) % 2
    _, penalty = model.kan.forward_with_penalty(inputs, Penalty(0.1, 0.2, 0.3, 0.4))
    loss = torch.nn.functional.cross_entropy(model(inputs), labels)
    torch.testing.assert_close(model.objective(inputs, labels), loss + penalty)


def test_the_formula_gives_the_log_odds_from_raw_named_features():
    model, inputs = KANClassifier((2,), 2, hidden=[2]), 50 + 9 * torch.randn(100, 2)
    model.provenance = replace(model.provenance, feature_names=["mass", "pt"])
    fit_preprocessing(model, lambda: [inputs])
    model.kan.fit_symbolic(model.features(inputs), ["x", "tanh"])
    (log_odds,) = model.formula().sympy()
    value = log_odds.subs(zip(sympy.symbols("mass pt"), inputs[0].tolist(), strict=True))
    assert float(value) == pytest.approx(model(inputs)[0].diff().item(), abs=1e-5)


def test_the_digits_recipe_learns(qkzoo):
    qkzoo("fit --config digits/kan --trainer.max_epochs 12 --out run")
    assert qkzoo.metrics("run")["val"]["accuracy"] > 0.93
