import os
import time

import numpy as np
import pytest

from qkzoo.datamodules.readers.cache import KEPT_DAYS, cache_path, cached_array
from qkzoo.files import atomic


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").write_bytes(b"abc")
    return tmp_path / "source"


def cached(source, settings=None):
    content = source.read_bytes()
    path = cache_path(source.parent, [source], settings)
    return path, cached_array(path, [len(content)], np.uint8, [content])


def test_an_array_is_written_once_and_memory_mapped(source):
    path, _ = cached(source)
    again = cached_array(path, [3], np.uint8, [b"xyz"])
    assert isinstance(again, np.memmap)
    assert again.tobytes() == b"abc"


def test_a_changed_source_replaces_its_copy_and_other_settings_keep_theirs(source):
    old, other = cached(source)[0], cached(source, "other")[0]
    source.write_bytes(b"abcd")
    new, array = cached(source)
    assert array.tobytes() == b"abcd"
    assert set(old.parent.glob("*.npy")) == {new, other}


def test_what_is_long_unused_goes_and_nothing_else(source):
    unused, used = cached(source, "unused")[0], cached(source, "used")[0]
    with atomic(used) as killed:
        killed.write_bytes(used.read_bytes())
    foreign = used.with_name("mine.npy")
    for path in (unused, used, killed, foreign):
        path.touch()
        os.utime(path, (0, time.time() - (KEPT_DAYS + 1) * 86400))
    cached(source, "used")
    new = cached(source, "new")[0]
    assert set(new.parent.glob("*.npy")) == {used, foreign, new}


def test_an_interrupted_write_leaves_nothing_and_a_cut_file_is_rebuilt(source):
    def interrupted():
        yield b"a"
        raise KeyboardInterrupt

    path = cache_path(source.parent, [source], None)
    with pytest.raises(KeyboardInterrupt):
        cached_array(path, [3], np.uint8, interrupted())
    assert not list(path.parent.glob("*.npy"))
    whole = cached(source)[0].read_bytes()
    for length in (0, 20, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert cached(source)[1].tobytes() == b"abc"


def test_a_read_only_data_folder_is_cached_in_the_users_folder(source, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "user")
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert cache_path(source.parent, [source], None).is_relative_to(tmp_path / "user")
