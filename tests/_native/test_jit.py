"""Kernels beside torch's threads, in forked workers, and in a read-only install."""

import os
import subprocess
import sys
import textwrap

import pytest

KERNEL = """
import numba
import numpy as np
from qkzoo._native.jit import Kernel

@Kernel
def threads_used(out):
    for index in numba.prange(len(out)):
        out[index] = numba.get_thread_id()

@Kernel
def double(values):
    for index in numba.prange(len(values)):
        values[index] *= 2
"""


@pytest.fixture
def run(tmp_path):
    """Run a script in a new process, beside a module of kernels."""
    (tmp_path / "kernels.py").write_text(KERNEL)

    def run(script, **variables):
        environment = {key: value for key, value in os.environ.items() if "NUMBA" not in key}
        environment |= {"NUMBA_NUM_THREADS": "3", "OMP_NUM_THREADS": "2", **variables}
        code = "import numpy as np, torch, kernels\n" + textwrap.dedent(script)
        subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True, timeout=600
        )

    return run


def test_a_kernel_uses_torchs_thread_count_and_leaves_it_alone(run):
    run("""
        out = np.zeros(60, int)
        for threads in (2, 3, 8):
            torch.set_num_threads(threads)
            kernels.threads_used(out)
            assert len(set(out)) == min(threads, 3), out
            assert torch.get_num_threads() == threads
            assert kernels.numba.get_num_threads() == 3
    """)


def test_compiling_is_logged_once_and_not_printed(run, capfd):
    run("""
        import logging.handlers

        logging.getLogger("qkzoo").setLevel(logging.INFO)
        logging.getLogger("qkzoo").addHandler(log := logging.handlers.BufferingHandler(9))
        kernels.double.serial(np.ones(1))
        assert log.buffer == []  # It is not one of qkzoo's.
        kernels.threads_used.serial.__module__ = "qkzoo.kernels"
        for dtype in (np.int32, np.int64):
            kernels.threads_used.serial(np.zeros(1, dtype))
        assert [record.msg.split()[0] for record in log.buffer] == ["Compiling"]
    """)
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kernels_run_in_forked_workers_and_python_threads(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor

        def doubled(items):
            torch.set_num_threads(2)
            values = np.array(items, float)
            kernels.double(values)
            return values.sum()

        def loaded():
            options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
            return list(torch.utils.data.DataLoader(range(4), 2, collate_fn=doubled, **options))

        torch.set_num_threads(2)
        torch.rand(500, 500).sin()  # torch's own threads have started
        assert loaded() == [2, 10]
        assert doubled([1, 2]) == 6  # and now numba's have
        assert loaded() == [2, 10]
        with ThreadPoolExecutor(3) as pool:
            assert set(pool.map(doubled, [range(1000)] * 50)) == {999_000}
    """)


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_caches_in_the_users_folder_or_not_at_all(
    run, tmp_path, home_is_writable
):
    # A file in a folder's place stops even root from writing there.
    (tmp_path / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if home_is_writable else home.touch()
    script = "values = np.ones(2); kernels.double.serial(values); assert values.sum() == 4"
    run(script, HOME=str(home), XDG_CACHE_HOME=str(home / "cache"))
    assert any(tmp_path.rglob("*.nbc")) == home_is_writable


def test_a_cached_kernel_follows_an_update_to_another_file(run, tmp_path):
    (package := tmp_path / "kernels").mkdir()
    kernel = "from kernels.factor import FACTOR\n" + KERNEL.replace("*= 2", "*= FACTOR")
    (package / "double.py").write_text(kernel)
    (package / "__init__.py").write_text("from kernels.double import double")
    for factor in (3, 40):
        (package / "factor.py").write_text(f"FACTOR = {factor}")
        run(f"values = np.ones(1); kernels.double.serial(values); assert values[0] == {factor}")


def test_a_first_run_rounds_as_the_runs_from_the_cache_do(tmp_path):
    script = (
        "import torch; from qkzoo.layers.backbones import Backbones; torch.manual_seed(0); "
        "print(Backbones('small_cnn', 1, (1, 8, 8))(torch.rand(16, 1, 1, 8, 8)).tolist())"
    )
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "OMP_NUM_THREADS": "1"}
    first, second = (subprocess.check_output([sys.executable, "-c", script], env=env) for _ in "12")
    assert any(tmp_path.rglob("*.nbc"))
    assert first == second
