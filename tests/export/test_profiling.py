import numpy as np
import pytest
import torch

from qkzoo import zoo
from qkzoo.export.profiling import allowed_shapes, measure_costs, peak_bytes


def test_the_peak_counts_torch_and_numpy_but_not_what_was_freed():
    def call():
        for _ in range(3):
            torch.ones(1_000_000), np.ones(1_000_000)

    assert peak_bytes(call) == pytest.approx(12e6, rel=0.01)


def test_the_peak_includes_the_maps_that_the_kernels_recycle():
    model = zoo.CNN((3, 64, 64), 2, channels=[16]).eval()
    for cost in measure_costs(model, (3, 64, 64), [4, 4], seconds=0.001):
        assert 1 <= cost.peak_bytes / (4 * 16 * 64 * 64 * 4) < 5


def test_other_image_sizes_are_tried_only_where_the_model_takes_them():
    shape = (3, 128, 128)
    sides = [side for *_, side in allowed_shapes(zoo.CNNKAN(shape, 2).eval(), shape)]
    assert sides == [128, 96, 224]
    assert allowed_shapes(zoo.CNN(shape, 2, channels=[1]).eval(), shape) == [shape]


def test_the_command_prints_the_parameters_and_a_row_for_each_batch(qkzoo, tiny):
    qkzoo(f"fit {tiny} --out run")
    printed = qkzoo("profile --ckpt_path run/best.ckpt --seconds 0.001 --sides [16]")
    count = sum(parameter.numel() for parameter in zoo.load("run/best.ckpt").parameters())
    assert f"{count:,} parameters" in printed
    rows = [line.split() for line in printed.splitlines()[5:]]
    expected = [
        [shape, batch] for shape in ("1x8x8", "1x16x16") for batch in ("1", "4", "16", "32")
    ]
    assert [row[:2] for row in rows] == expected
    assert all(float(row[2]) > 0 for row in rows)
