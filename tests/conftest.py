"""Miniature datasets in their real formats, and the real command line, run in this process."""

import json
import os
import pkgutil
import threading
from dataclasses import dataclass
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import miniatures
import numpy as np
import pytest
import torch

from qkzoo.cli import main
from qkzoo.layers.preprocessing import fit_preprocessing

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for module in pkgutil.iter_modules(miniatures.__path__, "miniatures."):
        pkgutil.resolve_name(f"{module.name}:write")(root)
    return root


@pytest.fixture(autouse=True)
def isolated(data_root, tmp_path, monkeypatch):
    """Run each test in an empty folder, on the miniature data, with its own environment."""
    monkeypatch.chdir(tmp_path)
    before = dict(os.environ)
    os.environ.update(QKZOO_DATA=str(data_root), WANDB_MODE="offline", COLUMNS="120")
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def calibrate():
    """Fit a network's preprocessing and BatchNorm statistics to some inputs, for eval mode.

    Without that, an untrained network gives almost the same output for every input.
    """

    def calibrate(network, inputs):
        fit_preprocessing(network, lambda: [inputs])
        torch.optim.swa_utils.update_bn([inputs], network)
        return network.eval()

    return calibrate


@pytest.fixture
def server(tmp_path):
    """A loopback server of the folder ``served``."""
    (tmp_path / "served").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data is not beside the checkout")
    return SHARED_DATA


@pytest.fixture
def shapes(tmp_path):
    """90 images of 8x8 pixels in three named classes, as X and y."""
    labels = np.arange(90) % 3
    path = tmp_path / "shapes.npz"
    np.savez(
        path,
        X=miniatures.class_images(labels, (8, 8)),
        y=np.array(["dark", "grey", "light"])[labels],
    )
    return path


@pytest.fixture
def tiny(shapes):
    """The options of a run that takes a moment."""
    return f"--config digits/baseline --data Arrays --data.path {shapes} --trainer.max_epochs 2"


@dataclass
class CommandLine:
    capsys: pytest.CaptureFixture

    def __call__(self, line, *more):
        """Run a command that must succeed, and return what it printed."""
        status = self._run(line, *more)
        printed = self.capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    def refuses(self, line, *more):
        """Run a command that must fail with one line, and return that line."""
        status = self._run(line, *more)
        last = self.capsys.readouterr().err.splitlines()[-1]
        assert status != 0
        assert last.startswith("qkzoo: error: ")
        return last

    @staticmethod
    def _run(line, *more):
        """A report takes seconds, so only a line that says ``--report true`` gets one."""
        command, *args = *line.split(), *map(str, more)
        skip = ["--report=false"] if command in ("fit", "cv", "compare") else []
        return main([command, *skip, *args])

    @staticmethod
    def metrics(folder):
        return json.loads(Path(folder, "metrics.json").read_bytes())


@pytest.fixture
def qkzoo(capsys):
    return CommandLine(capsys)
