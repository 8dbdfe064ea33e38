import torch

from qkzoo.layers.backbones.memory import _Recycler

SIZE = _Recycler.SMALLEST


def test_memory_is_reused_only_after_its_last_view_has_gone():
    recycler = _Recycler()
    array = recycler.empty(2, SIZE)
    address, view = array.ctypes.data, torch.from_numpy(array.T)[1:].detach()
    del array
    other = recycler.empty(2, SIZE)
    assert other.ctypes.data != address
    del view
    assert recycler.idle_size == 2 * SIZE
    assert recycler.empty(SIZE, 2).ctypes.data == address


def test_idle_memory_is_bounded():
    recycler = _Recycler()
    recycler.MOST_IDLE = 5 * SIZE
    for size in range(SIZE, 7 * SIZE, SIZE // 2):
        recycler.empty(size)
        held = sum(block.size for blocks in recycler.idle.values() for block in blocks)
        assert held == recycler.idle_size <= 5 * SIZE


def test_arrays_start_on_a_cache_line():
    arrays = [_Recycler().empty(size) for size in (1, 7, SIZE, SIZE + 3, 100 * SIZE)]
    assert [array.ctypes.data % 64 for array in arrays] == [0] * 5
