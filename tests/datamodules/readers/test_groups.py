from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from qkzoo.datamodules import ImageFolder, Samples
from qkzoo.datamodules.readers.groups import read_groups
from qkzoo.datamodules.samples import consecutive_splits

SPLITS = consecutive_splits({"train": 2, "test": 1})
SAMPLES = Samples(np.zeros((3, 1)), np.array([0, 1, 0]), ["a", "b"], SPLITS)


def groups(text, column=None, encoding="utf-8"):
    Path("groups.csv").write_bytes(text.encode(encoding))
    return read_groups(Path("groups.csv"), column, SAMPLES).tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "patient\nx\ny\nx\n",
        "Index; Group ;age\r\n1;y;3\r\n\r\n;;\r\n0; x;4\r\n2;x;5",
        "My study\n\nsplit,index,image_id,lesion_id\nTest,0,i,x\ntrain,1,j,y\ntrain,0,k,x\n",
    ],
)
def test_tables_as_people_save_them_give_the_same_groups(text, encoding):
    assert groups(text, encoding=encoding) == ["x", "y", "x"]


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("a,b\n1,2\n3,4\n5,6", None, "choose one with --data.group"),
        ("a,b\n1,2\n3,4\n5,6", "c", "no column 'c'"),
        ("a,b\n1,2\n3,\n5,6", "b", "line 3: 'b' is empty"),
        ("a\n1\n2", None, "2 rows below its header, but the data has 3"),
        ("index,a\n1,x\n2,y\n3,z", None, "lacks index 0"),
    ],
)
def test_unclear_tables_are_refused_by_cause(text, column, expected):
    with pytest.raises(ValueError, match=expected):
        groups(text, column)


@pytest.fixture
def pictures():
    """Two classes of four pictures, each showing its patient's number."""
    files = {}
    for number in range(8):
        file = Path("pictures", "ab"[number % 2], f"scan {number // 2}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), number % 3).save(file)
        files[file] = number % 3
    return files


@pytest.mark.parametrize(
    "spell", [str, lambda f: f"{f.parent.name}\\{f.name}", lambda f: f"{f.parent.name}/{f.stem}"]
)
def test_pictures_are_matched_to_their_groups_by_name(pictures, spell):
    lines = (f"{patient},{spell(file)}\n" for file, patient in reversed(pictures.items()))
    Path("g.csv").write_text("who,scan\n7,deleted.png\n" + "".join(lines))
    samples = ImageFolder(path="pictures", size=2, groups="g.csv").samples
    assert samples.groups.tolist() == samples.inputs[:, 0, 0, 0].tolist()


def test_a_name_that_fits_two_pictures_is_refused(pictures):
    lines = (f"{file.name},{patient}\n" for file, patient in pictures.items())
    Path("g.csv").write_text("file,group\n" + "".join(lines))
    with pytest.raises(ValueError, match=r"one row for .*scan 0.png.*with their folders"):
        _ = ImageFolder(path="pictures", size=2, groups="g.csv").samples


def test_a_count_of_the_rows_is_not_taken_for_numbered_pictures(pictures):
    for number, file in enumerate(pictures):
        file.rename(file.with_stem(str(number)))
    lines = "".join(f"{row},{7 - row}.png,{(7 - row) % 3}\n" for row in range(8))
    Path("g.csv").write_text(",file,patient\n" + lines)
    samples = ImageFolder(path="pictures", size=2, groups="g.csv").samples
    assert samples.groups.tolist() == samples.inputs[:, 0, 0, 0].tolist()
    Path("g.csv").write_text(",file,patient\n" + lines.replace(".png", ""))
    with pytest.raises(ValueError, match="could name the files"):
        _ = ImageFolder(path="pictures", size=2, groups="g.csv").samples
