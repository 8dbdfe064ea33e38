from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

from qkzoo.analysis.comparison import Design, compare, design_of
from qkzoo.analysis.report.curves import RATES, mean_rocs, reliability
from qkzoo.analysis.tables import method, model_record
from qkzoo.files import read_yaml, write_json, write_text
from qkzoo.runs.gathering import read_study


def write_plan(controls):
    models = [{"name": "model", "folder": "model", "control": False, "controls": controls}]
    models += [{"name": n, "folder": n, "control": True, "controls": {}} for n in controls.values()]
    write_json(Path("study/study.json"), {"metric": "accuracy", "models": models, "notes": []})


@pytest.mark.parametrize(
    ("design", "expected", "overlap"),
    [("rotating", Design.ROTATING, 1 / 3), ("disjoint", Design.REPLICAS, 0)],
)
def test_folds_get_the_t_test_of_their_design(fake_cv, design, expected, overlap):
    study = read_study([fake_cv("weak", 1, design=design), fake_cv("strong", 2, design=design)])
    ((found,),) = (family.comparisons for family in compare(study))
    gaps = study.models[1].scores("auc_macro") - study.models[0].scores("auc_macro")
    t = gaps.mean() / (gaps.std(ddof=1) * np.sqrt(1 / 4 + overlap))
    assert design_of(study.fits) is expected
    assert found.finding.p_value == pytest.approx(2 * stats.t.sf(t, 3))
    assert (found.model.name, found.claim) == ("strong", "better than")


def test_one_split_gets_the_bootstrap_and_a_warning(fake_fit):
    runs = [fake_fit(f"m{skill}", skill, None, "shared") for skill in (1, 1.01, 3)]
    study = read_study(runs, "loss")
    (family,) = compare(study)
    assert [each.finding.verdict[:2] for each in family.comparisons] == ["no", "be", "be"]
    assert family.comparisons[1].finding.difference < 0
    assert "single training run" in method(study)


def test_holm_corrects_within_each_models_own_controls(fake_cv):
    for name, skill in (("model", 0.8), ("weak", -6), ("alike", 0.79), ("strong", 6)):
        fake_cv(f"study/{name}", skill)
    write_plan({"a": "weak", "b": "alike", "c": "strong"})
    for history in Path("study/weak").glob("*/history.csv"):  # A baseline cannot fail to train.
        history.unlink()
        history.with_name("model.json").unlink()
    (family,) = compare(read_study([Path("study")]))
    least = min((each.finding for each in family.comparisons), key=lambda f: f.p_value)
    assert least.p_holm == pytest.approx(3 * least.p_value)
    assert family.summary() == (
        "It is worse than “c”. It is better than “a”. No evidence that it beats “b”."
    )


def test_a_summary_owns_up_to_a_lower_mean_and_to_chance(fake_cv):
    for name, skill in (("model", 0.0), ("ahead", 0.1), ("guess", 0.02)):
        fake_cv(f"study/{name}", skill)
    for config in Path("study/guess").glob("*/config.yaml"):
        config.write_text(yaml.safe_dump(read_yaml(config) | {"model": {"class_path": "Majority"}}))
    write_plan({"a": "ahead", "majority class": "guess"})
    (family,) = compare(read_study([Path("study")], "auc_macro"))
    assert family.summary().startswith(
        "No evidence that it beats “a”. Its mean score trails “a”. It is not shown to beat even"
    )


def test_a_failed_or_unfinished_model_is_left_out_with_a_note(fake_cv):
    fake_cv("study/model", 2)
    fake_cv("study/slow", 1, range(2))
    fake_cv("study/broken", 1.5)
    write_text(Path("study/broken/error.txt"), "the loss is NaN\n\nTraceback")
    write_plan({"a": "slow", "b": "broken"})
    study = read_study([Path("study")])
    assert [model.name for model in study.models] == ["model"]
    assert study.notes == [
        "slow is left out, as it is unfinished",
        "broken is left out, as it failed: the loss is NaN",
    ]


def test_folds_of_separate_jobs_merge_into_one_model(fake_cv, fake_fit):
    jobs = [fake_fit("net-3", 1, 3, seed=5), fake_cv("net-0", 1, [0, 2]), fake_fit("net-1", 1, 1)]
    study = read_study([*jobs, fake_cv("other", 2)])
    assert [model.name for model in study.models] == ["net", "other"]
    assert [fit.data["fold"] for fit in study.fits] == [0, 1, 2, 3]
    assert read_study(jobs[1:2]).notes == ["Only 2 of the 4 folds are included"]


def test_seeds_of_one_split_merge_and_the_same_folds_do_not(fake_cv, fake_fit):
    seeds = [fake_fit(f"seed-{seed}", 1, None, "shared", seed=seed) for seed in range(3)]
    assert [len(model.fits) for model in read_study(seeds).models] == [3]
    twice = read_study([fake_cv("a/run", 1), fake_cv("b/run", 1, seed=1)])
    assert [model.name for model in twice.models] == ["a/run", "b/run"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"data": "other"}, "their data.path is digest.npz and other.npz"),
        ({"folds": [0, 1]}, "they have 3 and 2 finished folds"),
        ({"folds": [0, 1, 3]}, "their data.fold is 2 and 3"),
        ({"names": "xy"}, "not the same content"),
    ],
)
def test_runs_on_other_data_or_folds_are_not_paired(qkzoo, fake_cv, options, expected):
    fake_cv("one", 1, range(3))
    fake_cv("two", 2, **{"folds": range(3), **options})
    assert expected in qkzoo.refuses("report one two --out both")
    assert not Path("both").exists()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("report", "which runs?"),
        ("report nowhere", "nowhere holds no finished run"),
        ("report one one", "give --out"),
        ("report one --metric auc", "auc_macro"),
        ("report one --out mine", "mine/table.csv is not from a report"),
    ],
)
def test_bad_input_gets_one_line(qkzoo, fake_cv, line, expected):
    fake_cv("one", 1, range(2))
    write_text(Path("mine/table.csv"), "my data")
    assert expected in qkzoo.refuses(line)
    assert Path("mine/table.csv").read_text() == "my data"


def test_the_table_and_the_curves_follow_from_the_folds(fake_cv):
    (model,) = read_study([fake_cv("run", 1, names=["=1+1", "NA", "007"])]).models
    record, aucs = model_record(model), model.scores("auc_macro")
    assert (record["auc_macro"], record["auc_macro_std"]) == pytest.approx(
        (aucs.mean(), aucs.std(ddof=1))
    )
    assert (record["seconds_per_epoch"], record["seconds_per_fit"]) == (0.25, 9.5)
    assert np.trapezoid(mean_rocs(model).mean(0), RATES) == pytest.approx(aucs.mean(), abs=2e-3)
    sure, right = reliability(model)  # These logits are calibrated by construction.
    assert np.abs(sure - right).mean() < 0.06
