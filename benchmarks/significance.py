"""Simulates studies whose truth is known, to see how often each test calls a difference.

    python benchmarks/significance.py [studies]

Every study draws new data of two balanced classes: 750 samples, or that many for each replica, and
300 more for a shared test split. Each model sees ten features of its own, whose noise it half
shares with the others. So models with the same signal are equal on average, but differ by the luck
of the data. The score is test AUC. Three learners span what a test must cope with: a steady one,
one that depends on the luck of training, and one that depends on single training samples.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from qkzoo.analysis.bootstrap import resample
from qkzoo.analysis.statistics import ALPHA, Estimate, bootstrap_t, judge, paired_t

FEATURES, FOLDS = 10, 5
SIGNAL = 0.55  # the distance between the classes in each feature: an AUC of about 0.88

Learner = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


def centroid(train, labels, test, random, luck=0.0):
    """Score test (models, N, features) along the line between the classes' means."""
    weights = 2 * (2 * labels - 1) @ train / len(labels)
    return np.einsum("mnf,mf->mn", test, weights + luck * random.normal(size=weights.shape))


def noisy_centroid(train, labels, test, random):
    return centroid(train, labels, test, random, luck=0.2)


def neighbour(train, labels, test, random):
    """Score by how much nearer the nearest positive is than the nearest negative."""

    def nearness(points):
        return (points @ test.swapaxes(1, 2) - np.square(points).sum(2, keepdims=True) / 2).max(1)

    return nearness(train[:, labels == 1]) - nearness(train[:, labels == 0])


@dataclass(frozen=True)
class Design:
    name: str
    test: str  # corrected, plain or bootstrap
    splits: str  # rotating, replicas or shared
    repeats: int = 1

    def draw(self, random: np.random.Generator) -> tuple[int, list[tuple[np.ndarray, np.ndarray]]]:
        """Return the number of samples, and each fold's training and test rows."""

        def parts(count: int) -> list[np.ndarray]:  # stratified, as labels alternate
            pairs = np.array_split(random.permutation(count // 2), FOLDS)
            return [np.concatenate([2 * part, 2 * part + 1]) for part in pairs]

        if self.splits == "replicas":
            return 750 * FOLDS, [np.split(750 * k + np.arange(750), [600]) for k in range(FOLDS)]
        held = [part for _ in range(self.repeats) for part in parts(750)]
        rests = [np.delete(np.arange(750), part) for part in held]
        if self.splits == "shared":
            return 1050, [(rest, np.arange(750, 1050)) for rest in rests]
        return 750, list(zip(rests, held, strict=True))


DESIGNS = [
    Design("Rotating, 5 folds x 3: corrected t", "corrected", "rotating", 3),
    Design("Rotating, 5 folds x 1: corrected t", "corrected", "rotating"),
    Design("5 replicas: paired t", "plain", "replicas"),
    Design("Shared test split, 5 folds: bootstrap", "bootstrap", "shared"),
    Design("(not used) Rotating, 5 folds x 3: paired t", "plain", "rotating", 3),
    Design("(not used) Shared test split: paired t", "plain", "shared"),
]


def simulate(
    design: Design, signals: list[float], learner: Learner, random: np.random.Generator
) -> list[Estimate]:
    """Run one study, and test the first model against each of the others."""
    count, folds = design.draw(random)
    labels = np.arange(count) % 2
    noise = random.normal(size=(1 + len(signals), count, FEATURES))
    features = (noise[0] + noise[1:]) / 2**0.5 + np.multiply.outer(signals, labels)[..., None]
    features, outputs, aucs = features.astype(np.float32), [], []
    for train, test in folds:
        outputs.append(learner(features[:, train], labels[train], features[:, test], random))
        half = len(test) / 2
        aucs.append(
            (rankdata(outputs[-1], axis=1) @ labels[test] - half * (half + 1) / 2) / half**2
        )
    differences = (np.array(aucs)[:, :1] - np.array(aucs)[:, 1:]).T  # (others, folds)
    resolution = 1 / len(test)
    if design.test != "bootstrap":
        overlap = len(test) / len(train) if design.test == "corrected" else 0
        return [paired_t(each, resolution, overlap) for each in differences]
    logits = np.stack(outputs, axis=1)[..., None] * [0, 1]  # (models, folds, test, classes)
    first, *others = (resample("auc_macro", labels[test], each, most=200) for each in logits)
    return [bootstrap_t(d, first - o, resolution) for d, o in zip(differences, others, strict=True)]


def false_alarms(design: Design, learner: Learner, studies: int) -> tuple[float, float]:
    """How often equal models are called different: one pair, and any of five after Holm."""
    random = np.random.default_rng(0)
    families = [judge(simulate(design, [SIGNAL] * 6, learner, random)) for _ in range(studies)]
    alone = np.mean([[finding.p_value <= ALPHA for finding in family] for family in families])
    return alone, np.mean([any(f.p_holm <= ALPHA for f in family) for family in families])


def power(design: Design, weaker: float, learner: Learner, studies: int) -> tuple[float, ...]:
    """Return the true gap, how often the better model is called so, and the median detectable."""
    random = np.random.default_rng(1)
    signals = [SIGNAL, weaker]
    findings = [judge(simulate(design, signals, learner, random))[0] for _ in range(studies)]
    return (
        np.mean([finding.difference for finding in findings]),
        np.mean([finding.verdict == "better" for finding in findings]),
        np.median([finding.detectable for finding in findings]),
    )


def main(studies: int = 1000) -> None:
    print(f"{studies:,} studies for each false-alarm rate, and half as many for each gap.\n")
    print("| Design and test | Learner | False alarm | Any of 5, Holm | Gap: found | Detectable |")
    print("| --- | --- | ---: | ---: | --- | ---: |")
    for design in DESIGNS:
        for learner in (centroid, noisy_centroid, neighbour):
            cells = [f"{rate:.1%}" for rate in false_alarms(design, learner, studies)]
            if design.name.startswith("("):
                cells += ["", ""]
            else:
                gaps = [power(design, s, learner, studies // 2) for s in (0.5, 0.46, 0.42)]
                cells.append(", ".join(f"{gap:.3f}: {found:.0%}" for gap, found, _ in gaps))
                cells.append(f"{gaps[1][2]:.3f}")
            name = learner.__name__.replace("_", " ")
            print(f"| {design.name} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
