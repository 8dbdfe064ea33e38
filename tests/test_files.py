import csv

import numpy as np
import pytest

from qkzoo.files import Named, atomic, write_columns, write_csv


def test_a_failed_write_leaves_the_old_file_and_no_scraps(tmp_path):
    path = tmp_path / "best.ckpt"
    path.write_text("old")

    def fail():
        with atomic(path) as scratch:
            scratch.write_text("ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("best.ckpt", "old")]


def test_text_is_never_a_spreadsheet_formula_but_numbers_stay(tmp_path):
    write_csv(tmp_path / "t.csv", ["=a"], [["=1+1", "@x", "-1+2", "-1", -2.5, "a,b", "é"]])
    rows = list(csv.reader((tmp_path / "t.csv").read_text("utf-8").splitlines()))
    assert rows == [["'=a"], ["'=1+1", "'@x", "'-1+2", "-1", "-2.5", "a,b", "é"]]


@pytest.mark.parametrize("names", [["=1+1", "é"], ["a,b", 'say "no"\nnow']])
def test_columns_read_back_as_rows_do(tmp_path, names):
    numbers = np.array([1 / 3, 1e-300, -2.5])
    write_columns(tmp_path / "a.csv", {"@name": Named(np.array([1, 0, 1]), names), "p": numbers})
    write_csv(tmp_path / "b.csv", ["@name", "p"], zip([names[1], *names], numbers, strict=True))
    with (tmp_path / "a.csv").open() as columns, (tmp_path / "b.csv").open() as rows:
        assert list(csv.reader(columns)) == list(csv.reader(rows))
