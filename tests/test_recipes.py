from pathlib import Path

import pandas as pd
import pytest
import yaml
from sklearn.datasets import load_iris

from qkzoo.configs import recipes


@pytest.mark.parametrize("recipe", recipes())
def test_every_recipe_fits_and_its_checkpoint_scores_the_same_alone(qkzoo, recipe):
    short = "--trainer.max_epochs 1 --trainer.limit_train_batches 2"
    if recipe.startswith("table/"):  # These take the user's own table.
        load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
        short += " --data.path iris.csv --data.target target"
    qkzoo(f"fit --config {recipe} {short} --out run")
    probabilities = pd.read_csv("run/predictions.csv").filter(regex="^p_")
    assert probabilities.sum(axis=1).to_numpy() == pytest.approx(1)
    if (
        "baselines"
        not in yaml.safe_load(Path("run/config.yaml").read_text())["model"]["class_path"]
    ):
        qkzoo("test --ckpt_path run/best.ckpt --out again")
        assert qkzoo.metrics("again")["test"] == qkzoo.metrics("run")["test"]


def test_list_describes_every_recipe(qkzoo):
    lines = qkzoo("list").splitlines()
    assert [line.split()[0] for line in lines if not line.startswith("sweeps/")] == list(recipes())
    assert all(line.endswith((".", "?")) for line in lines)
