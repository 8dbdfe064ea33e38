"""The KAN-to-circuit recipes, through the command line."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from miniatures.jets import momenta, particles, write_top

from qkzoo.analysis.report import tagging
from qkzoo.datamodules import TopTagging
from qkzoo.runs.gathering import read_study

SMALL = "--data.constituents 1 --model.hidden [[1,1]] --trainer.max_epochs 2"


def test_every_stage_and_backend_is_scored_resumed_and_reused(qkzoo):
    command = f"fit --config top/qkan {SMALL} --model.warm_start chebyshev --out run"
    qkzoo(command)
    table = pd.read_parquet("run/scores.parquet").query("split == 'test'").fillna({"backend": ""})
    loss = table.set_index(["stage", "trained", "backend"])["loss"]
    assert list(loss.index) == [
        ("base", True, ""),
        *((stage, trained, "") for stage in ("retrain", "circuit") for trained in (False, True)),
        *(("circuit", True, backend) for backend in ("ideal", "shots", "manila")),
    ]
    assert loss["circuit", True, "ideal"] == qkzoo.metrics("run")["test"]["loss"]
    assert loss["circuit"].nunique() == 4
    start, edges = table.iloc[3], pd.read_csv("run/edges.csv")
    assert start["fit_r2"] == pytest.approx(edges["fit_r2"].mean())
    assert [edge["input"] for edge in start["edges"]] == edges["input"].tolist()
    assert edges["input"][0] in ("log_mass", "multiplicity", "dR_1", "pT_1")

    qkzoo("test --ckpt_path run/best.ckpt --model.noise manila --model.shots 1024 --out noisy")
    assert qkzoo.metrics("noisy")["test"]["loss"] == loss["circuit", True, "manila"]
    write_top(Path("new.h5"), momenta(particles(np.ones(3, int))))
    assert "3 predictions" in qkzoo("predict --ckpt_path run/best.ckpt --input new.h5")

    trained, before = Path("run/retrain/best.ckpt").stat().st_mtime_ns, qkzoo.metrics("run")
    shutil.rmtree("run/circuit")
    qkzoo(f"{command} --resume")
    assert Path("run/retrain/best.ckpt").stat().st_mtime_ns == trained
    assert qkzoo.metrics("run/circuit") == before

    qkzoo(f"fit --config top/kan-symbolic {SMALL} --init_from run --out formulas")
    assert Path("formulas/base/best.ckpt").read_bytes() == Path("run/base/best.ckpt").read_bytes()
    assert pd.read_csv("formulas/edges.csv")["function"].notna().any()

    qkzoo("fit --config top/forest --model.trees 5 --data.constituents 1 --out forest")
    study = read_study([Path("run"), Path("forest")])
    assert [len(bars) for bars in tagging.importances(study).axes[0].containers] == [4, 4]
    efficiency, rejection = tagging.rejection_curves(study).axes[0].lines[0].get_data()
    assert rejection[np.isclose(efficiency, 0.9)] == pytest.approx(
        before["test"]["background_rejection"]["0.9"], 1e-4
    )


def test_a_table_of_three_classes_goes_through_the_wide_pipeline_in_folds(qkzoo):
    random, kind = np.random.default_rng(0), np.arange(90) % 3
    columns = {"width": kind + random.normal(0, 0.2, 90), "flag": random.integers(2, size=90)}
    pd.DataFrame({**columns, "constant": 1, "kind": kind}).to_csv("t.csv", index=False)
    data = "--data Table --data.path t.csv --data.target kind --data.folds 2"
    qkzoo(f"cv --config top/qkan-wide {data} --model.hidden [2] --trainer.max_epochs 1 --out run")
    table = pd.read_parquet("run/scores.parquet").query("split == 'test' and backend.isna()")
    assert table["fold"].tolist() == [0, 0, 0, 1, 1, 1]
    teacher, start = (table["loss"].iloc[row::3].to_numpy() for row in (0, 1))
    np.testing.assert_allclose(start, teacher, atol=0.02)
    assert pd.read_csv("run/fold-0/base/importances.csv")["importance"].iloc[-1] == 0


@pytest.mark.parametrize(
    ("rescore", "expected"),
    [('{"a":{"shot":8}}', "rescore.a: .*shot"), ('{"a":{"noise":"lima"}}', "rescore.a: noise")],
)
def test_a_faulty_rescore_is_refused_before_training(qkzoo, rescore, expected):
    error = qkzoo.refuses(f"fit --model QKAN --data TopTagging --rescore {rescore} --out run")
    assert re.search(expected, error)
    assert not Path("run").exists()


def test_jet_shapes_are_drawn_by_class():
    data = TopTagging()
    mass, multiplicity, profile = data.plot(data.split.train).axes
    means = [
        np.average(s.get_data().edges[1:], weights=s.get_data().values)
        for s in multiplicity.patches
    ]
    assert means[1] - means[0] == pytest.approx(8, abs=2)
    assert [step.get_data().values.sum() for step in mass.patches] == pytest.approx([1, 1])
    assert [text.get_text() for text in profile.get_legend().get_texts()] == ["QCD", "top"]
