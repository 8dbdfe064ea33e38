import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from qkzoo.experiments.workers import START_METHOD, one_thread, run_tasks

pytestmark = pytest.mark.skipif(START_METHOD != "fork", reason="the tasks are not importable")


def work(task):
    if task == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if task == "refused":
        raise ValueError("not\nthis")
    Path(task).write_text(f"{os.getpid()} {torch.get_num_threads()}")


def test_a_task_that_fails_or_is_killed_costs_no_other():
    outcomes = dict(run_tasks(work, ["a", "killed", "refused", "b", "c"], 2))
    assert "status -9" in outcomes.pop("killed")
    assert outcomes.pop("refused").splitlines()[0] == "not this"
    assert outcomes == dict.fromkeys("abc")
    pids, threads = zip(*(Path(task).read_text().split() for task in "abc"), strict=True)
    assert str(os.getpid()) not in pids
    assert set(threads) == {"1"}


def test_one_process_runs_tasks_here_on_one_thread_and_then_gives_the_threads_back():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert list(run_tasks(work, ["a"], 1)) == [("a", None)]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert Path("a").read_text() == f"{os.getpid()} 1"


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
    with one_thread():
        qkzoo(f"cv --config {options} --out whole")
    assert qkzoo.metrics("cut/digits-baseline") == qkzoo.metrics("whole")
