import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt as gr
from graphrt.testing import assert_matches
from tests.harness import keen_threads
from tests.strategies import elements, generators, spreads, thread_counts


def stable_order(x, axis, descending):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def check_all(x, axis, descending, k):
    tensor, order = gr.to_tensor(x), stable_order(x, axis, descending)
    values = np.take_along_axis(x, order, axis)
    results = (
        gr.argsort(tensor, axis, descending),
        gr.sort(tensor, axis, descending),
        *gr.topk(tensor, k, axis, descending),
    )
    expected = order, values, values.take(range(k), axis), order.take(range(k), axis)
    assert_matches(tuple(map(np.asarray, results)), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64", "int8", "bool"])
@given(
    generators,
    st.tuples(
        st.integers(1, 20), st.integers(1, 40) | st.integers(41, 3000), st.sampled_from([1, 1, 3])
    ),
    spreads,
    st.booleans(),
    thread_counts,
)
def test_every_op_follows_numpys_stable_order(dtype, rng, shape, spread, descending, threads):
    k = int(shape[1] ** rng.random())
    with keen_threads(threads), np.errstate(invalid="ignore"):
        check_all(elements(rng, shape, dtype, spread), 1, descending, k)


@given(
    generators,
    st.integers(2, 20_000),
    st.sampled_from(["float32", "float64", "int32"]),
    spreads,
    thread_counts,
)
def test_threads_share_one_row(rng, n, dtype, spread, threads):
    with keen_threads(threads):
        check_all(elements(rng, [n], dtype, spread), 0, n % 2 == 0, int(n ** rng.random()))


@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 300_001), 1), ((1100, 515), 0), ((5, 70, 900), 1)]
)
def test_large_inputs(shape, axis):
    check_all(elements(np.random.default_rng(0), shape, "float32", "wide"), axis, True, 7)


def test_an_axis_past_the_limit_is_refused_when_built():
    with gr.static.program_guard(gr.static.Program()), pytest.raises(ValueError, match="at most"):
        gr.sort(gr.static.data("x", [2**32 + 1]))
