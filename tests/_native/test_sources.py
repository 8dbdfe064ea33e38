import pytest

from qkzoo._native.sources import digest_sources

FILES = {
    "kernels/kernel.py": "import numpy\nfrom mine.kernels import step\nfrom mine.sizes import ROWS",
    "kernels/step.py": "import mine.far.constants",
    "kernels/unrelated.py": "",
    "kernels/__init__.py": "",
    "sizes/__init__.py": "ROWS = 1",
    "far/constants.py": "from mine.kernels.step import FACTOR",
}


def digest(folder, **changes):
    for name, source in (FILES | changes).items():
        (path := folder / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    return digest_sources("mine.kernels.kernel", folder / "mine/kernels/kernel.py")


@pytest.mark.parametrize("name", FILES)
def test_the_digest_follows_what_a_kernel_imports_and_nothing_else(tmp_path, name):
    changed = digest(tmp_path / "after", **{name: FILES[name] + "\nFACTOR = 2"})
    is_imported = name not in ("kernels/unrelated.py", "kernels/__init__.py")
    assert (changed != digest(tmp_path / "before")) == is_imported


@pytest.mark.parametrize("line", ["from mine.moved import ROWS", "from . import step"])
def test_an_import_that_cannot_be_followed_is_refused(tmp_path, line):
    with pytest.raises(ImportError, match="kernel"):
        digest(tmp_path, **{"kernels/kernel.py": line})
