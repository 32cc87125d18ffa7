"""The parallel kernels against the CPU's. Sizes follow the tiles, so that every path runs."""

import numpy as np
import pytest
from scipy import sparse

import graphrt as gr
from graphrt.backends.cuda.tiles import BATCH, FULL, PIECE, TILE, WARP
from graphrt.nn import functional as F
from graphrt.testing import assert_matches
from tests.cuda.compare import DTYPES, on, same, whole_numbers
from tests.harness import is_simulated
from tests.strategies import elements, skewed

LONG = 2 * TILE + 3
HUGE = [] if is_simulated() else [3_000_017]
ORDERED = [dtype for dtype in DTYPES if dtype != "complex64"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ORDERED)
@pytest.mark.parametrize(("shape", "axis"), [((9, 5), 1), ((TILE, 2), 0), ((2, TILE + 9), 1)])
def test_sorts(rng, dtype, shape, axis):
    x = elements(rng, shape, dtype, "wide" if axis else "ties")
    same(lambda x: (x.sort(axis), x.argsort(axis, descending=True)), x)


@pytest.mark.parametrize("spread", ["wide", "ties", "ascending", "clustered"])
@pytest.mark.parametrize("n", [LONG, *HUGE])
@pytest.mark.parametrize("share", [0, 0.1, 0.5], ids=["by groups", "by digits", "by sorting"])
def test_topk_of_any_order(rng, n, share, spread):
    with np.errstate(invalid="ignore"):
        x = elements(rng, (2, n), "float32", spread)
    same(lambda x: x.topk(max(int(n * share), 2), largest=spread != "clustered"), x)


@pytest.mark.parametrize("dtype", ORDERED)
def test_selection_in_each_dtype(rng, dtype):
    x = elements(rng, (LONG,), dtype, "wide")
    same(lambda x: (*x.topk(3), *x.topk(LONG // 9, largest=False), x.argmax(), x.argmin()), x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "axis"), [((2, LONG), 1), ((3 * WARP + 1, 3), 0), *(((n,), 0) for n in HUGE)]
)
def test_cumsum(rng, dtype, shape, axis):
    same(lambda x: x.cumsum(axis), whole_numbers(rng, shape, dtype), rounds=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max", "min", "any", "all"])
def test_reductions_in_each_dtype(rng, name, dtype):
    x = whole_numbers(rng, (5 * LONG,), dtype)
    same(getattr(gr, name), np.ones_like(x) if name == "prod" else x, rounds=True)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((37, 70), 1),
        ((2 * LONG, 3), 0),
        ((3, FULL + 1), 0),
        ((70, 2, 9), (0, 2)),
        ((9, 3, 5, 2), (0, 2)),
        *(((n // 50, 50), axis) for n in HUGE for axis in (0, 1, None)),
    ],
)
def test_reductions_over_any_axes(rng, shape, axis):
    def several(x):
        return x.sum(axis), x.max(axis, keepdim=True), (x * x).mean(axis)

    for function in several, gr.jit.to_static(several):
        same(function, whole_numbers(rng, shape, "float32"), rounds=True)


@pytest.mark.parametrize("shape", [(7, 3), (3, LONG)])
def test_rows_that_share_a_reduction(rng, shape):
    x = rng.standard_normal(shape, np.float32)
    same(lambda x: (F.softmax(x), F.layer_norm(x, shape[1]), x.logsumexp(1)), x, rounds=True)


def with_a_hub(rng, count):
    """Ids of which one has so many rows that its pieces have pieces."""
    ids = np.concatenate([skewed(rng, count, 3 * PIECE), np.full(2 * PIECE**2 + 5, count // 2)])
    return rng.permutation(ids)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("how", ["sum", "max"])
def test_segments_in_each_dtype(rng, how, dtype):
    ids, segment = np.sort(with_a_hub(rng, 9)), getattr(gr.geometric, f"segment_{how}")
    same(segment, whole_numbers(rng, (len(ids), 2), dtype), ids, rounds=True)


@pytest.mark.parametrize("width", [1, WARP + 1])
def test_fused_messages(rng, width):
    @gr.jit.to_static
    def messages(table, sources, weights, targets):
        rows = gr.gather(table, sources) * weights[:, None]
        return F.relu(gr.geometric.segment_mean(rows, targets, 20))

    targets = with_a_hub(rng, 20)
    table, weights = (whole_numbers(rng, s, "float32") for s in [(11, width), targets.shape])
    same(messages, table, rng.integers(-11, 11, len(targets)), weights, targets, rounds=True)


def test_float_sums_repeat_bit_for_bit(rng):
    ids = with_a_hub(rng, 9)
    x = rng.standard_normal(len(ids), np.float32)

    def sums(x, ids):
        return x.sum(), x.cumsum(), gr.geometric.segment_sum(x, ids)

    assert_matches(on("gpu", sums, [x, ids]), on("gpu", sums, [x, ids]))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64", "complex128"])
def test_moving_elements_of_each_size(rng, dtype):
    def moved(x, rows, columns):
        written = x.clone()
        written[rows, :, columns] = x[0, :, 0]
        picked = x[rows, :, columns], x[x != 0], gr.gather(x, rows), gr.gather(x, columns, -1)
        return *picked, written, x.transpose([0, 2, 1]), x[::-2, 1:]

    x = whole_numbers(rng, (3, WARP + 1, 2 * WARP + 3), dtype)
    same(moved, x, rng.integers(-3, 3, 7), rng.integers(0, 2, 7).astype("int32"))


def test_the_last_write_wins(rng):
    def written(x, index, values):
        x[index] = values
        return x

    same(written, np.zeros(9), rng.integers(0, 9, LONG), rng.random(LONG))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shapes", [[(2, 1, 3, 4), (5, 4, 2)], [(4,), (3, 4, 2)], [(3, 4), (4,)]])
def test_matmul(rng, dtype, shapes):
    same(gr.matmul, *(whole_numbers(rng, shape, dtype) for shape in shapes), rounds=True)


@pytest.mark.parametrize("transposed", [False, True])
def test_matmul_then_topk_in_batches(rng, transposed):
    rows = 8 if is_simulated() else 1024
    x, y = (whole_numbers(rng, (n, 3), "float32") for n in (rows, 2 * BATCH // rows + 1))
    nearest = gr.jit.to_static(lambda x, y: gr.topk(x @ (y.T if transposed else y), 3))
    same(nearest, x, y if transposed else y.T, rounds=True)


def matrix(rng, shape, nnz, dtype="float32"):
    coords = [skewed(rng, size, nnz) for size in shape]
    return gr.sparse.sparse_coo_tensor(np.stack(coords), whole_numbers(rng, (nnz,), dtype), shape)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sparse_ops_in_each_dtype(rng, dtype):
    def several(x, dense):
        csr = x.to_sparse_csr()
        return x.coalesce(), x.to_dense(), csr, csr @ dense, (csr @ csr).to_dense()

    same(several, matrix(rng, (6, 6), 2 * PIECE, dtype), np.ones((6, 2), dtype), rounds=True)


@pytest.mark.parametrize("nnz", [LONG, *HUGE])
def test_many_entries(rng, nnz):
    def several(x, dense):
        csr = x.to_sparse_csr()
        return csr, x @ dense, dense.T @ x, gr.sparse.topk(csr, 2), csr.to_sparse_coo()

    n = nnz // 9
    same(several, matrix(rng, (n, n), nnz), whole_numbers(rng, (n, 3), "float32"), rounds=True)


def test_shapes_past_64_bits(rng):
    def several(x):
        return x.coalesce(), gr.sparse.reshape(x, [5**20 * 7, 2**61, 3**25])

    x = matrix(rng, (2**61, 3**25 * 7, 5**20), 20)
    same(several, x, rounds=True)
    same(lambda i: gr.sparse_reshape(i, [2**40, 2**40], [2**20, -1]), [[2**40 - 1, 2**40]])


def test_sparse_products_in_batches(rng):
    n = int(BATCH**0.5 * 1.3)
    column, row = (sparse.csr_array(rng.integers(1, 9, shape) * 1.0) for shape in [(n, 1), (1, n)])
    best = gr.jit.to_static(lambda x, y: gr.sparse.topk(x @ y, 2))
    same(best, column, row)
    same(gr.jit.to_static(lambda x, y: gr.topk(x @ y, 2)), column, row.toarray())
    same(lambda x, y: (x.to_sparse_coo() @ y).to_dense(), column, row)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3 * PIECE + 5, *HUGE])
def test_scatters_and_repeats(rng, n, dtype):
    x, rows = whole_numbers(rng, (7, 2), dtype), whole_numbers(rng, (n, 2), dtype)

    def scatters(x, i, rows):
        return x.index_add(i, 0, rows), x.scatter(i, rows), x[:, 0].repeat_interleave(3)

    same(scatters, x, skewed(rng, 7, n), rows, rounds=dtype == "float16")


@pytest.mark.parametrize("dtype", ORDERED)
def test_searching_and_distinct_elements(rng, dtype):
    x = elements(rng, (TILE + 3,), dtype, "ties")
    same(lambda x: (gr.searchsorted(x.sort(), x), *x.unique(True, True, True), x.isin(x[:2])), x)
