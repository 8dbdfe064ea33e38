import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from qkzoo.runs.executors import START_METHOD, LocalExecutor

pytestmark = pytest.mark.skipif(START_METHOD != "fork", reason="the tasks are not importable")


def work(task):
    if task == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if task == "refused":
        raise ValueError("not this")
    return os.getpid(), torch.get_num_threads()


def test_a_task_that_fails_or_is_killed_costs_no_other():
    with LocalExecutor(2) as executor:
        names = ["a", "killed", "refused", "b", "c"]
        futures = {name: executor.submit(work, name) for name in names}
    assert "status -9" in str(futures.pop("killed").exception())
    assert str(futures.pop("refused").exception()) == "not this"
    pids, threads = zip(*(future.result() for future in futures.values()), strict=True)
    assert os.getpid() not in pids
    assert set(threads) == {1}


def test_a_shared_argument_is_not_pickled():
    unpicklable = [lambda: None] * 3
    with LocalExecutor(1, shared=[unpicklable]) as executor:
        assert executor.submit(len, unpicklable).result() == 3


def test_a_killed_study_leaves_no_worker_and_resumes_to_the_results_of_a_serial_cv(qkzoo, shapes):
    options = f"digits/baseline --data Arrays --data.path {shapes} --data.folds 2 --report false"
    options += " --data.repeats 1 --trainer.max_epochs 6 --data.batch_size 16"
    line = f"compare {options}"
    command = [sys.executable, "-m", "qkzoo", *line.split(), "--workers", "2", "--out", "cut"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    while not any(Path("cut").glob("*/*/last.ckpt")):
        assert process.poll() is None
        time.sleep(0.005)
    process.kill()
    process.communicate()  # The workers hold the pipe open for as long as they live.
    assert not any(Path("cut").rglob("metrics.json"))
    qkzoo(f"{line} --workers 2 --out cut --resume")
    qkzoo(f"cv --config {options} --workers 1 --out whole")
    assert qkzoo.metrics("cut/digits-baseline") == qkzoo.metrics("whole")
