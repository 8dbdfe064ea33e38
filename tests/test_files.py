import csv

import pytest

from qkzoo.files import atomic, write_csv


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
