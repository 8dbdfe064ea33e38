from pathlib import Path

import pytest
import torch

from qkzoo.zoo import HNNQCn, load


@pytest.fixture
def content():
    model = HNNQCn((1, 8, 8), 2, channels=["O1"], backbone="small_cnn")
    return {"state_dict": model.state_dict(), "qkzoo": model.provenance.entry()}


def test_a_truncated_or_foreign_file_is_refused(content):
    torch.save(content, "whole.ckpt")
    Path("cut.ckpt").write_bytes(Path("whole.ckpt").read_bytes()[:5000])
    Path("text.ckpt").write_text("hello")
    Path("empty.ckpt").touch()
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save(torch.nn.ReLU(), "pickled.ckpt")
    assert load("whole.ckpt").num_classes == 2
    for name in ("cut", "text", "empty", "foreign", "pickled"):
        with pytest.raises(ValueError, match=f"{name}.ckpt is damaged or is not a qkzoo"):
            load(f"{name}.ckpt")


def test_a_newer_format_asks_for_an_upgrade(content):
    content["qkzoo"]["format"] += 1
    torch.save(content, "new.ckpt")
    with pytest.raises(ValueError, match="upgrade qkzoo"):
        load("new.ckpt")


@pytest.mark.parametrize(
    ("section", "spec"),
    [
        ("model", {"class_path": "marker.Model"}),
        ("data", "marker.Data"),
        ("data", {"class_path": "qkzoo.datamodules.Digits", "x": [{"class_path": "marker.Y"}]}),
        ("model", {"class_path": "qkzoo.files.Path"}),
    ],
)
def test_a_module_that_a_checkpoint_names_is_not_imported(qkzoo, content, section, spec):
    Path("marker.py").write_text("open('imported', 'w')")
    content["qkzoo"]["config"][section] = spec
    torch.save(content, "other.ckpt")
    assert "--trust" in qkzoo.refuses("test --ckpt_path other.ckpt")
    assert not Path("imported").exists()
