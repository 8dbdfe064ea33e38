import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from qkzoo.commands import export
from qkzoo.datamodules.readers.download import download, no_downloads

EXPORT = "export --ckpt_path run/best.ckpt"


@pytest.fixture
def fit(qkzoo):
    """Train a model on 60 vectors in two named classes."""
    labels = np.arange(60) % 2
    vectors = np.random.default_rng(0).normal(100 + 2 * labels[:, None], size=(60, 2))
    np.savez("data.npz", X=vectors.astype(np.float32), y=np.array(["öl", "wasser"])[labels])
    data = "--data Arrays --data.path data.npz --trainer.max_epochs 1 --out run"
    return lambda model: qkzoo(f"fit --model {model} {data}")


def test_a_checkpoint_is_checked_on_validation_data_and_exports_without_it(qkzoo, fit):
    fit("QCNN --model.classical true")
    scored = pd.read_csv("run/predictions.csv").query("split == 'val'")
    vectors = np.load("data.npz")["X"][scored["index"]]
    printed = qkzoo(f"{EXPORT} --format onnx --int8 --out run/model.onnx")
    assert f"of {len(scored)} validation samples" in printed
    assert f"the checkpoint's {qkzoo.metrics('run')['val']['accuracy']:.2%}" in printed

    Path("data.npz").unlink()
    assert "data.npz" in qkzoo.refuses(f"{EXPORT} --int8 --out run/model.onnx")
    printed = qkzoo(f"{EXPORT} --format onnx --out run/model.onnx")
    assert all(word in printed for word in ("random inputs", "Agreement", "Size", "Latency"))
    (received,) = onnxruntime.InferenceSession("run/model.onnx").run(None, {"input": vectors})
    assert received == pytest.approx(scored.filter(regex="^p_").to_numpy(), abs=1e-4)
    assert json.loads(onnx.load("run/model.onnx").metadata_props[0].value) == ["wasser", "öl"]


def test_the_suffix_of_the_file_gives_the_format(qkzoo, fit):
    fit("QCNN --model.layers 1")
    qkzoo(f"{EXPORT} --out model.QASM")
    assert Path("model.QASM").read_text().startswith("OPENQASM")
    assert "change one" in qkzoo.refuses(f"{EXPORT} --format onnx --out model.tflite")
    assert "try run/best.ckpt" in qkzoo.refuses("export --ckpt_path run --out model.onnx")


def test_int8_is_calibrated_on_training_samples_alone(qkzoo, fit, monkeypatch):
    def record(model, out, format, inputs, labels, calibration, tolerance):
        seen.extend(map(tuple, calibration.tolist()))
        raise OSError

    fit("QCNN --model.classical true")
    seen = []
    monkeypatch.setattr(export, "export_network", record)
    assert qkzoo._run(f"{EXPORT} --int8 --out model.onnx") == 1
    held_out = pd.read_csv("run/predictions.csv")["index"]
    training = np.delete(np.load("data.npz")["X"], held_out, axis=0)
    assert sorted(seen) == sorted(map(tuple, training.tolist()))


def test_qasm_takes_its_input_and_overwrites_only_an_export(qkzoo, fit, monkeypatch):
    fit("QCNN --model.layers 1")
    qkzoo(f"{EXPORT} --format qasm --out circuit.qasm")
    first = Path("circuit.qasm").read_text()
    np.save("one.npy", [101.0, 101.0])
    qkzoo(f"{EXPORT} --format qasm --input one.npy --out circuit.qasm")
    assert Path("circuit.qasm").read_text() != first

    Path("copy.onnx").write_bytes(Path("run/best.ckpt").read_bytes())
    for name in ("litert_torch", "qkzoo.export.tflite"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "litert_torch", None)
    for options, expected in {
        "--out run/best.ckpt": "a run's own file",
        "--out copy.onnx": "is not an export",
        "--out run": "is a folder",
        "--format qasm --int8 --out new": "--int8 is for",
        "--format qasm --without_data --out new": "give --input",
        "--format tflite --out new": ".[tflite]",
    }.items():
        assert expected in qkzoo.refuses(f"{EXPORT} {options}")
    assert not Path("new").exists()


def test_a_check_downloads_nothing(server):
    Path("served/data").write_bytes(b"")
    arguments = f"{server}/data", Path("data"), "d41d8cd98f00b204e9800998ecf8427e"
    with no_downloads(), pytest.raises(FileNotFoundError):
        download(*arguments)
    assert download(*arguments).exists()
