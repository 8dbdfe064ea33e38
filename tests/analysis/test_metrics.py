import numpy as np
import pytest
import torch
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from qkzoo.analysis.decision import Decision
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
    expected = {
        "accuracy": reference.accuracy_score(labels, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
        "auc_macro": reference.roc_auc_score(truth[:, seen], p[:, seen]),
        "auc_micro": reference.roc_auc_score(truth.ravel(), p.ravel()),
        "precision_macro": precision.mean(),
        "f1_macro": f1.mean(),
        "loss": reference.log_loss(labels, p, labels=range(classes)),
    }
    assert {name: ours.scalars[name] for name in expected} == pytest.approx(expected, abs=1e-6)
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


def against_the_rest(members, called, p):
    return {
        "sensitivity": reference.recall_score(members, called),
        "specificity": reference.recall_score(~members, ~called),
        "ppv": reference.precision_score(members, called),
        "npv": reference.precision_score(~members, ~called),
        "average_precision": reference.average_precision_score(members, p),
    }


def calibration_error(came_true, p):
    shares, means = calibration_curve(came_true, p, n_bins=15)
    counts = np.histogram(p, 15, (0, 1))[0]
    return np.abs(shares - means) @ counts[counts > 0] / len(p)


@pytest.mark.parametrize(
    ("classes", "positive", "threshold"),
    [(2, 1, None), (2, 0, None), (2, 0, -0.7), (4, 2, None), (4, 2, -2.0), (4, None, None)],
)
def test_the_metrics_of_a_class_of_interest_equal_scikit_learns(classes, positive, threshold):
    random = np.random.default_rng(0)
    labels = random.integers(classes + 1, size=500) % classes
    logits = random.normal(size=(500, classes)) + np.eye(classes)[labels]
    logits[::7] = logits[0]  # ties
    scores, predicted = scores_of(logits, labels), logits.argmax(1)
    p = scores.probabilities().numpy()
    if positive is None:
        each = [against_the_rest(labels == k, predicted == k, p[:, k]) for k in range(classes)]
        expected = {name: np.mean([one[name] for one in each]) for name in each[0]}
        expected["mcc"] = reference.matthews_corrcoef(labels, predicted)
        expected["brier"] = reference.brier_score_loss(labels, p)
        expected["calibration_error"] = calibration_error(predicted == labels, p.max(1))
    else:
        members, p = labels == positive, p[:, positive]
        called = predicted == positive if threshold is None else np.log(p / (1 - p)) >= threshold
        expected = against_the_rest(members, called, p)
        expected["mcc"] = reference.matthews_corrcoef(members, called)
        expected["brier"] = reference.brier_score_loss(members, p)
        expected["calibration_error"] = calibration_error(members, p)

    ours = compute_metrics(scores, "abcd"[:classes], Decision(positive, threshold)).scalars

    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("quick", [False, True])
def test_a_constant_guess_has_no_merit_and_an_absent_class_no_score(quick):
    guess = compute_metrics(scores_of([[1.0, 0.0]] * 5, [0, 0, 0, 0, 1]), "ab", quick=quick)
    names = "mcc", "sensitivity", "specificity", "ppv", "npv", "average_precision"
    assert [guess.scalars[name] for name in names] == pytest.approx([0, 0, 1, 0, 0.8, 0.2])
    absent = compute_metrics(scores_of([[1.0, 0.0], [0.0, 1.0]], [0, 0]), "ab", quick=quick)
    assert [absent.scalars[name] for name in names] == [None, None, 0.5, None, 1, None]


@pytest.mark.parametrize("decision", [None, Decision(0), Decision(1, -0.45)])
@pytest.mark.parametrize(("classes", "present", "count"), [(2, 2, 50), (7, 7, 999), (5, 3, 4)])
def test_an_epochs_quick_metrics_are_the_reported_ones(classes, present, count, decision):
    random = np.random.default_rng(0)
    logits = random.normal(size=(count, classes)).round(1)  # with ties
    scores, names = scores_of(logits, np.arange(count) % present), "abcdefg"[:classes]
    quick, reported = (compute_metrics(scores, names, decision, quick) for quick in (True, False))
    assert quick.scalars == pytest.approx(reported.scalars, abs=1e-6)  # torchmetrics has float32.
