import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, monkeypatch):
    Path("example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "example", raising=False)
    __import__("example")


def test_the_extension_example_works_from_the_command_line(qkzoo):
    page = ROOT / "docs" / "extending.md"
    Path("mine.py").write_text(blocks(page, "python")[0])
    cv, test = (line.removeprefix("qkzoo ") for line in blocks(page, "sh")[0].splitlines())
    qkzoo(f"{cv} --data.folds 2 --optimizer.lr 0.1")
    qkzoo(f"{test} --out tested")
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
