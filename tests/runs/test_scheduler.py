"""Scores do not depend on where the fits run."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import qkzoo as library
from qkzoo.zoo import Classifier

X, Y = load_wine(return_X_y=True)
SHORT = {"data.folds": 3, "data.repeats": 1, "trainer.max_epochs": 2}


def scores(**options):
    noisy = library.Estimator("QCNN", components=2, layers=1, shots=50)
    with_lambda = make_pipeline(FunctionTransformer(lambda x: np.log(x)), LogisticRegression())
    study = library.compare([noisy, "lfw/hqkan", with_lambda], X, Y, config=SHORT, **options)
    return study.table.drop(columns=["seconds_per_epoch", "seconds_per_fit"])


@pytest.fixture(scope="module")
def alone():
    return scores(workers=1)


def test_local_workers_threads_and_a_standard_pool_give_the_same_scores(alone):
    pd.testing.assert_frame_equal(scores(workers=2), alone, check_exact=True)
    for pool in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, multiprocessing.get_context())):
        with pool:
            pd.testing.assert_frame_equal(scores(executor=pool), alone, check_exact=True)


@pytest.fixture
def cluster(tmp_path_factory):
    """A real scheduler on loopback, and two workers, each in an empty folder of its own."""
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=0, **local) as scheduler,
        Client(scheduler, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--host=127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads=1"]
        homes = [tmp_path_factory.mktemp("worker") for _ in range(2)]
        environment = os.environ | {"QKZOO_DATA": "no-data"}
        workers = [subprocess.Popen(command, cwd=home, env=environment) for home in homes]
        try:
            client.wait_for_workers(2, timeout=300)
            yield client, workers, homes
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_that_loses_a_worker_gives_a_lone_runs_scores_and_files(
    qkzoo, cluster, shapes, alone
):
    client, workers, homes = cluster
    line = f"compare lfw/hqkan Forest --data Arrays --data.path {shapes} --data.repeats 2"
    line += " --trainer.max_epochs 2 --model.trees 10 --model.layers 1"
    qkzoo(f"{line} --workers 1 --out alone")
    finished_at_the_kill = []

    def kill_one():
        while not any(Path("sent").glob("*/*/metrics.json")):
            time.sleep(0.005)
        workers[0].kill()
        finished_at_the_kill.extend(Path("sent").glob("*/fold-*/metrics.json"))

    threading.Thread(target=kill_one, daemon=True).start()
    qkzoo(f"{line} --cluster {client.scheduler.address} --out sent")
    assert 0 < len(finished_at_the_kill) < 20
    for model in ("lfw-hqkan", "forest"):
        assert qkzoo.metrics(f"sent/{model}") == qkzoo.metrics(f"alone/{model}")
    sent, own = ({f.relative_to(out) for f in Path(out).rglob("*")} for out in ("sent", "alone"))
    assert sent == own
    weights = [torch.load(f"{out}/lfw-hqkan/fold-3/last.ckpt") for out in ("sent", "alone")]
    torch.testing.assert_close(*(each["state_dict"] for each in weights), atol=0, rtol=0)
    pd.testing.assert_frame_equal(scores(executor=client.get_executor()), alone, check_exact=True)
    assert not [file for home in homes for file in home.iterdir()]


class Faulty(Classifier):
    def __init__(self, input_shape, num_classes):
        super().__init__(input_shape, num_classes)
        self.linear = torch.nn.Linear(1, 1)

    def forward(self, inputs):
        return int("a bug")


@pytest.mark.parametrize("command", ["cv --model", "compare Majority"])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_bug_keeps_its_traceback(qkzoo, command, workers):
    with pytest.raises(ValueError, match="a bug") as raised:
        qkzoo(f"{command} {__name__}.Faulty --data Digits --workers {workers} --out run")
    assert 'int("a bug")' in "".join(traceback.format_exception(raised.value))
