import os
import subprocess
import sys

import pytest
import torch

from qkzoo._native.environment import variables_restored

FIRST_USE = """
import logging, os
import numpy as np, torch

def state():
    return dict(os.environ), logging.root.level, logging.root.handlers[:], torch.get_num_threads()

before = state()
import qkzoo

X = np.random.default_rng(0).random((40, 4))
options = {"trainer.max_epochs": 1, "data.folds": 2, "data.repeats": 1}
qkzoo.compare(["QCNN", "Logistic"], X, X[:, 0] > 0.5, config=options, workers=1, progress=False)
assert state() == before, os.environ.items() ^ before[0].items()
"""


@pytest.mark.skipif(
    sys.platform != "linux" or torch.cuda.device_count() > 0, reason="a variable has to stay here"
)
def test_the_first_call_of_a_process_leaves_it_as_it_was():
    # This process has made the imports already, and would pass their variables on.
    kept = ("PATH", "HOME", "PYTHONPATH", "OMP_NUM_THREADS")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    done = subprocess.run([sys.executable, "-c", FIRST_USE], env=environment, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


@pytest.mark.parametrize(("platform", "gpus"), [("linux", 0), ("linux", 1), ("darwin", 0)])
def test_a_variable_stays_only_where_it_prevents_a_crash(monkeypatch, platform, gpus):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    stays = {
        "KMP_DUPLICATE_LIB_OK": platform != "linux",
        "PYTORCH_NVML_BASED_CUDA_CHECK": gpus > 0,
        "CALLERS_OWN": False,
    }
    os.environ.update(dict.fromkeys(stays, "before"))
    with variables_restored():
        os.environ.update(dict.fromkeys([*stays, "ADDED"], "imported"))
    assert "ADDED" not in os.environ
    for name, is_kept in stays.items():
        assert os.environ[name] == ("imported" if is_kept else "before")
