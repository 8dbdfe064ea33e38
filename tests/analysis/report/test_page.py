import html
import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from qkzoo.analysis.tables import escape_latex

NAMES = ["<b>", "a_b & 5%", "$x$", "=1+1", "$\\frac{$"]
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --no-proxy-server --dump-dom"""
# The page runs no script, so one around it reads what the browser has made of it.
INSPECTOR = """<iframe src="report.html" width="1100" height="800"></iframe><pre id="seen"></pre>
<script>onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  seen.textContent = JSON.stringify({
    headings: all("h2").map(heading => heading.innerText),
    cells: all("td").map(cell => cell.textContent),
    bold: all("b").length,
    images: all("img").map(image => Math.min(image.naturalWidth, image.width)),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    colours: all(".badge").map(badge => frames[0].getComputedStyle(badge).color),
    fetched: frames[0].performance.getEntriesByType("resource").map(entry => entry.name),
  });
};</script>"""


@pytest.fixture
def runs(fake_cv):
    return [fake_cv(name, 1 + 2 * k, names=NAMES) for k, name in enumerate(NAMES[:4])]


def test_names_stay_text_in_every_file_and_torch_is_not_needed(runs):
    command = [sys.executable, "-X", "importtime", "-m", "qkzoo", "report", *runs, "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(torch|lightning)$", done.stderr, re.M)
    assert all(name in done.stdout for name in NAMES[:4])

    page = Path("out/report.html").read_text("utf-8")
    assert "<b>" not in page
    svgs = dict(re.findall(r'<figure id="(\w+)".*?svg\+xml;base64,([^"]+)', page, re.S))
    order = ["learning", "roc", "folds", "confusion", "calibration", "size", "backbones"]
    assert list(svgs) == [*order, "differences"]
    for name in order:
        texts = set(ElementTree.fromstring(b64decode(svgs[name])).itertext())
        assert texts >= set(NAMES if name == "confusion" else NAMES[:4])
        assert Path(f"out/figures/{name}.pdf").read_bytes().startswith(b"%PDF")

    table, parquet = pd.read_csv("out/table.csv"), pd.read_parquet("out/table.parquet")
    assert parquet["model"].tolist() == NAMES[:4]
    assert table["model"].tolist() == [*NAMES[:3], "'=1+1"]
    assert table["auc_macro"].tolist() == pytest.approx(parquet["auc_macro"].tolist())
    assert len(pd.read_parquet("out/comparisons.parquet")) == 6
    assert r"a\_b \& 5\% & 0." in Path("out/table.tex").read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<b>", r"\textless{}b\textgreater{}"),
        ("$x$ #1", r"\$x\$ \#1"),
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("[-0.1, -0.2]", "{[}$-$0.1, $-$0.2{]}"),
        ("qc-5\n\n^~", r"qc-5 \textasciicircum{}\textasciitilde{}"),
    ],
)
def test_latex_gets_text(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.skipif(BROWSER is None, reason="chromium is not on PATH")
def test_a_browser_shows_the_page_with_nothing_beside_it(qkzoo, runs, server, tmp_path):
    qkzoo("report --out out", *runs)
    shutil.copy("out/report.html", "served")
    Path("served/index.html").write_text(INSPECTOR)
    flags = FLAGS.split()
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags, f"--user-data-dir={tmp_path / 'profile'}", server]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=900).stdout
    seen = json.loads(html.unescape(re.search(r'id="seen">(.*?)</pre>', dom, re.S)[1]))
    assert seen["headings"] == ["Verdict", "Results on test", "Figures"]
    assert set(seen["cells"]) >= set(NAMES)
    assert len(seen["images"]) == 8
    assert min(seen["images"]) > 300
    assert len(set(seen["colours"])) == 2  # of "better" and of "no evidence"
    assert (seen["bold"], seen["overflow"], seen["fetched"]) == (0, 0, [])
