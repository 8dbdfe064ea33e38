import math

import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy

from qkzoo.datamodules import Arrays
from qkzoo.zoo import Loss, load


def rates(qkzoo, tiny, options):
    qkzoo(f"fit {tiny} --trainer.max_epochs 4 --data.batch_size 16 --out run {options}")
    return pd.read_csv("run/history.csv").lr.to_numpy()


def test_cosine_spans_the_run(qkzoo, tiny):
    expected = [0.01 * (1 + math.cos(math.pi * epoch / 4)) / 2 for epoch in range(4)]
    assert rates(qkzoo, tiny, "--lr_scheduler Cosine") == pytest.approx(expected)


def test_inverse_sqrt_counts_epochs_from_one(qkzoo, tiny):
    expected = [0.01 / math.sqrt(epoch) for epoch in (1, 2, 3, 4)]
    assert rates(qkzoo, tiny, "--lr_scheduler InverseSqrt") == pytest.approx(expected)


def test_one_cycle_peaks_at_the_optimizers_rate(qkzoo, tiny):
    first, peak, *_, last = rates(qkzoo, tiny, "--lr_scheduler.warmup 0.3125")
    assert (first, peak) == pytest.approx((0.01 / 25, 0.01))
    assert last < peak / 2


def test_plateau_steps_once_an_epoch(qkzoo, tiny):
    never_better = "--lr_scheduler.threshold 0.99 --lr_scheduler.patience 0"
    plateau = "--lr_scheduler ReduceLROnPlateau --lr_scheduler.monitor val_loss"
    options = f"{plateau} {never_better} --optimizer.lr 1e-4"
    assert rates(qkzoo, tiny, options) == pytest.approx([1e-4, 1e-4, 1e-5, 1e-6])


def test_torchs_own_schedules_step_by_epoch(qkzoo, tiny):
    options = "--lr_scheduler StepLR --lr_scheduler.step_size 2"
    assert rates(qkzoo, tiny, options) == pytest.approx([0.01, 0.01, 0.001, 0.001])


def test_balanced_weights_are_scikit_learns():
    from sklearn.utils.class_weight import compute_class_weight

    labels = torch.tensor([0, 0, 0, 1, 2, 2])
    expected = compute_class_weight("balanced", classes=labels.unique().numpy(), y=labels.numpy())
    assert Loss("balanced").weights(labels.bincount()).numpy() == pytest.approx(expected)


def test_class_weights_and_smoothing_reach_the_loss(qkzoo, tiny, shapes):
    options = "--loss.class_weights [1,2,9] --loss.label_smoothing 0.2"
    qkzoo(f"fit {tiny} {options} --optimizer.lr 0 --trainer.max_epochs 1 --out run")
    data = Arrays(path=str(shapes))
    (images,), labels = data.training_inputs(), data.samples.labels[data.split.train]
    logits, weights = load("run/best.ckpt").train()(images), torch.tensor([1.0, 2.0, 9.0])
    expected = cross_entropy(logits, torch.tensor(labels), weights, label_smoothing=0.2)
    assert pd.read_csv("run/history.csv").train_loss[0] == pytest.approx(expected.item(), abs=1e-5)
