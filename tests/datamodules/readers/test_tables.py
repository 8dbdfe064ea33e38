"""From a file to a typed DataFrame."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from qkzoo.datamodules import Table
from qkzoo.datamodules.readers.positions import named_by_position
from qkzoo.datamodules.readers.tables import read_table
from qkzoo.errors import InputError

NAN = float("nan")


def write(text, name="t.csv"):
    Path(name).write_bytes(text.encode())
    return Path(name)


def column(cells, delimiter=",", before=(), **options):
    """Read one column, after any number of plain rows, as ``Table`` does."""
    rows = [f'"{cell}"' if delimiter in cell else cell for cell in [*before, *cells]]
    path = write("".join(f"{cell}{delimiter}y\n" for cell in ["x", *rows]))
    return read_table(path, ["y"], as_text=["y"]).frame(["x"], **options)["x"][len(before) :]


def load(text, name="t.csv", **options):
    return Table(path=str(write(text, name)), **{"target": "kind", **options}).load()


@pytest.mark.parametrize("before", [[], ["7"] * 100], ids=["on top", "far down"])
@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1.5", "", "NA", "?", "n/a"], ",", [1.5, NAN, NAN, NAN, NAN]),
        (["1.5", " ?", ".", "None"], ",", [1.5, NAN, NAN, NAN]),
        (["1.200", "950"], ",", [1.2, 950]),
        (["1.200", "0.5"], ";", [1.2, 0.5]),
        (["1,234", "2,5"], ";", [1.234, 2.5]),
        (["1.200", "12.345,5"], ";", [1200, 12345.5]),
        (["1,200", "12,345.5"], ",", [1200, 12345.5]),
        (["1\N{NO-BREAK SPACE}200,5", "-3e2"], ";", [1200.5, -300]),
        (["\uff0d\uff11\uff0e\uff15", "2"], ",", [-1.5, 2]),
        (["1700000001", "1700000002"], ",", [1700000001, 1700000002]),
    ],
)
def test_numbers_are_read_as_they_are_meant(cells, delimiter, expected, before):
    np.testing.assert_array_equal(column(cells, delimiter, before), expected)


@pytest.mark.parametrize("before", [[], ["7"] * 100], ids=["on top", "far down"])
@pytest.mark.parametrize(
    ("cells", "delimiter", "cause"),
    [
        (["1.200", "950", "15.300"], ";", "decimals or a thousands separator"),
        (["1.200", "950"], "\t", "decimals or a thousands separator"),
        (["1,200", "950"], ",", "decimals or a thousands separator"),
        (["1,030", "1.5", "2.25"], ",", "decimals or a thousands separator"),
        (["1,5", "1.5", "2.5"], ";", "another decimal mark"),
        (["oops", "1", "2"], ",", "not a finite number.*--data.categorical"),
        (["inf", "1", "2"], ",", "not a finite number"),
        (["<0.1", "1.5", "2"], ",", "a unit or a sign"),
        (["1.5 g", "2.5 mg", "3.5 mg"], ",", "a unit or a sign"),
    ],
)
def test_a_doubtful_number_is_refused_by_its_line(cells, delimiter, cause, before):
    with pytest.raises(InputError, match=f"line {len(before) + 2}: 'x' holds .*{cause}"):
        column(cells, delimiter, before)


def test_measurements_that_are_mostly_a_word_are_no_categories():
    with pytest.raises(InputError, match="'ND'"):
        column(["ND"] * 30 + [f"{k}.5" for k in range(12)])


def test_a_unit_in_every_cell_is_dropped():
    assert column(["1.5 mg", "20 mg"]).tolist() == [1.5, 20]
    assert column(["$1,200.50", "$3.25"]).tolist() == [1200.5, 3.25]
    assert column(["12.5%", "50%"]).tolist() == [0.125, 0.5]


def test_another_column_may_prove_the_decimal_mark():
    samples = load("income;weight;kind\n1.200;1,5;a\n950;2;b\n15.300;3;a\n870;4;b\n")
    assert samples.inputs[:, 0].tolist() == [1200, 950, 15300, 870]


def test_text_becomes_categories_with_gaps():
    found = column([" b", "None", "?", "b ", "", "Na", "1st"])
    assert found.cat.categories.tolist() == ["1st", "Na", "None", "b"]
    assert found.cat.codes.tolist() == [3, 2, -1, 3, -1, 1, 0]
    with pytest.raises(InputError, match="line 2: 'x' holds 'b'"):
        column(["b", "c"], infer=False)


def test_codes_keep_their_spelling():
    samples = load("zip,kind\n007,a\n7.0,b\n7,a\nX,b\n", categorical=["ZIP"])
    assert (samples.categories, samples.inputs.ravel().tolist()) == (
        [["007", "7", "X"]],
        [0, 1, 1, 2],
    )


ROWS = [f"{k % 7}.5,{k % 3},{'ab'[k % 2]}" for k in range(24)]


def with_first(name, cell):
    return "\n".join([name, *(f"{cell(k)},{row}" for k, row in enumerate(ROWS))])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (with_first('"","x","y","kind"', lambda k: f'"{k + 1}"'), "the row names"),
        (with_first('"x","y","kind"', lambda k: f'"car {k}"'), "the row names"),
        (with_first("x,y,kind", lambda k: k + 1).replace(",", " "), "the row names"),
        (with_first("id,x,y,kind,", lambda k: 10**18 + k), "'id' (an id)"),
        (with_first("n,x,y,kind", lambda k: k * 5 % 24), "'n' (an id)"),
        (with_first("who,x,y,kind", lambda k: f"Person {k}"), "'who' (text that never repeats)"),
        (with_first("day,x,y,kind", lambda k: f"0{k % 3 + 1}.02.2024"), "'day' (dates)"),
        (with_first("blank,x,y,kind", lambda k: "NA"), "'blank' (empty)"),
        ("\n".join(["x,y,kind", "mm,kg,", *ROWS, "1,2,NA"]), "2 rows from line 2 on (the class is"),
    ],
    ids=range(9),
)
def test_what_is_no_feature_is_left_out_with_a_line(text, said, caplog):
    with caplog.at_level("INFO", "qkzoo"):
        samples = load(text)
    assert (samples.feature_names, samples.class_names) == (["x", "y"], ["a", "b"])
    assert samples.inputs.tolist() == [[k % 7 + 0.5, k % 3] for k in range(24)]
    assert [said in line for line in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("\n".join(ROWS), {}, "no header.*--data.header false.*1 to 3"),
        ("\n".join(ROWS), {"target": "b"}, "no header, as line 1"),
        ("0.5,0\n" * 30 + "0.25,1\n0.75,0\n" * 9, {"target": "1"}, "no header, as line 1"),
        ("p,x,s\ne,x,y\np,b,s\ne,b,y\n", {"target": "p"}, "no header"),
        ("\n".join([*ROWS[:3], "x,y,kind", *ROWS]), {}, "data on line 1, above the header"),
        ("\n".join(["x,y,kind", *ROWS] * 2), {}, "line 26 repeats the header"),
        ("\n".join(["x,y,kind", *ROWS]), {"target": 3, "header": False}, "seems to have a header"),
        ("\n".join(ROWS), {"header": False}, "named 1 to 3"),
        ("\n".join(["x,y,kind", *ROWS * 4, "", "1.5,a"]), {}, "line 99 has fewer cells"),
        ('n,x,kind\nok,1,a\n",2,b\nok,3,a\n",4,b\nok,5,b\n', {"ignore": ["n"]}, "quote on line 3"),
        ("x,y,kind\n" + "\n".join(ROWS), {"encoding": "utf-9"}, "'utf-9' is unknown"),
        ("é,y,kind\n" + "\n".join(ROWS), {"encoding": "ascii"}, "not ascii text"),
        (with_first("id,x,y,kind", lambda k: min(k, 22)), {}, "an id that repeats"),
    ],
    ids=range(13),
)
def test_the_true_cause_is_named(text, options, cause):
    with pytest.raises(InputError, match=cause):
        load(text, **options)


@pytest.mark.parametrize(("header", "target"), [("0,1,2", "2"), ("400,410,a", "a"), ("x,y,b", "b")])
def test_a_header_may_hold_numbers_or_a_class(header, target):
    text = "\n".join([header, *ROWS])
    if header.startswith("400"):
        text = "\n".join(["390," + header, *("0.5," + row for row in ROWS)])
    assert len(load(text, target=target).labels) == 24


def test_a_cell_may_span_lines():
    text = 'note,x,kind\n"one,\ntwo",1,a\nok,2,b\nok,3,a\nok,z,b\n'
    assert load(text.replace("z", "4")).categories[0] == ["ok", "one,\ntwo"]
    with pytest.raises(InputError, match="line 6"):
        load(text)


def test_without_a_header_columns_are_numbered():
    np.savetxt("t.txt", [[0.5, 3, 0], [1.5, 4, 1], [2.5, 3, 0], [3.5, 4, 1]], header="My data")
    text = Path("t.txt").read_text().replace("# My data", "Title")
    samples = load(text, header=False, target=3, ignore=[2])
    assert (samples.feature_names, samples.class_names) == (["1"], ["0", "1"])
    assert samples.inputs.ravel().tolist() == [0.5, 1.5, 2.5, 3.5]


def test_arff_declares_its_categories():
    lines = ["% a, b", "@RELATION r", "@attribute 'the x' REAL", "@attribute code {1, 2}"]
    lines += ["@attribute kind {'a, b', c}", "@data", "1.5, 2, 'a, b'", "% note", "?,1,c"]
    samples = load("\n".join([*lines, "3,?,'a, b'", "4,1,c"]), "t.arff")
    assert (samples.feature_names, samples.categories) == (["the x", "code"], [None, ["1", "2"]])
    assert samples.class_names == ["a, b", "c"]
    np.testing.assert_array_equal(samples.inputs, [[1.5, 1], [NAN, 0], [3, NAN], [4, 0]])


def test_a_workbook_keeps_merged_cells_and_its_own_decimals():
    book = Workbook()
    for row in [["x", "y", "kind"], [1.234, "1,5", "a"], [2, "2,5"], [3, 4, "b"], [4, 5]]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.active.merge_cells("C4:C5")
    book.save("t.xlsx")
    samples = Table(path="t.xlsx", target="kind", ignore=["y"]).load()
    assert (samples.labels.tolist(), samples.inputs[0, 0]) == ([0, 0, 1, 1], 1.234)
    with pytest.raises(InputError, match=r"row 2: 'x' holds '1\.234'"):  # and never 1,234
        Table(path="t.xlsx", target="kind").load()


@pytest.mark.parametrize("row", ["a,1,2,9", "1,2,9", "1,2", "a,1,2,9,", "1,2,", "1"])
def test_new_rows_without_a_header_are_matched_by_their_width(row):
    def read():
        table = read_table(write(row), header=False)
        return named_by_position(table, ["kind", "x", "y", "id"], ["y", "x"], "kind")

    if row == "1":
        with pytest.raises(InputError, match="has 1 columns"):
            read()
    else:
        assert read().frame(["y", "x"]).to_numpy().tolist() == [[2, 1]]


def test_an_empty_last_column_that_would_shift_the_others_is_refused():
    table = read_table(write("1,2,\n"), header=False)
    with pytest.raises(InputError, match="unclear which column is which"):
        named_by_position(table, ["kind", "x", "y"], ["x", "y"], "kind")


def test_a_model_of_a_file_without_a_header_predicts_rows_without_its_target(qkzoo):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)))
    frame.insert(0, "kind", np.where(frame[0] > 0, "a", "b"))
    frame.assign(site=["north", "south", None, "east"] * 10).to_csv(
        "t.data", header=False, index=False
    )
    data = "--data t.data --data.header false --data.target 1"
    qkzoo(f"fit --model KANClassifier {data} --trainer.max_epochs 1 --out run")
    write("".join(line[2:] for line in Path("t.data").read_text().splitlines(True)), "new.data")
    qkzoo("predict --ckpt_path run/best.ckpt --input new.data")
    scored = pd.read_csv("run/predictions.csv")
    predicted = pd.read_csv("predictions.csv").loc[scored["index"]]
    np.testing.assert_allclose(predicted.filter(like="p_"), scored.filter(like="p_"), atol=1e-6)
