from pathlib import Path

import pytest

from qkzoo.api.data import given_data
from qkzoo.commands.parser import CommandParser
from qkzoo.config import Recipe


@pytest.fixture(scope="module")
def read():
    parser = CommandParser.create("fit")
    return lambda line: parser.read(["--model=KANClassifier", *line.split()])[0].config["data"]


@pytest.mark.parametrize(
    ("path", "options", "kind"),
    [("t.CSV", "--data.target 6", "Table"), ("a.npz", "", "Arrays"), ("Cats", "", "ImageFolder")],
)
def test_a_path_picks_its_class(read, path, options, kind):
    Path(path).touch() if "." in path else Path(path).mkdir()
    data = read(f"{options} --data {path} --config digits/kan")
    assert data["class_path"] == f"qkzoo.datamodules.{kind}"
    assert data["init_args"]["path"] == str(Path(path).absolute())
    assert data["init_args"]["min_batches"] == 16  # the recipe's
    expected = {"data": data["class_path"], "data.path": path}
    assert given_data(None, None, None, Path(path), {}).options == expected


def test_a_class_wins_over_a_folder_of_its_name(read):
    Path("Digits").mkdir()
    assert read("--data Digits")["class_path"] == "qkzoo.datamodules.Digits"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["data: t.csv\ndata.target: Größe\n", "data:\n  path: t.csv\n  target:\xa0Größe\n"]
)
def test_a_config_may_name_only_a_path(read, text, encoding):
    Path("c.yaml").write_text(text, encoding)
    for data in (read("--config c.yaml"), Recipe.read(Path("c.yaml")).config["data"]):
        assert data["class_path"] == "qkzoo.datamodules.Table"
        assert Path(data["init_args"]["path"]).name == "t.csv"
        assert data["init_args"]["target"] == "Größe"
