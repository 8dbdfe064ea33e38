"""Checkpoints of released formats must open, and give the same logits, in every later version."""

import json
import lzma
from pathlib import Path

import pytest
import torch

from qkzoo import zoo

FOLDER = Path(__file__).parent / "checkpoints"
EXPECTED = {
    f"{path.parent.name}/{name}": logits
    for path in sorted(FOLDER.glob("format-*/logits.json"))
    for name, logits in json.loads(path.read_bytes()).items()
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_checkpoint_gives_its_logits(name):
    Path("old.ckpt").write_bytes(lzma.decompress((FOLDER / f"{name}.ckpt.xz").read_bytes()))
    model = zoo.load("old.ckpt")
    inputs = torch.arange(3.0 * torch.Size(model.input_shape).numel()).square().sin().abs()
    logits = model(inputs.view(3, *model.input_shape))
    # These barely trained models tell the samples apart by little, so that sets the tolerance.
    expected = torch.tensor(EXPECTED[name])
    spread = torch.pdist(expected, torch.inf).min().item()
    assert spread > 0.005
    torch.testing.assert_close(logits, expected, atol=min(spread / 100, 1e-3), rtol=0)


def test_every_model_has_a_stored_checkpoint():
    kinds = (kind for kind in vars(zoo).values() if isinstance(kind, type))
    models = {kind.__name__ for kind in kinds if issubclass(kind, zoo.Classifier)}
    assert {Path(name).name.partition("-")[0] for name in EXPECTED} == models - {"Classifier"}
