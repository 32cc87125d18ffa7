import numpy as np
import pytest

import graphrt as gr
from graphrt.backends.cpu import memory

SIZE = 123_457


def address(array):
    return array.__array_interface__["data"][0]


def test_a_freed_buffer_is_used_again_and_is_aligned():
    first = address(memory.empty((SIZE,), gr.float32))
    assert address(memory.empty((SIZE - 1,), gr.int32)) == first and first % 64 == 0


@pytest.mark.parametrize(
    "keep",
    [np.asarray, np.from_dlpack, lambda x: np.asarray(x)[5:], lambda x: memoryview(np.asarray(x))],
)
@pytest.mark.usefixtures("on_cpu")
def test_a_buffer_is_not_handed_out_while_anything_refers_to_it(keep):
    kept = keep(gr.ones([SIZE]))
    others = [gr.zeros([SIZE]) for _ in range(2 * memory.MAX_IDLE_BLOCKS)]
    assert np.all(np.asarray(kept) == 1) and not np.asarray(others[0]).any()


def test_idle_buffers_are_capped(monkeypatch):
    monkeypatch.setattr(memory, "MAX_IDLE_BYTES", 3 << 20)
    held = [memory.empty((size,), gr.int8) for size in [1 << 20] * 10 + [4 << 20]]
    held.clear()
    assert 1 << 20 <= memory.idle_bytes() <= 3 << 20
