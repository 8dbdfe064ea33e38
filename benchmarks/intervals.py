"""Simulates studies whose truth is known, to see how often a model's 95% interval holds it.

    python benchmarks/intervals.py [studies]

Every study draws new data: 300 samples of ten features, three in ten of them positive. The truth
is the mean score of the learner on new data, over all training sets of that size. With groups,
five samples share their class and most of their noise. Three learners span what an interval must
cope with: a steady one, one that depends on the luck of training, and one that depends on single
training samples. A fourth sees classes so far apart that it hardly ever errs.
"""

import sys
from dataclasses import dataclass

import numpy as np

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.intervals import score_intervals
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.quick_metrics import quick_metrics
from qkzoo.analysis.results import DataRecord, Predictions, Result

SAMPLES, FEATURES, FOLDS, PREVALENCE = 300, 10, 5, 0.3
DECISION = Decision(positive=1)


@dataclass(frozen=True)
class Learner:
    name: str
    signal: float = 0.55  # the distance between the classes in each feature
    luck: float = 0.0
    is_neighbour: bool = False

    def log_odds(self, train, labels, test, random):
        prior = np.log(labels.mean() / (1 - labels.mean()))
        if self.is_neighbour:
            nearness = test @ train.T - np.square(train).sum(1) / 2
            return nearness[:, labels == 1].max(1) - nearness[:, labels == 0].max(1)
        low, high = train[labels == 0].mean(0), train[labels == 1].mean(0)
        weights = high - low + self.luck * random.normal(size=FEATURES)
        return (test - (low + high) / 2) @ weights + prior


LEARNERS = [
    Learner("steady"),
    Learner("lucky", luck=0.2),
    Learner("neighbour", is_neighbour=True),
    Learner("near perfect", signal=1.6),
]


@dataclass(frozen=True)
class Design:
    name: str
    test_split: str
    fits: int = FOLDS
    group: int = 1  # samples in each

    def splits(self, random):
        """Return the number of samples, and each fit's training and test rows."""
        held = SAMPLES // FOLDS
        if self.test_split == "disjoint":
            replicas = np.arange(SAMPLES * self.fits).reshape(self.fits, -1)
            return replicas.size, [(rows[held:], rows[:held]) for rows in replicas]
        splits = []
        for fit in range(self.fits):
            if fit % FOLDS == 0:
                dealt = (random.permutation(SAMPLES // self.group) % FOLDS).repeat(self.group)
            inside = dealt == fit % FOLDS
            splits.append((np.flatnonzero(~inside), np.flatnonzero(inside)))
        if self.test_split == "shared":
            return SAMPLES + 100, [(train, SAMPLES + np.arange(100)) for train, _ in splits]
        return SAMPLES, splits


DESIGNS = [
    Design("Rotating, 5 folds", "rotating"),
    Design("Rotating, 5 folds x 3", "rotating", 3 * FOLDS),
    Design("Rotating, 5 folds x 3, groups", "rotating", 3 * FOLDS, group=5),
    Design("Shared test split, 5 folds", "shared"),
    Design("Shared test split, 5 folds, groups", "shared", group=5),
    Design("One fit", "shared", 1),
    Design("5 replicas", "disjoint"),
]


def simulate(design, learner, random):
    """Return the fits of one study."""
    count, splits = design.splits(random)
    groups = np.arange(count) // design.group
    labels = (random.random(groups[-1] + 1) < PREVALENCE).astype(int)[groups]
    noise = 0.8 * random.normal(size=(groups[-1] + 1, FEATURES))[groups]
    noise += 0.6 * random.normal(size=(count, FEATURES))
    features, fits = noise + learner.signal * labels[:, None], []
    for train, test in splits:
        odds = learner.log_odds(features[train], labels[train], features[test], random)
        part = Predictions(test, labels[test], np.outer(odds, [0, 1]), DECISION)
        metrics = quick_metrics(part.labels, part.logits, DECISION)
        record = DataRecord(test_split=design.test_split, test_groups=groups[test].tolist())
        fits.append(Result({}, {"test": metrics}, {"test": part}, record))
    return fits


def coverage(design, learner, studies, metrics=tuple(METRICS)):
    """Return, for each metric, the share of the studies whose interval holds the truth.

    Beside that comes the share for the mean plus or minus the folds' standard deviation.
    """
    random, scores, intervals = np.random.default_rng(0), [], []
    for study in range(3 * studies):  # The further ones only make the truth more precise.
        fits = simulate(design, learner, random)
        scores.append([[fit.test_metrics[name] for fit in fits] for name in metrics])
        if study < studies:
            found = score_intervals(fits, metrics)
            intervals.append([found[name] or (np.nan, np.nan) for name in metrics])
    scores = np.ma.masked_invalid(np.array(scores, dtype=float))  # (studies, metrics, fits)
    truth, (low, high) = scores.mean(2).mean(0), np.moveaxis(intervals, 2, 0)
    within_spread = np.abs(scores.mean(2) - truth) <= scores.std(2, ddof=design.fits > 1)
    return ((low <= truth) & (truth <= high)).mean(0), within_spread.mean(0)


def main(studies=400):
    print(f"{studies:,} studies for each. Macro AUC, and in brackets the range over all metrics.\n")
    print(f"| Design | {' | '.join(learner.name for learner in LEARNERS)} | mean ± std, steady |")
    print(f"| --- |{' ---: |' * (len(LEARNERS) + 1)}")
    for design in DESIGNS:
        found = [coverage(design, learner, studies) for learner in LEARNERS]
        cells = [f"{c[0]:.0%} ({c.min():.0%} to {c.max():.0%})" for c, _ in found]
        spread = f"{found[0][1][0]:.0%}" if design.fits > 1 else ""
        print(f"| {design.name} | {' | '.join(cells)} | {spread} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
