from itertools import combinations

import numpy as np
import pytest

from qkzoo.datamodules import Arrays, Samples
from qkzoo.datamodules.folds import Splitter
from qkzoo.datamodules.samples import consecutive_splits

LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [200, 70, 30]))
GROUPS = np.random.default_rng(1).integers(40, size=300) * 3 + LABELS
OWN = consecutive_splits({"train": 200, "val": 40, "test": 60})


def splitter(splits=None, groups=None, seed=0):
    samples = Samples(np.zeros((300, 1)), LABELS, list("abc"), splits or {}, groups)
    return Splitter(samples, seed, val_fraction=0.15, test_fraction=0.2)


@pytest.mark.parametrize("groups", [None, GROUPS, GROUPS // 3], ids=["rows", "groups", "mixed"])
@pytest.mark.parametrize("splits", [None, OWN], ids=["held-out", "own"])
@pytest.mark.parametrize("fold", [None, 0, 3, 7])
def test_no_row_or_group_is_in_two_parts(groups, splits, fold):
    if splits and groups is not None:
        groups = np.where(np.arange(300) % 2, groups, 1000 + np.arange(300))
    source = splitter(splits, groups)
    split = source.single() if fold is None else source.fold(fold, 4)
    units = np.arange(300) if groups is None else groups
    for one, other in combinations((split.train, split.val, split.test), 2):
        assert len(one) * len(other)
        assert not set(units[one]) & set(units[other])


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_without_a_test_split_each_sample_is_tested_once_a_repeat(groups):
    tests = [splitter(groups=groups).fold(k, 5).test for k in range(10)]
    for repeat in (tests[:5], tests[5:]):
        assert sorted(np.concatenate(repeat)) == list(range(300))
    assert set(tests[0]) != set(tests[5])


def test_with_a_test_split_validation_rotates_through_the_rest():
    folds = [splitter(OWN).fold(k, 4) for k in range(4)]
    assert all(np.array_equal(fold.test, OWN["test"]) for fold in folds)
    assert sorted(np.concatenate([fold.val for fold in folds])) == list(range(240))


def test_without_a_fold_the_own_splits_are_used():
    split = splitter(OWN).single()
    assert all(np.array_equal(getattr(split, name), rows) for name, rows in OWN.items())


def test_every_part_is_stratified():
    for split in (splitter().single(), splitter().fold(2, 5)):
        assert np.bincount(LABELS[split.test]).tolist() == [40, 14, 6]
        assert np.bincount(LABELS[split.val]).tolist() == [24, 8, 4]


def test_splits_depend_on_their_own_seed_alone():
    import lightning

    seen = []
    for run_seed, split_seed in ((1, 0), (2, 0), (1, 1)):
        lightning.seed_everything(run_seed)
        seen.append(splitter(seed=split_seed).fold(1, 5).val.tolist())
    assert seen[0] == seen[1] != seen[2]


def test_too_few_groups_for_the_folds_are_refused():
    with pytest.raises(ValueError, match="5 folds need 5 groups of each class, but 'a' has 2"):
        splitter(groups=LABELS * 2 + np.arange(300) % 2).fold(0, 5)


def test_thousands_of_groups_stay_whole_and_the_folds_even():
    random = np.random.default_rng(0)
    groups = (8000 * random.random(20_000) ** 2).astype(int)  # of very different sizes
    labels = (groups % 5 == 0).astype(int)
    source = Splitter(Samples(np.zeros((20_000, 1)), labels, ["a", "b"], {}, groups), 0, 0.15, 0.2)
    tests = [source.fold(k, 5).test for k in range(5)]
    assert sum(len(set(groups[test])) for test in tests) == len(set(groups))
    counts = np.array([np.bincount(labels[test]) for test in tests])
    np.testing.assert_allclose(counts / np.bincount(labels), 0.2, rtol=0.01)


@pytest.mark.parametrize("shape", [(4,), (6, 6, 3)])
@pytest.mark.parametrize("fold", [None, 1])
def test_copies_of_a_sample_never_part_between_splits(shape, fold):
    originals = np.random.default_rng(0).random((60, *shape))
    originals[:, len(originals[0]) // 2] = 0  # Images may agree in part.
    rows = np.arange(700) % 60
    np.savez("copies.npz", X=originals[rows], y=rows % 2)
    data = Arrays(path="copies.npz", fold=fold)
    assert sum(len(set(rows[part])) for part in vars(data.split).values()) == 60
    assert "and 60 groups" in data.summary()
    assert Arrays(path="copies.npz", group_copies=False).samples.groups is None


@pytest.mark.parametrize("shape", [(2,), (5,), (8,), (2, 3)])
def test_categories_that_recur_by_chance_are_no_copies(shape):
    bits = np.random.default_rng(0).integers(2, size=(300, *shape))
    np.savez("bits.npz", X=bits, y=np.arange(300) % 2)
    assert Arrays(path="bits.npz").samples.groups is None


@pytest.mark.parametrize("sizes", ["alike", "very different"])
def test_every_grouped_fold_has_the_rare_class(sizes):
    for seed in range(40):
        random = np.random.default_rng(seed)
        counts = random.integers(2, 9, 40) if sizes == "alike" else random.pareto(1.2, 40) * 3 + 1
        groups = np.repeat(np.arange(40), counts.astype(int))
        labels = (random.permutation(40) < 6)[groups] * 1
        samples = Samples(np.zeros((len(groups), 1)), labels, ["no", "yes"], groups=groups)
        tests = [Splitter(samples, seed, 0.15, 0.2).fold(k, 5).test for k in range(5)]
        assert all(0 < labels[test].mean() < 1 for test in tests)


def test_grouped_folds_are_the_same_with_every_scikit_learn():
    test = splitter(groups=GROUPS).fold(0, 5).test
    assert (len(test), test[:6].tolist()) == (60, [2, 7, 10, 12, 20, 21])
