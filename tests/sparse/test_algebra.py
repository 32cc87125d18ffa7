"""Sparse arithmetic and structure, against dense NumPy."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt as gr
from graphrt import sparse
from graphrt.testing.modes import check_facts
from tests.harness import keen_threads
from tests.strategies import generators, skewed, thread_counts

shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))
layouts = st.sampled_from(["coo", "coalesced", "csr", "tidy csr", "hybrid", "one row"])
counts = st.sampled_from([0, 1, 30, 900])


def drawn(rng, shape, nnz, layout):
    """A matrix with duplicates in any order, and its dense form."""
    rows, cols = skewed(rng, shape[0], nnz) * (layout != "one row"), skewed(rng, shape[1], nnz)
    values, dense = rng.integers(-3, 4, nnz).astype("float32"), np.zeros(shape, "float32")
    np.add.at(dense, (rows, cols), values)
    index = rng.choice(["int32", "int64"])
    x = sparse.sparse_coo_tensor(np.array([rows, cols], index), values, shape)
    if layout in ("csr", "one row"):
        order = rows.argsort()
        crows = rows[order].searchsorted(np.arange(shape[0] + 1)).astype(index)
        return sparse.sparse_csr_tensor(
            crows, cols[order].astype(index), values[order], shape
        ), dense
    if layout == "hybrid":
        spread = np.eye(shape[1], dtype="float32")[cols] * values[:, None]
        return sparse.sparse_coo_tensor(rows[None], spread, shape), dense
    return {"coo": x, "coalesced": x.coalesce(), "tidy csr": x.to_sparse_csr()}[layout], dense


def check(found, expected, like):
    check_facts(found)
    assert found.layout == like.layout
    np.testing.assert_array_equal(found.to_dense(), expected)


@given(generators, shapes, counts, counts, layouts, layouts, thread_counts)
def test_arithmetic(rng, shape, first, second, layout, other, threads):
    (x, a), (y, b) = drawn(rng, shape, first, layout), drawn(rng, shape, second, other)
    with keen_threads(threads):
        for found, expected in [
            (x + y, a + b),
            (x - y, a - b),
            (x * y, a * b),
            (abs(x), abs(a)),
            (x * b[0], a * b[0]),
            (x * b[:, :1], a * b[:, :1]),
            (sparse.concat([x, y]), np.vstack([a, b])),
            (sparse.concat([x, y], 1), np.hstack([a, b])),
        ]:
            check(found, expected, x)


@given(generators, shapes, counts, layouts, st.integers(0, 1), thread_counts)
def test_structure(rng, shape, nnz, layout, axis, threads):
    x, a = drawn(rng, shape, nnz, layout)
    picks, key = rng.integers(-shape[axis], shape[axis], 9), slice(*rng.integers(-40, 40, 2))
    left, right = rng.integers(-3, 4, (shape[0], 19)), rng.integers(-3, 4, (19, shape[1]))
    with keen_threads(threads):
        stored = sparse.mask_as(np.ones(shape, "f"), x).to_dense().numpy()
        for found, expected in [
            (x.T, a.T),
            (x.sum(axis, keepdim=True), a.sum(axis, keepdims=True)),
            (x.gather(picks, axis), a.take(picks, axis)),
            (x[key, 1:], a[key, 1:]),
            (sparse.masked_matmul(left, right, x), left @ right * stored),
        ]:
            check(found, expected, x)


N = 10**9


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x + x.T) * x - x / 2,
        lambda x: sparse.tanh(x).astype("float64") ** 2,
        lambda x: x.sum(0) + x.sum(1),
        lambda x: x.sum(),
        lambda x: x[5 : N // 2, -N // 2 :],
        lambda x: x[x.indices()[0]][:, x.indices()[1]],
        lambda x: gr.concat([x, x], 1).reshape([N * 2, N]),
        lambda x: sparse.softmax(x) + sparse.softmax(x, 0),
        lambda x: sparse.addmm(x, x, x.T),
    ],
)
def test_cost_follows_the_entries_and_not_the_shape(function):
    rng = np.random.default_rng(0)
    x = sparse.sparse_coo_tensor(rng.integers(0, N, (2, 1000)), rng.random(1000, "f"), [N, N])
    check_facts(function(x))  # which also compiles
    tracemalloc.start()
    try:
        assert 0 < function(x).nnz() <= 2000
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_is_same_shape():
    x = gr.ones([2, 3]).to_sparse_csr()
    assert sparse.is_same_shape(x, gr.ones([2, 3])) and not sparse.is_same_shape(x, x.T)
