"""Sparse ops against SciPy and NumPy, on random inputs with skewed rows and duplicates."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import graphrt as gr
from graphrt.testing import assert_matches
from tests.harness import keen_threads, on_gpu
from tests.strategies import generators, skewed, thread_counts

sizes, counts = st.integers(1, 60), st.integers(0, 600)
value_dtypes = st.sampled_from(["float32", "float64", "int64"])


def matrix(rng, shape, nnz, dtype="float32"):
    """Small whole numbers, whose sums are exact in any order."""
    coords = [skewed(rng, size, nnz) for size in shape]
    return sparse.coo_array((rng.integers(-4, 5, nnz).astype(dtype), coords), shape)


@given(generators, sizes, sizes, counts, value_dtypes, thread_counts)
def test_csr_is_scipys(rng, m, n, nnz, dtype, threads):
    x = matrix(rng, (m, n), nnz, dtype)
    with keen_threads(threads):
        found = gr.to_tensor(x).to_sparse_csr()
        assert_matches(found.to_dense().numpy(), x.toarray())
    expected = x.tocsr()
    assert found.crows().tolist() == expected.indptr.tolist()
    assert found.cols().tolist() == expected.indices.tolist()
    assert_matches(found.values().numpy(), expected.data)


@given(generators, st.lists(st.integers(0, 62), min_size=1, max_size=4), counts, thread_counts)
def test_coalesce_adds_in_stored_order_for_any_shape(rng, widths, nnz, threads):
    shape = [2**width for width in widths]
    indices = np.stack([rng.choice(rng.integers(0, size, 5), nnz) for size in shape])
    values = rng.standard_normal((nnz, 1 + nnz % 3), np.float32)
    values = np.round(9 * values) + 0 if on_gpu() else values  # which adds in another order
    with keen_threads(threads):
        found = gr.sparse.sparse_coo_tensor(indices, values, [*shape, values.shape[1]]).coalesce()
    distinct, labels = np.unique(indices, axis=1, return_inverse=True)
    sums = np.zeros((distinct.shape[1], values.shape[1]), np.float32)
    np.add.at(sums, labels, values)
    assert_matches((found.indices().numpy(), found.values().numpy()), (distinct, sums))


@given(generators, sizes, sizes, st.sampled_from([1, 3, 8, 33, 64, 300]), counts, thread_counts)
def test_products_are_scipys(rng, m, k, n, nnz, threads):
    dtype = ["float32", "float64"][n % 2]
    a, b = matrix(rng, (m, k), nnz, dtype), matrix(rng, (k, n), nnz, dtype)
    expected = (a @ b).toarray()
    with keen_threads(threads):
        for x, y in (a, b), (a.tocsr(), b.tocsr()):
            x, y = gr.to_tensor(x), gr.to_tensor(y)
            for product in x @ y, x @ y.to_dense(), x.to_dense() @ y:
                np.testing.assert_array_equal(product.to_dense(), expected, strict=True)
            assert (x @ y).nnz() == (x @ y).to_sparse_coo().coalesce().nnz()


@given(generators, st.sampled_from([1, 5, 64]))
def test_sums_do_not_depend_on_the_threads(rng, width):
    x = matrix(rng, (50, 50), 2000)
    x.data = rng.standard_normal(2000, np.float32)
    x, dense = gr.to_tensor(x), rng.standard_normal((50, width), np.float32)
    results = []
    for threads in 1, 5:
        with keen_threads(threads):
            products = x @ dense, x.to_sparse_csr() @ dense, x @ x
            results.append(tuple(product.to_dense().numpy() for product in products))
    assert_matches(*results)


@given(
    generators, sizes, st.integers(1, 300), counts, st.integers(0, 40), value_dtypes, thread_counts
)
def test_topk_orders_each_row_by_value_then_column(rng, m, n, nnz, k, dtype, threads):
    x = matrix(rng, (m, n), nnz, dtype).tocsr()
    identity = gr.to_tensor(np.eye(n, dtype=dtype)[::-1]).to_sparse_csr()
    with keen_threads(threads):  # the product leaves each row in descending order of columns
        found = gr.sparse.topk(gr.to_tensor(x) @ identity, k).to_scipy()
    for row in range(m):
        span, got = slice(*x.indptr[row : row + 2]), slice(*found.indptr[row : row + 2])
        expected = sorted(zip(-x.data[span], n - 1 - x.indices[span]))[:k]
        assert list(zip(-found.data[got], found.indices[got])) == expected


@given(generators, st.lists(st.integers(1, 30_000), min_size=1, max_size=4), counts, thread_counts)
def test_sparse_reshape_is_ravel_then_unravel(rng, old, nnz, threads):
    new = [math.prod(part.tolist()) for part in np.array_split(rng.permutation(old), 1 + nnz % 3)]
    offsets = rng.integers(0, math.prod(old), nnz)
    with keen_threads(threads):
        found, _ = gr.sparse_reshape(np.stack(np.unravel_index(offsets, old), 1), old, new)
    assert_matches(found.numpy(), np.stack(np.unravel_index(offsets, new), 1))
