import numpy as np
import pytest
import torch
from sklearn import metrics as reference

from qkzoo.analysis.metrics import background_rejection, compute_metrics
from qkzoo.analysis.scores import Scores


def scores_of(logits, labels):
    return Scores(torch.as_tensor(logits), torch.as_tensor(labels), torch.arange(len(labels)))


@pytest.mark.parametrize(("classes", "present"), [(2, 2), (7, 7), (5, 4)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_metrics_equal_scikit_learns(classes, present, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(present, size=2000)
    truth = np.eye(classes)[labels]
    logits = (random.normal(size=truth.shape) + truth).astype(np.float32)
    logits[::7] = logits[0]  # ties
    scores = scores_of(logits, labels)
    p, predicted, seen = scores.probabilities().numpy(), logits.argmax(1), range(present)
    names = list("abcdefg"[:classes])

    ours = compute_metrics(scores, names)

    precision, recall, f1, support = reference.precision_recall_fscore_support(
        labels, predicted, labels=seen
    )
    assert ours.scalars == pytest.approx(
        {
            "accuracy": reference.accuracy_score(labels, predicted),
            "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
            "auc_macro": reference.roc_auc_score(truth[:, seen], p[:, seen]),
            "auc_micro": reference.roc_auc_score(truth.ravel(), p.ravel()),
            "precision_macro": precision.mean(),
            "f1_macro": f1.mean(),
            "loss": reference.log_loss(labels, p, labels=range(classes)),
        },
        abs=1e-6,
    )
    table = [(c.precision, c.recall, c.f1, c.support) for c in ours.per_class.values()]
    np.testing.assert_allclose(table[:present], np.c_[precision, recall, f1, support], atol=1e-6)
    assert table[present:] == [(None, None, None, 0)] * (classes - present)
    assert ours.missing_classes == names[present:]
    assert ours.confusion_matrix == reference.confusion_matrix(labels, predicted).tolist()


@pytest.mark.parametrize("offset", [0.0, 20.0, 100.0, 1e4])
def test_huge_or_tiny_logits_keep_their_order(offset):
    margin = offset + torch.linspace(0, 1, 40)
    labels = (torch.arange(40) >= 20).long()
    labels[[3, 30]] = 1 - labels[[3, 30]]
    ours = compute_metrics(scores_of(torch.stack([0 * margin, margin], 1), labels), "ab")
    assert ours.scalars["auc_macro"] == pytest.approx(
        reference.roc_auc_score(labels, margin), abs=1e-6
    )


def test_auc_is_undefined_with_one_class():
    ours = compute_metrics(scores_of([[1.0, 0.0], [0.0, 1.0]], [0, 0]), "ab")
    assert (ours.scalars["auc_macro"], ours.scalars["accuracy"], ours.missing_classes) == (
        None,
        0.5,
        ["b"],
    )


def test_padded_shards_count_each_sample_once():
    shards = [torch.tensor(rows) for rows in ([0, 2, 4], [1, 3, 0])]
    joined = Scores.join([Scores(rows[:, None] * 10.0, rows % 2, rows) for rows in shards])
    assert joined.index.tolist() == [0, 1, 2, 3, 4]
    assert joined.logits.flatten().tolist() == [0, 10, 20, 30, 40]


def test_background_rejection_is_one_over_the_share_that_passes():
    signal = np.array([1, 1, 1, 0, 1, 1, 0, 0, 1, 1, 1, 1, 0, 1], bool)
    rejection = background_rejection(100 - np.arange(14.0), signal)
    assert rejection == {"0.3": None, "0.5": pytest.approx(4), "0.9": pytest.approx(4 / 3)}
    chance = background_rejection(np.zeros(14), signal)
    assert chance == pytest.approx({"0.3": 1 / 0.3, "0.5": 2, "0.9": 1 / 0.9})
    assert set(background_rejection(np.arange(3.0), signal[:3]).values()) == {None}


@pytest.mark.parametrize(("classes", "present", "count"), [(2, 2, 50), (7, 7, 999), (5, 3, 4)])
def test_an_epochs_quick_metrics_are_the_reported_ones(classes, present, count):
    random = np.random.default_rng(0)
    logits = random.normal(size=(count, classes)).round(1)  # with ties
    scores, names = scores_of(logits, np.arange(count) % present), "abcdefg"[:classes]
    quick, reported = compute_metrics(scores, names, quick=True), compute_metrics(scores, names)
    assert quick.confusion_matrix == reported.confusion_matrix
    for name, value in reported.scalars.items():  # torchmetrics sums an AUC in float32.
        assert quick.scalars[name] == pytest.approx(value, abs=1e-6 * ("auc" in name))
