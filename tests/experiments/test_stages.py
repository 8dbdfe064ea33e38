from pathlib import Path

import pandas as pd
import pytest
import torch

from qkzoo.zoo import load

STAGES = """
trainer: {max_epochs: 2}
stages:
  - name: all
    trainer: {max_epochs: 3}
  - name: head
    step: {class_path: Freeze, init_args: {modules: [backbones]}}
    optimizer: {init_args: {lr: 1e-3}}
    lr_scheduler: null
"""


@pytest.fixture
def staged(tiny):
    Path("stages.yaml").write_text(STAGES)
    return tiny.replace("--trainer.max_epochs 2", "--config stages.yaml")


def history(folder):
    return pd.read_csv(f"{folder}/history.csv")


def test_a_stage_starts_from_the_best_before_it_and_the_last_is_the_run(qkzoo, staged):
    qkzoo(f"fit {staged} --out run")
    first, last = load("run/all/best.ckpt"), load("run/best.ckpt")
    torch.testing.assert_close(last.backbones.state_dict(), first.backbones.state_dict())
    assert not torch.equal(last.head.weight, first.head.weight)
    assert (len(history("run/all")), history("run").lr.tolist()) == (3, [1e-3, 1e-3])
    assert qkzoo.metrics("run") == qkzoo.metrics("run/head") != qkzoo.metrics("run/all")


def test_an_override_holds_for_every_stage_and_is_saved(qkzoo, staged):
    qkzoo(f"fit {staged} --trainer.max_epochs 2 --optimizer.init_args.lr=0.5 --out run")
    qkzoo("fit --config run/config.yaml --out again")
    for run in ("run", "again"):
        assert (len(history(f"{run}/all")), history(run).lr.tolist()) == (2, [0.5, 0.5])


def test_init_from_reuses_matching_stages_fold_by_fold(qkzoo, staged):
    qkzoo(f"cv {staged} --data.folds 2 --out first")
    Path("stages.yaml").write_text(STAGES.replace("1e-3", "1e-2"))
    qkzoo(f"cv {staged} --data.folds 2 --init_from first --out second")
    pd.testing.assert_frame_equal(history("first/fold-1/all"), history("second/fold-1/all"))
    assert history("second/fold-1/head").lr[0] == 1e-2
    error = qkzoo.refuses(f"cv {staged} --data.folds 3 --init_from first --out third")
    assert "data.folds is 2, not 3" in error
