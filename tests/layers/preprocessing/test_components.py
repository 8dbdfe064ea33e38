import math

import numpy as np
import pytest
import torch
from sklearn import decomposition
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from qkzoo.layers.preprocessing import components, fit_preprocessing
from qkzoo.layers.preprocessing.components import PCA, Components


def correlated(samples, features, seed=0):
    """Data off the origin, whose k-th axis has a deviation of 1 / k."""
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(features, features)))[0]
    spread = random.normal(size=(samples, features)) / np.arange(1, features + 1)
    return torch.tensor(spread @ axes + 3, dtype=torch.float32)


def fitted(layer, inputs, batch=37):
    fit_preprocessing(layer, lambda: inputs.split(batch))
    return layer


@pytest.mark.parametrize("shape", [(300, 20), (40, 150)], ids=["tall", "wide"])
def test_pca_is_scikit_learns_with_the_same_signs(shape):
    train, new = correlated(*shape), correlated(*shape, seed=1)
    ours, theirs = fitted(PCA(shape[1], 6), train), decomposition.PCA(6, svd_solver="full")
    theirs.fit(train.double().numpy())
    np.testing.assert_allclose(ours(new), theirs.transform(new.numpy()), atol=2e-5)
    np.testing.assert_allclose(ours.explained, theirs.explained_variance_ratio_, rtol=1e-4)


@pytest.mark.parametrize("limit", [{"_HELD": 200 * 100}, {"_EXACT": 50}], ids=str)
def test_a_sketch_of_large_data_finds_the_same_axes_even_in_class_order(monkeypatch, limit):
    monkeypatch.setattr(components, *next(iter(limit.items())))
    train = torch.cat([correlated(1000, 200), 0.8 * correlated(1000, 200, seed=1)])
    ours, theirs = fitted(PCA(200, 5), train, 256), decomposition.PCA(5, svd_solver="full")
    theirs.fit(train.double().numpy())
    assert (ours.axes.numpy() * theirs.components_).sum(1).min() > 0.999
    np.testing.assert_allclose(ours.explained, theirs.explained_variance_ratio_, rtol=0.05)


def test_a_tables_units_do_not_matter_and_new_values_are_clamped():
    train, new = correlated(200, 6), 3 + 4 * (correlated(50, 6, seed=1) - 3)
    units = torch.tensor([1e6, 1, 1e-4, 1, 30, 1])
    scaler = MinMaxScaler((0, math.pi), clip=True)
    theirs = make_pipeline(StandardScaler(), decomposition.PCA(3), scaler).fit(train.numpy())
    angles = fitted(Components((6,), 3), train * units)(new * units)
    np.testing.assert_allclose(angles, theirs.transform(new.numpy()), atol=1e-3)
    assert (angles.min(), angles.max()) == (0, pytest.approx(math.pi))


@pytest.mark.parametrize("samples", [1, 3, 100])
def test_components_without_variance_stay_in_the_middle_of_the_range(samples):
    images = (correlated(samples, 2) @ correlated(2, 16)).reshape(-1, 1, 4, 4) / 30
    layer = fitted(Components((1, 4, 4), 5, top=1), images)
    rank = min(samples - 1, 2)
    assert layer(correlated(9, 16).reshape(-1, 1, 4, 4))[:, rank:].eq(0.5).all()
    assert layer.pca.explained.sum() == pytest.approx(min(rank, 1))


def test_there_are_no_more_components_than_features():
    assert fitted(Components((3,), 8), correlated(20, 3))(correlated(5, 3)).shape == (5, 3)
    with pytest.raises(ValueError, match=r"components must be .* not 0"):
        Components((3,), 0)
