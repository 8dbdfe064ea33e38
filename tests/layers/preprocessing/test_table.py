import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from qkzoo.datamodules import table_samples
from qkzoo.datamodules.encoding import encoded_inputs, fitted_encoder
from qkzoo.errors import InputError

NAN = np.nan


def fit(labels=None, train=None, groups=None, **columns):
    """Return the encoder of some columns, and all rows as a model is served them."""
    frame = pd.DataFrame(columns)
    labels = np.arange(len(frame)) % 2 if labels is None else labels
    train = np.arange(train or len(frame))
    samples = table_samples(frame, labels, list("abc"[: labels.max() + 1]), groups)
    encoder = fitted_encoder(samples, train)
    return encoder, pd.DataFrame(encoded_inputs(samples, encoder, train), columns=encoder.names)


def encode(encoder, **columns):
    return encoder.transform(encoder.raw_rows(pd.DataFrame(columns))).tolist()


def test_clean_numbers_keep_their_values():
    values = np.random.default_rng(0).normal(50, 10, 500)
    np.testing.assert_array_equal(fit(x=values)[1].x, values.astype(np.float32))


def test_gaps_are_filled_and_marked_from_the_training_rows_alone():
    encoder, served = fit(train=4, x=[1, 2, 3, NAN, 90, NAN], same=[7, 7, 7, 7, 8, 9])
    assert served.to_dict("list") == {"x": [1, 2, 3, 2, 3, 2], "x missing": [0, 0, 0, 1, 0, 1]}
    assert encode(encoder, same=[0], x=[-5]) == [[1, 0]]


def test_categories_get_a_feature_each_and_unseen_ones_count_as_rare():
    encoder, _ = fit(c=[*"aabbz", None], two=list("xxxxyy"), id=list("123456"))
    assert encoder.names == ["c missing", "c other", "c=a", "c=b", "two=y"]
    assert encoder.categories == [["a", "b"], ["x", "y"], []]
    rows = encode(encoder, c=["b", "new", None], two=["y", "new", "x"], id=list("777"))
    assert rows == [[0, 0, 0, 1, 1], [0, 1, 0, 0, 0], [1, 0, 0, 0, 0]]


def test_a_new_file_may_hold_only_categories_that_look_like_numbers():
    encoder, _ = fit(rooms=["1", "2", "many"] * 2)
    assert encode(encoder, rooms=[2.0, NAN]) == [[0, 1, 0], [0, 0, 0]]


def test_a_made_up_name_gives_way_to_a_column():
    assert fit(**{"x": [1, 2, NAN], "x missing": [1, 2, 3]})[0].names[1:] == [
        "x missing'",
        "x missing",
    ]


@pytest.mark.parametrize("classes", [2, 3])
def test_very_many_categories_keep_their_signal_and_leak_no_label(classes):
    random = np.random.default_rng(0)
    towns = random.integers(0, 200, 3000)
    labels, noise = towns % classes, random.integers(0, 1000, 3000)
    _, served = fit(labels, 2000, town=towns.astype(str), noise=noise.astype(str))
    assert served.shape[1] == {2: 2, 3: 6}[classes]
    assert roc_auc_score(labels[2000:] == 1, served["town: rate of b"][2000:]) > 0.99
    leaked = roc_auc_score(labels[:2000] == 1, served["noise: rate of b"][:2000])
    assert leaked == pytest.approx(0.5, abs=0.04)


def test_a_rate_holds_no_label_of_its_own_group():
    patients = np.arange(400) // 4
    _, served = fit(patients % 2, groups=patients, patient=patients.astype(str))
    np.testing.assert_allclose(served, 0.5)


def test_rates_from_other_data_are_served_as_they_are_stored():
    towns = np.arange(400) % 50
    encoder, _ = fit(towns % 2, town=towns.astype(str))
    other = table_samples(pd.DataFrame({"town": towns.astype(str)}), 1 - towns % 2, ["a", "b"])
    served = encoded_inputs(other, encoder, np.arange(400))
    assert served.tolist() == encode(encoder, town=towns.astype(str))


@pytest.mark.parametrize("usual", [np.linspace(-3, 3, 90), np.arange(90) % 10 == 0])
def test_wild_values_keep_their_order_and_flatten_nothing(usual):
    values = np.append(usual, [-999] * 7 + [-50, 1e3, 1e300])
    served = fit(x=values)[1].x.to_numpy()
    np.testing.assert_array_equal(served[:90], usual.astype(np.float32))
    assert served[90] < served[97] < served[:90].min() < served[:90].max() < served[98]
    assert np.ptp(served) <= 1.25 * np.ptp(served[:90])


@pytest.mark.parametrize(("offset", "step"), [(1.7e9, 1), (1, 1e-9), (0, 1e40), (0, 1e-50)])
def test_float32_loses_no_column(offset, step):
    encoder, served = fit(x=offset + step * np.arange(60))
    assert np.corrcoef(served.x, np.arange(60))[0, 1] > 0.9999
    assert encoder.needs_float64


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, 1]}, "no column tells"),
        ({"x": [1, np.inf]}, "sample 1 has an infinite 'x'"),
        ({"x": [1.5, "?"]}, "mixes measurements with text"),
        ({"x": pd.to_datetime(["2020-01-01"] * 2)}, "turn it into real numbers"),
    ],
)
def test_unusable_columns_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        fit(**columns)


def test_new_rows_must_have_the_columns_and_numbers_where_training_had():
    encoder, _ = fit(x=[1, 2])
    with pytest.raises(InputError, match=r"lacks the model's columns \['x'\]"):
        encode(encoder, y=[1])
    with pytest.raises(InputError, match="which holds 'high'"):
        encode(encoder, x=["1", "high"])
