from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qkzoo.datamodules import Table

CLEAN = "Größe,dose,kind\n1.5,-2,bénin\n2.25,30,malin\n0.125,4,malin\n7,5,bénin\n"
VALUES = [[1.5, -2], [2.25, 30], [0.125, 4], [7, 5]]


def load(text, encoding="utf-8", **options):
    Path("t.csv").write_bytes(text.encode(encoding))
    return Table(path="t.csv", **{"target": "kind", **options}).samples


def assert_clean(samples):
    assert samples.inputs.tolist() == VALUES
    assert [name.casefold() for name in samples.feature_names] == ["grösse", "dose"]
    assert (samples.class_names, samples.labels.tolist()) == (["bénin", "malin"], [0, 1, 1, 0])


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    kind = np.arange(60) % 3
    columns = {"width": kind + random.normal(0, 0.2, 60), "cost $_x$": random.normal(size=60)}
    return pd.DataFrame({**columns, "kind": np.array(["a", "b", "c"])[kind]})


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace("bénin", ' "bénin" ').replace("30", "+3E1"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", " , ").replace("dose", "DOSE").replace("kind", "Kind"),
        CLEAN.replace("-", "\N{MINUS SIGN}").replace("é", "e\N{COMBINING ACUTE ACCENT}", 1),
        "Trial 7, second arm, all sites, 2024\nExported by,me\n\n" + CLEAN,
    ],
)
def test_tables_as_people_save_them_give_the_same_samples(text):
    assert_clean(load(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_give_the_same_samples(encoding):
    assert_clean(load(CLEAN, encoding))


def test_parquet_and_workbooks_give_the_same_samples():
    load(CLEAN)
    frame = pd.read_csv("t.csv")
    frame.astype({"kind": "category"}).set_axis([9, 3, 3, 1]).to_parquet("t.parquet")
    frame.convert_dtypes(dtype_backend="pyarrow").to_parquet("t.pq", row_group_size=2)
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"notes": ["one", "two"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    for path in ("t.parquet", "t.pq", "t.xlsx"):
        assert_clean(Table(path=path, target="kind").samples)


def test_two_sheets_with_the_target_need_a_choice(frame):
    with pd.ExcelWriter("t.xlsx") as book:
        frame.to_excel(book, sheet_name="2023", index=False)
        frame[:30].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(ValueError, match=r"--data\.sheet"):
        Table(path="t.xlsx", target="kind").load()
    assert len(Table(path="t.xlsx", target="kind", sheet="2024").samples.labels) == 30


def test_numbered_classes_sort_as_numbers_and_truth_values_count():
    samples = load("on,kind\nTRUE,10\nfalse,2.0\nTrue,2\nFALSE,10.0\n")
    assert (samples.class_names, samples.labels.tolist()) == (["2", "10"], [1, 0, 0, 1])
    assert samples.inputs.ravel().tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN.replace("30", "1e99"), "not a finite number"),
        (CLEAN.replace("2.25", '"1,030"'), "no thousands separators"),
        ('a,kind\n"1,030",x\n"2,500",y\n3,x\n4,y\n', "no thousands separators"),
        (CLEAN.replace("30,malin", "30,malin,9"), "line 3 has more cells"),
        (CLEAN.replace("dose", "Größe"), "several columns called"),
        (CLEAN.replace("kind", "type"), "no column 'kind'"),
        (CLEAN + "10.875,37,Total\n", "line 6: the class 'Total' has only this row"),
        (CLEAN + "1,2,Malin\n3,4,Malin\n", "both the classes"),
        ("group,a,kind\n1,1,x\n1,2,x\n2,3,y\n2,4,y\n", "id that repeats; make it the --data.group"),
        ("patient,a,kind\nP,1,x\nP,2,x\nQ,3,y\nQ,4,y\n", "repeats; make it the --data.group"),
        (
            "a,id,b,kind\n1,1,1,x\nhi,2,?,x\n,2,lo,y\n4,4,2,y\n",
            r"line 3: 'a' holds 'hi'.*too: 'id' \(an id that repeats\), 'b' \(not all numbers\)",
        ),
        (CLEAN.replace("Größe", ""), "has no name"),
        ("a,kind\n" + "".join(f"1,{i / 7}\n" for i in range(30)), "not of measurements"),
        ("a,kind\n1,x\n2,x\n", "needs two classes"),
        (CLEAN.replace("30,malin", '30,"malin'), "quote that opens on line 3 is never closed"),
        (CLEAN.replace(",30,malin", ""), "line 3 has fewer cells"),
        ("a,kind\n", "holds no table"),
        ("", "holds no table"),
    ],
)
def test_what_is_unclear_is_refused_by_cause(text, expected):
    with pytest.raises(ValueError, match=expected):
        load(text)


def test_a_long_header_and_a_long_cell_are_read():
    names = [f"feature {number}, mm" for number in range(2500)]
    lines = [";".join([*names, "notes", "kind"])]
    lines += [";".join([*["1,5"] * 2500, "z" * 140_000 * (k == 3), "ab"[k % 2]]) for k in range(4)]
    samples = load("\n".join(lines), ignore=["notes"])
    assert (samples.feature_names, set(samples.inputs.flat)) == (names, {1.5})


def test_columns_can_be_ignored_or_vouched_for():
    text = CLEAN.replace("dose", "id")
    assert load(text, ignore=["ID"]).feature_names == ["Größe"]
    assert load(text, features=["id", "größe"]).inputs[0].tolist() == [-2, 1.5]
    with pytest.raises(ValueError, match=r"data\.features holds 'kind'"):
        load(text, features=["id", "kind"])


def test_a_group_is_no_feature_and_never_parts_between_splits(frame):
    frame.assign(patient=np.arange(60) % 15).to_csv("t.csv", index=False)
    data = Table(path="t.csv", target="kind", group="Patient")
    assert data.samples.feature_names == ["width", "cost $_x$"]
    assert sum(len(set(rows % 15)) for rows in vars(data.split).values()) == 15


def test_predict_and_test_match_columns_by_name(qkzoo, frame):
    frame.to_csv("t.csv", index=False)
    data = "--data Table --data.path t.csv --data.target kind"
    qkzoo(f"fit --model KANClassifier {data} --trainer.max_epochs 1 --out run")
    frame.iloc[:, ::-1].rename(columns=str.upper).to_excel("new.xlsx")
    qkzoo("predict --ckpt_path run/best.ckpt --input new.xlsx --out new.csv")
    scored = pd.read_csv("run/predictions.csv")
    predicted = pd.read_csv("new.csv").set_index("input").loc[scored["index"]]
    np.testing.assert_allclose(predicted.filter(like="p_"), scored.filter(like="p_"), atol=1e-6)
    frame.assign(ID=[f"00{row}" for row in frame.index]).to_csv("named.csv")
    qkzoo("predict --ckpt_path run/best.ckpt --input named.csv --id id")
    assert pd.read_csv("predictions.csv", dtype=str)["input"][:2].tolist() == ["000", "001"]
    qkzoo("test --ckpt_path run/best.ckpt --data.path new.xlsx --out again")
    assert qkzoo.metrics("again")["test"] == qkzoo.metrics("run")["test"]
    frame.drop(columns="width").to_csv("short.csv")
    assert "no column 'width'" in qkzoo.refuses(
        "predict --ckpt_path run/best.ckpt --input short.csv"
    )


@pytest.mark.parametrize("rows", [4, 500])
@pytest.mark.parametrize(
    ("names", "encoding", "options"),
    [(["dose µg", "T °C"], "cp1252", {}), (["длина", "доза"], "cp1251", {"encoding": "cp1251"})],
)
def test_a_windows_header_keeps_its_names(rows, names, encoding, options):
    lines = [",".join([*names, "y"]), *(f"{k / 7:.2f},{k % 9},{k % 2}" for k in range(rows))]
    Path("t.csv").write_bytes("\n".join(lines).encode(encoding))
    assert Table(path="t.csv", target="y", **options).samples.feature_names == names
