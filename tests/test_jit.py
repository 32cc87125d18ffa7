from collections import namedtuple

import numpy as np
import pytest

import graphrt as gr
from graphrt.jit import to_static


def test_one_trace_serves_every_size_and_another_dtype_gets_its_own():
    traces = []
    double = to_static(lambda x: traces.append(x.dtype) or x * 2)
    for x in gr.ones([2]), np.ones(9, "f"), gr.ones([0]), gr.ones([2], "int8"):
        assert double(x).tolist() == [2] * len(x)
    assert traces == [gr.float32, gr.int8] and "multiply" in str(double.program)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * (x.shape[0] == 2),
        lambda x: sum(x[i] for i in range(len(x))),
        lambda x: x[None].squeeze(),
    ],
)
def test_python_that_reads_sizes_sees_the_real_ones(function):
    compiled = to_static(function)
    for size in 2, 3, 2:
        assert compiled(gr.ones([size])).tolist() == function(gr.ones([size])).tolist()


def test_structures_keywords_and_methods():
    Pair = namedtuple("Pair", "low high")

    class Model:
        @to_static
        def bounds(self, batch, *, scale=1.0):
            return Pair(batch["x"][0].min() * scale, {"high": batch["x"][0].max(), "tag": "kept"})

    model, batch = Model(), {"x": [gr.to_tensor([1.0, 2.0])]}
    assert model.bounds(batch) == (1, {"high": 2, "tag": "kept"})
    assert [np.signbit(model.bounds(batch, scale=zero).low) for zero in (0.0, -0.0)] == [
        False,
        True,
    ]
    assert isinstance(model.bounds.program, gr.static.Program)


@pytest.mark.parametrize(
    "use",
    [
        lambda w: w,
        lambda w: w.astype("int64"),
        gr.to_tensor,
        lambda w: gr.to_tensor([w]),
        lambda w: gr.arange(w).numel(),
        lambda w: w.item(),
        lambda w: gr.static.nn.cond(True, lambda: w, lambda: 0),
    ],
)
def test_an_update_of_an_outside_tensor_is_seen(use):
    weight = gr.to_tensor(1)
    scaled = to_static(lambda x: x * use(weight))
    assert scaled(gr.ones([1])) == 1
    weight += 1
    assert scaled(gr.ones([1])) == 2


def test_a_tensor_passed_twice_is_one_tensor():
    def bump(a, b):
        a += 1
        return b * 1

    compiled, x = to_static(bump), gr.ones([1])
    assert (compiled(x, x), compiled(gr.ones([1]), x), x) == (2, 2, 2)


def test_results_that_are_no_tensors():
    assert to_static(lambda x: x[x > 1].shape)(gr.arange(5)) == [3]
    with pytest.raises(TypeError, match="a result must be a tensor"):
        to_static(lambda x: {x})(gr.ones([1]))


def test_sparse_indices_keep_their_dtype():
    x = gr.sparse.sparse_coo_tensor(np.int32([[1]]), [1.0])
    assert to_static(lambda x: x.indices())(x).dtype == gr.int32


def test_a_dim_of_one_breaks_no_guarded_branch():
    second = to_static(lambda x: gr.static.nn.cond(x.numel() > 1, lambda: x[1], lambda: x[0]))
    assert second(gr.to_tensor([7])) == 7


def test_an_update_cannot_leave_a_branch():
    def leak(x):
        gr.static.nn.cond(x > 0, lambda: x.__iadd__(1), lambda: x)
        return x

    with pytest.raises(ValueError, match="make it one of loop_vars"):
        to_static(leak)(gr.ones([1]))


def test_updates_inside_reach_arguments_and_outside_tensors():
    calls = gr.zeros([])

    @to_static
    def bump(x):
        nonlocal calls
        x[0] = 5
        calls += 1

    x = gr.zeros([2])
    bump(x), bump(x), bump(x)
    assert x.tolist() == [5, 0] and calls.item() == 3


def test_a_python_if_points_to_cond():
    with pytest.raises(TypeError, match=r"use static\.nn\.cond"):
        to_static(lambda x: x if x.sum() > 0 else -x)(gr.ones([2]))


def test_an_unhashable_argument_is_refused():
    with pytest.raises(TypeError, match="must be a tensor or hashable; got set"):
        to_static(lambda x: x)({1})
