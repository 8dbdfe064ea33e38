import re
import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from miniatures import class_images
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHORT = "--data.folds 2 --data.repeats 1 --trainer.limit_train_batches 2"
SMALL_CIRCUIT = "--model.components 2 --model.layers 1"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, monkeypatch):
    Path("example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "example", raising=False)
    __import__("example")


def command_lines(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    found = (re.match(r"(?:srun |torchrun .* -m )?qkzoo (.*)", line) for line in lines)
    return [shlex.split(each[1], comments=True) for each in found if each]


@pytest.fixture
def named_files():
    """The files that the pages' commands name."""
    labels = np.arange(40) % 2
    values = np.random.default_rng(0).normal(labels[:, None], size=(40, 3))
    table = pd.DataFrame(values, columns=list("abc"))
    table.to_csv("new.csv", index=False)
    table.assign(label=labels).to_csv("mine.csv", index=False)
    table.assign(diagnosis=labels, patient=np.arange(40) % 20).to_excel("trial.xlsx", index=False)
    for number, pixels in enumerate(class_images(labels, (8, 8))):
        for folder in (Path(f"pictures/{labels[number]}"), Path("new_pictures")):
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{number}.png")
    Image.fromarray(pixels).save("digit.png")
    Path("mine.py").write_text(blocks(ROOT / "docs" / "extending.md", "python")[0])


@pytest.mark.usefixtures("named_files")
@pytest.mark.parametrize("page", [p for p in PAGES if command_lines(p)], ids=lambda p: p.name)
def test_command_lines_run(qkzoo, page):
    if page.stem in ("explain", "export"):
        qkzoo(f"fit --config digits/qcnn {SMALL_CIRCUIT} --trainer.max_epochs 1 --out RUN")
    for command, *args in command_lines(page):
        line = " ".join(args)
        if "tflite" in line and not find_spec("litert_torch"):
            continue
        if page.stem == "README" and [command, *args] in command_lines(ROOT / "docs/comparing.md"):
            continue
        if page.stem in ("jets", "results", "scale") and command != "sweep":
            args = [{"S": "0", "W": "sine", "$SLURM_ARRAY_TASK_ID": "0"}.get(a, a) for a in args]
            with suppress(SystemExit):  # A bad line fails an assertion instead.
                qkzoo(command, *args, "--print_config")
            continue
        if command in ("cv", "compare", "sweep"):
            args += SHORT.split() + ["--count=1"] * (command == "sweep")
            args += SMALL_CIRCUIT.split() * ("qcnn" in line or "hqkan" in line)
            args += ["--trainer.max_epochs=1"] * (page.stem != "extending")
        qkzoo(command, *args)
    if page.stem == "extending":
        assert qkzoo.metrics("tested")["test"]["accuracy"] > 0.8


def test_the_config_examples_run(qkzoo):
    for number, text in enumerate(blocks(ROOT / "docs" / "configs.md", "yaml")):
        Path(f"{number}.yaml").write_text(text)
    qkzoo("fit --config 0.yaml --config 1.yaml --trainer.max_epochs 1 --out run")
    assert qkzoo.metrics("run") == qkzoo.metrics("run/head")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
