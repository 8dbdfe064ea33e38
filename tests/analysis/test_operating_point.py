import numpy as np
import pytest
from sklearn.metrics import roc_curve

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.operating_point import OperatingPoint
from qkzoo.errors import InputError


def point(text):
    return OperatingPoint.of_config({"operating_point": text})


@pytest.mark.parametrize("offset", [0, 500])  # With the second, every probability rounds to 1.
@pytest.mark.parametrize("rule", ["youden", "sensitivity=0.9", "specificity=0.8", "sensitivity=1"])
def test_the_threshold_is_the_best_corner_of_scikit_learns_curve(rule, offset):
    random = np.random.default_rng(0)
    labels = (np.arange(100) < 30).astype(int)
    score = (random.normal(size=100) + labels).round(1) + offset
    logits = np.outer(score, [0, 1])
    false_alarms, found, _ = roc_curve(labels, score, drop_intermediate=False)

    called = point(rule).choose(labels, logits, 1).predict(logits)

    sensitivity, false_alarm = called[:30].mean(), called[30:].mean()
    if rule == "youden":
        assert sensitivity - false_alarm == pytest.approx((found - false_alarms).max())
    elif rule.startswith("sensitivity"):
        assert sensitivity >= point(rule).wanted
        assert false_alarm == false_alarms[found >= point(rule).wanted].min()
    else:
        assert false_alarm <= 0.2
        assert sensitivity == found[false_alarms <= 0.2].max()


def test_the_threshold_lies_midway_and_a_constant_model_keeps_its_class():
    labels = np.array([0, 0, 1])
    assert point("youden").choose(labels, np.outer([-9, 2, 4], [0, 1]), 1).threshold == 3
    constant = np.log([[0.7, 0.3]] * 3)
    assert not point("youden").choose(labels, constant, 1).predict(constant).any()


def test_below_the_threshold_the_most_probable_other_class_is_predicted():
    logits = np.log([[0.1, 0.6, 0.3], [0.1, 0.85, 0.05], [0.3, 0.6, 0.1]])
    assert Decision(1, np.log(0.8 / 0.2)).predict(logits).tolist() == [2, 1, 0]


@pytest.mark.parametrize("text", ["best", "0.9", "sensitivity=90", "specificity=0.0", "ppv=0.5"])
def test_an_unknown_operating_point_is_refused(text):
    with pytest.raises(InputError, match="--operating_point must be youden"):
        point(text)


@pytest.mark.parametrize(
    ("names", "given", "position"),
    [("ab", None, 1), ("abc", None, None), ("012", 0, 0), (["Yes", "no"], True, 0)],
)
def test_the_positive_class_is_found_as_yaml_reads_its_name(names, given, position):
    assert Decision.named(list(names), given).positive == position
