import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from qkzoo.datamodules import Arrays, Digits, MedMNIST
from qkzoo.datamodules.digests import sample_digests


def codes(random, rows, *levels):
    return np.stack([random.integers(count, size=rows) for count in levels], 1)


def oversampled(random, *levels):
    rows = np.r_[:500, random.integers(50, size=400)]
    return {"X": codes(random, 500, *levels)[rows], "y": (rows < 50) * 1}


def tripled(random, inputs):
    labels = random.integers(2, size=len(inputs))
    return {"X": np.tile(inputs, (3, 1)), "y": np.tile(labels, 3)}


def with_own_test_part(random):
    inputs, labels = random.normal(size=(300, 4)), random.integers(2, size=300)
    return {"x_train": inputs, "y_train": labels, "x_test": inputs[:150], "y_test": labels[:150]}


NOISE = {
    "oversampled": lambda r: oversampled(r, 50, 2, 2, 2, 4, 18),
    "oversampled in few cells": lambda r: oversampled(r, 50, 2, 2, 2),
    "two floats": lambda r: tripled(r, r.normal(size=(300, 2))),
    "one float": lambda r: tripled(r, r.normal(size=(300, 1))),
    "codes": lambda r: tripled(r, codes(r, 400, 50, 2, 2, 10)),
    "named groups": lambda r: (
        tripled(r, r.normal(size=(200, 6))) | {"groups": r.integers(150, size=600)}
    ),
    "own test part": with_own_test_part,
}


def memoriser_auc(content, **options):
    """Score the nearest neighbour, which gains all that there is to gain from a copy."""
    np.savez("data.npz", **content)
    aucs = []
    for fold in range(5):
        data = Arrays(path="data.npz", fold=fold, **options)
        inputs, labels, split = data.samples.inputs, data.samples.labels, data.split
        model = KNeighborsClassifier(1).fit(inputs[split.train], labels[split.train])
        aucs.append(roc_auc_score(labels[split.test], model.predict(inputs[split.test])))
    return np.mean(aucs)


@pytest.mark.parametrize("kind", NOISE)
def test_noise_with_copies_scores_as_noise(kind):
    contents = [NOISE[kind](np.random.default_rng(seed)) for seed in range(4)]
    assert np.mean([memoriser_auc(each) for each in contents]) == pytest.approx(0.5, abs=0.05)
    assert memoriser_auc(contents[0], group_copies=False) > 0.75


@pytest.mark.parametrize("kind", ["3 bits", "8 bits", "one-hot", "redundant"])
def test_rows_that_recur_by_nature_can_still_be_looked_up(kind):
    random = np.random.default_rng(0)
    levels = {"3 bits": [2] * 3, "8 bits": [2] * 8, "one-hot": [4] * 4, "redundant": [60, 2]}[kind]
    table = codes(random, 2000, *levels)
    inputs = {
        "one-hot": lambda: np.eye(4)[table].reshape(2000, -1),
        "redundant": lambda: np.c_[table[:, 0] // 10, table],
    }.get(kind, lambda: table)()
    assert memoriser_auc({"X": inputs, "y": table.sum(1) % 2}) > 0.97  # No neighbour tells parity.


def test_copies_of_a_users_test_samples_leave_training_and_are_counted():
    np.savez("data.npz", **with_own_test_part(np.random.default_rng(0)))
    data = Arrays(path="data.npz")
    assert len(data.split.test) == 150
    assert min(*data.split.train, *data.split.val) == 150
    assert "150 copies of held-out samples are left out of training" in data.summary()


def test_a_published_benchmark_keeps_its_splits(data_root, tmp_path):
    content = dict(np.load(data_root / "medmnist" / "dermamnist.npz"))
    content["test_images"][0] = content["train_images"][0]
    (tmp_path / "medmnist").mkdir()
    np.savez("medmnist/dermamnist.npz", **content)
    assert 0 in MedMNIST(root=str(tmp_path)).split.train
    assert 0 not in Arrays(path="medmnist/dermamnist.npz").split.train


def test_a_digest_does_not_depend_on_the_number_type():
    pixels = np.random.default_rng(0).integers(256, size=(5, 1, 4, 4), dtype=np.uint8)
    assert sample_digests(pixels).tolist() == sample_digests(pixels / 255).tolist()
    assert not np.isin(sample_digests(pixels), sample_digests(pixels / 255 * 0.9999)).any()
    assert len(set(sample_digests(np.array([[0.0, 1], [-0.0, 1]])))) == 1


def test_fingerprints_stay_what_stored_runs_hold():
    data = Digits(fold=1)
    assert (data.fingerprint(), data.fingerprint(inputs=False)) == (
        "5e5afb49c58bb0c8",
        "0c14f0151129d1e1",
    )
    record = data.record()
    assert (record.data_digest, record.data_fingerprint) == ("bf1e69567f43a231", "b9458e2f1ecfda7a")


def test_one_changed_cell_of_a_large_table_changes_its_fingerprint():
    inputs, prints = np.random.default_rng(0).normal(size=(5000, 2)), set()
    for inputs[7, 1] in (0, 1):
        np.savez("data.npz", X=inputs, y=np.arange(5000) % 2)
        prints.add(Arrays(path="data.npz").record().data_fingerprint)
    assert len(prints) == 2
