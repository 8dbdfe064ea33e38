import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import qkzoo as library
from qkzoo.cli import main
from qkzoo.datamodules import Table
from qkzoo.datamodules.datasets.in_memory import as_samples
from qkzoo.datamodules.leaks import Leaks, find_leaks

NONE = Leaks([], [], None)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def noise(random, rows):
    return pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))


def leaks(X, y, groups=None):
    return find_leaks(as_samples(X, y, groups))


@pytest.mark.parametrize(
    "column",
    [
        lambda y, random: y,
        lambda y, random: np.array(["no", "yes"])[y],
        lambda y, random: y + random.random(len(y)),
        lambda y, random: 30 * y + random.integers(0, 30, len(y)),
        lambda y, random: np.where(y, random.normal(size=len(y)), np.nan),
        lambda y, random: 2 * random.integers(0, 4, len(y)) + y,
        lambda y, random: y ^ (np.arange(len(y)) < 2),
    ],
    ids=["copy", "text", "threshold", "score", "gap", "codes", "two mistakes"],
)
def test_a_column_that_gives_the_label_is_named(random, column):
    y = random.integers(0, 2, 300)
    assert leaks(noise(random, 300).assign(code=column(y, random)), y) == Leaks(["code"], [], None)


def test_a_strong_feature_is_no_leak_even_in_a_file_that_is_sorted_by_class(random):
    y = np.arange(1000) // 500
    assert leaks(noise(random, 1000).assign(odor=y ^ (np.arange(1000) % 40 == 0)), y) == NONE


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_clean_tables_have_none_however_they_are_sorted(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    for order in (np.arange(len(y)), np.argsort(y), np.argsort(X[:, 2])):
        assert leaks(X[order], y[order]) == NONE


@pytest.mark.parametrize(("subjects", "visits"), [(60, 10), (25, 80), (12_000, 2)])
@pytest.mark.parametrize("kind", [int, str])
def test_a_repeating_identifier_is_named_unless_it_is_the_group(random, subjects, visits, kind):
    who = random.permutation(np.repeat(np.arange(subjects), visits))
    y = random.integers(0, 2, subjects)[who]
    X = noise(random, len(y)).assign(MRN=(random.permutation(subjects) + 10**6)[who].astype(kind))
    assert leaks(X, y) == Leaks([], ["MRN"], None)
    assert leaks(X, y, groups=who) == NONE


def test_a_name_can_show_an_identifier_that_the_labels_do_not(random):
    X, y = noise(random, 200), random.integers(0, 2, 200)
    assert leaks(X.assign(age=np.arange(200) % 40), y) == NONE
    assert leaks(X.assign(patient_id=np.arange(200) % 40), y).identifiers == ["patient_id"]


def test_a_large_table_shows_a_column_that_gives_away_a_rare_class(random):
    y = np.arange(50_000) % 2000 == 0
    assert leaks(noise(random, len(y)).assign(cost=y * 7.5), y).giveaways == ["cost"]


def test_rows_in_time_order_are_named_unless_blocks_of_time_are_groups(random):
    X, y = noise(random, 600), np.repeat(random.integers(0, 2, 20), 30)
    timed = X.assign(visitTime=np.arange(600) / 2)
    assert leaks(timed, y) == Leaks([], [], "they are sorted by 'visitTime'")
    assert "change little" in leaks(X.cumsum(), y).time_order
    assert leaks(X.cumsum().join(timed.visitTime), y, groups=np.arange(600) // 30) == NONE
    assert leaks(X, y) == NONE


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", None])
def test_the_order_of_a_column_that_is_left_out_counts_too(random, form):
    days = pd.date_range("2020-01-01", periods=100)
    column = {"seen": days.strftime(form)} if form else {"time": np.arange(100)}
    table = noise(random, 100).assign(**column, label=random.integers(0, 2, 100))
    for rows, is_sorted in ((table, True), (table.sample(frac=1, random_state=0), False)):
        rows.to_csv("t.csv", index=False)
        found = find_leaks(Table(path="t.csv", target="label").samples)
        assert (found.time_order == f"they are sorted by {next(iter(column))!r}") == is_sorted


def test_a_run_and_its_report_give_a_way_out_that_works(qkzoo, capsys, random):
    y = random.integers(0, 2, 100)
    table = noise(random, 100).assign(**{"<b>it's": y, "label": y})
    table.to_csv("t.csv", index=False)
    line = ["fit", "--model=Majority", "--data=t.csv", "--data.target=label"]
    line += ["--data.test_fraction=0"]  # Its report has no figures to draw.
    assert main([*line, "--data.ignore", "[a]", "--out", "run"]) == 0
    (notice,) = [each for each in capsys.readouterr().err.splitlines() if "Possible leak" in each]
    page = Path("run/report.html").read_text("utf-8")
    assert "Possible leak: &#34;&lt;b&gt;it&#39;s&#34; alone gives the label" in page

    option = shlex.split(notice.partition("leave it out with ")[2].partition(";")[0])
    assert main([*line, *option, "--report", "false"]) == 0
    printed = capsys.readouterr().err
    assert "of 2 features" in printed
    assert "Possible leak" not in printed


def test_a_study_in_python_has_them_among_its_notes(random):
    y = random.integers(0, 2, 100)
    X = noise(random, 100).assign(code=y)
    options = {"config": {"data.folds": 2, "data.repeats": 1}, "workers": 1}
    for result in (
        library.compare(["Majority"], X, y, **options),
        library.cross_validate("Majority", X, y, **options),
    ):
        assert "'code' alone gives the label" in result.notes[0]
        assert "drop it from X" in repr(result)
