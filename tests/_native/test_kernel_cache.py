import importlib.util
from pathlib import Path

import numba
import pytest

KERNEL = "from qkzoo._native.jit import compiled\n@compiled\ndef triple(x): return 3 * x"
DAMAGES = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "still a pickle": lambda content: content.replace(b"triple", b"tripel"),
}


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Return the kernel as a new process would have it: with nothing in memory."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "kernels.py"
    source.write_text(KERNEL)

    def fresh():
        spec = importlib.util.spec_from_file_location("kernels", source)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.triple

    return fresh


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_compiled_again_and_replaced(fresh, suffix, damage):
    assert fresh()(2) == 6
    (file,) = Path("cache").rglob(f"*.{suffix}")
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    for loaded in (0, 1):
        kernel = fresh()
        assert kernel(2) == 6
        assert sum(kernel.stats.cache_hits.values()) == loaded


def test_a_file_of_another_signature_is_not_run(fresh):
    kernel = fresh()
    assert (kernel(2), kernel(0.5)) == (6, 1.5)
    for_integers, for_floats = sorted(Path("cache").rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert fresh()(0.5) == 1.5


def test_a_kernel_runs_even_if_its_file_cannot_be_replaced(fresh):
    fresh()(2)
    (file,) = Path("cache").rglob("*.nbi")
    file.unlink()
    file.mkdir()
    assert fresh()(2) == 6
