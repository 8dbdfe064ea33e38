import numpy as np
import torch
from sklearn.preprocessing import RobustScaler

from qkzoo.layers.preprocessing import squash
from qkzoo.layers.preprocessing.squash import Squash, even_sample


def test_it_is_the_tanh_of_robust_scaling_and_can_be_undone():
    x = torch.from_numpy(np.random.default_rng(0).lognormal(0, 0.4, (101, 3))).float()
    layer = Squash((3,))
    layer.fit(x.split(16))
    np.testing.assert_allclose(layer(x), np.tanh(RobustScaler().fit_transform(x)), atol=1e-5)
    torch.testing.assert_close(layer.inverse(layer(x)), x, atol=1e-3, rtol=0)


def test_a_rare_flag_of_any_size_stays_visible_and_a_constant_is_zero():
    x = torch.tensor([[0, 7.0]] * 19 + [[1e-6, 7.0]])
    layer = Squash((2,))
    layer.fit([x])
    assert layer(x)[-1, 0] > 0.9
    assert not layer(x)[:-1].any()


def test_large_data_is_thinned_evenly(monkeypatch):
    monkeypatch.setattr(squash, "_HELD", 1000)
    rows = torch.arange(3500)[:, None]
    assert torch.equal(even_sample(rows.split(257)), rows[::4])
