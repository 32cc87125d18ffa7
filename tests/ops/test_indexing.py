import numpy as np
import pytest

import graphrt as gr


@pytest.mark.parametrize("size", [4, 50_000])
@pytest.mark.parametrize(
    "keep", [gr.clone, np.asarray, gr.from_dlpack, lambda x: x[None], lambda x: x.reshape([2, -1])]
)
def test_a_write_changes_nothing_else(size, keep):
    x = gr.zeros([size])
    kept = keep(x)
    x[0] = 1
    assert x[0] == 1 and not np.asarray(kept).any()
    y = gr.zeros([size]).reshape([2, -1])
    source = np.zeros(size)
    for tensor in y, gr.from_dlpack(source):
        tensor[0] = 1
    assert not source.any()


def test_a_write_spares_a_programs_constant():
    x, program = gr.zeros([2]), gr.static.Program()
    with gr.static.program_guard(program):
        y = x + gr.static.data("y", [])
    x[0] = 1
    assert gr.static.Executor().run(program, {"y": 0}, [y])[0].tolist() == [0, 0]


def test_filling_a_tensor_copies_it_no_more_than_once():
    x, addresses = gr.zeros([100, 1000]), set()
    for row in range(100):
        x[row] = row
        addresses.add(np.asarray(x).ctypes.data)
    assert len(addresses) == 1 and [row[0].item() for row in x] == list(range(100))
