from importlib.util import find_spec

from qkzoo.quantum.compiler.reads import MACHINERY


def test_the_modules_that_are_not_watched_exist():
    assert [name for name in MACHINERY if find_spec(name) is None] == []
