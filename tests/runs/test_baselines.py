import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qkzoo.datamodules import Arrays


@pytest.mark.parametrize(
    ("model", "accuracy"),
    [("Majority", 1 / 3), ("Logistic --model.components 2", 1), ("SVM", 1), ("Forest", 1)],
)
def test_baselines_share_the_zoos_folds(qkzoo, tiny, model, accuracy):
    qkzoo(f"fit {tiny} --data.fold 1 --trainer.max_epochs 0 --out zoo")
    qkzoo(f"fit {tiny} --data.fold 1 --model {model} --out base")
    rows = [pd.read_csv(f"{out}/predictions.csv").iloc[:, :3] for out in ("zoo", "base")]
    pd.testing.assert_frame_equal(*rows)
    assert qkzoo.metrics("base")["test"]["accuracy"] == pytest.approx(accuracy)


def test_a_baseline_is_fitted_on_the_training_part_alone(qkzoo):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3)).astype(np.float32) * [1, 100, 1]
    y = (x[:, 0] + random.normal(size=200) > 0).astype(int)
    np.savez("data.npz", X=x, y=y)
    qkzoo("fit --model Logistic --data Arrays --data.path data.npz --out line")
    qkzoo("fit --model Forest --model.trees 30 --data Arrays --data.path data.npz --out forest")

    train, table = Arrays(path="data.npz").split.train, pd.read_csv("line/predictions.csv")
    reference = make_pipeline(StandardScaler(), LogisticRegression()).fit(x[train], y[train])
    held = x[table["index"]].clip(x[train].min(0), x[train].max(0))
    np.testing.assert_allclose(table.p_1, reference.predict_proba(held)[:, 1], atol=1e-4)
    assert pd.read_csv("forest/importances.csv").importance.argmax() == 0
