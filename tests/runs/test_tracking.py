import json
import os
import struct
from pathlib import Path

import pandas as pd
import pytest
import torch
import wandb

from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.results import Result
from qkzoo.analysis.scores import Scores
from qkzoo.runs import store, tracking


@pytest.fixture(autouse=True)
def fresh_client():
    """The client remembers its folder for the life of a process."""
    yield
    wandb.teardown()


def recorded():
    """Read back the only offline run: its project, its config, and each row that it logged."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = Path("wandb").glob("offline-run-*/*.wandb")
    data, at, payload, run, rows = file.read_bytes(), 7, b"", None, []
    while at + 7 <= len(data):  # A LevelDB log: blocks of 32 KiB, in which a record may be split.
        if (left := -at % 32768) < 7:
            at += left
        _, length, kind = struct.unpack_from("<IHB", data, at)
        payload, at = payload + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            record, payload = Record.FromString(payload), b""
            run = record.run if record.HasField("run") and not run else run
            rows.append(as_dict(record.history.item))
    return run.project, as_dict(run.config.update), rows


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def values(rows, key):
    return [row[key] for row in rows if key in row]


def test_a_cv_is_one_run_with_curves_by_fold_and_their_mean(qkzoo, tiny):
    qkzoo(f"cv {tiny} --data.folds 2 --wandb study --out cv")
    project, config, rows = recorded()
    assert (project, config["data"]["init_args"]["folds"]) == ("study", 2)
    for fold in ("fold-0", "fold-1"):
        curve = pd.read_csv(f"cv/{fold}/history.csv").val_loss.tolist()
        assert values(rows, f"{fold}/val_loss") == pytest.approx(curve)
    assert values(rows, "mean/val/auc_macro") == [qkzoo.metrics("cv")["mean"]["val"]["auc_macro"]]
    tables = {file.name.split("_table")[0] for file in Path("wandb").glob("off*/**/test/*.json")}
    assert tables == {"roc", "confusion_matrix"}


def test_a_plain_wandb_logger_in_yaml_logs_the_same(qkzoo, tiny):
    logger = "{class_path: WandbLogger, init_args: {project: mine}}"
    Path("log.yaml").write_text(f"trainer: {{logger: {logger}}}")
    qkzoo(f"fit {tiny} --config log.yaml --out run")
    project, _, rows = recorded()
    assert (project, len(values(rows, "train_loss"))) == ("mine", 2)
    assert values(rows, "test/loss") == [qkzoo.metrics("run")["test"]["loss"]]
    assert not Path("config.yaml").exists()


def test_without_the_option_wandb_is_never_started(qkzoo, tiny, monkeypatch):
    monkeypatch.setattr("wandb.init", lambda **options: pytest.fail("W&B was started"))
    qkzoo(f"fit {tiny} --out run")
    assert not Path("wandb").exists()


def run_ids():
    wandb.teardown()
    return [file.stem for file in sorted(Path("wandb").glob("offline-run-*/*.wandb"))]


@pytest.mark.parametrize("asked", [None, "mine"])
def test_each_array_job_has_a_run_of_its_own_and_takes_it_up_again(qkzoo, tiny, asked):
    os.environ.update({"WANDB_RUN_ID": asked} if asked else {})
    line = f"cv {tiny} --model Logistic --data.folds 2 --wandb study --out cv --resume"
    for fold in (0, 1):
        qkzoo(f"{line} --data.fold {fold}")
    first, second = (Path(f"cv/wandb_id-fold-{fold}.txt").read_text() for fold in (0, 1))
    qkzoo(f"{line} --data.fold 0")
    assert first != second
    assert set(run_ids()) == {f"run-{first}", f"run-{second}"}


def test_a_new_run_in_a_used_folder_is_a_new_run_and_logs_its_model(qkzoo, tiny):
    os.environ["WANDB_DATA_DIR"] = os.environ["WANDB_CACHE_DIR"] = str(Path.cwd())
    Path("run").mkdir()
    Path("run/wandb_id.txt").write_text("earlier")
    logger = "{class_path: WandbLogger, init_args: {log_model: true}}"
    Path("log.yaml").write_text(f"trainer: {{logger: {logger}}}")
    qkzoo(f"fit {tiny} --config log.yaml --out run --resume")
    (name,) = run_ids()
    assert "earlier" not in name
    (log,) = Path("wandb").glob("offline-run-*/*.wandb")
    assert name.replace("run-", "model-").encode() in log.read_bytes()
    assert b"best.ckpt" in log.read_bytes()


def test_roc_curves_rank_logits_whose_probabilities_are_equal(monkeypatch):
    labels = torch.arange(40) // 20
    scores = Scores(torch.stack([0 * labels, 900 + labels], 1).float(), labels, torch.arange(40))
    metrics = {"test": compute_metrics(scores, "ab").as_dict()}
    store.write_config(Path("run"), {})
    store.write_result(Path("run"), Result({}, metrics, {"test": scores.predictions()}))
    monkeypatch.setattr(wandb.plot, "line_series", lambda rates, curves, *names: curves)
    assert [curve[1] for curve in tracking._charts(Path("run"))["test/roc"]] == [1, 1]
