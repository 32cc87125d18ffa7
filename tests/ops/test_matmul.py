import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt as gr
from graphrt.testing import assert_matches
from tests.harness import keen_threads
from tests.strategies import generators, thread_counts

dtypes = st.sampled_from(["float32", "float64"])


def whole_numbers(rng, shape, dtype, transposed=False):
    """Whose products are exact, and tie."""
    x = rng.integers(-2, 3, shape).astype(dtype)
    return x.mT.copy() if transposed else x


@given(
    generators,
    st.tuples(st.integers(6, 420), st.integers(60, 600), st.integers(16, 150)),
    st.tuples(st.booleans(), st.booleans()),
    dtypes,
    thread_counts,
)
def test_products_are_numpys(rng, sizes, swaps, dtype, threads):
    batches = [(), (2, 1), (3,)]
    shapes = batches[sizes[0] % 3] + sizes[:2], batches[sizes[2] % 3] + sizes[1:]
    x, y = (whole_numbers(rng, shape, dtype, swap) for shape, swap in zip(shapes, swaps))
    with keen_threads(threads):
        found = gr.matmul(x, y, *swaps)
    np.testing.assert_array_equal(
        found, (x.mT if swaps[0] else x) @ (y.mT if swaps[1] else y), strict=True
    )


@given(
    generators,
    st.sampled_from([(), (2,), (30,), (3, 70)]),
    st.sampled_from([1, 10, 3000]),
    st.booleans(),
    dtypes,
    thread_counts,
)
def test_a_streamed_topk_is_that_of_the_whole_product(rng, batch, k, largest, dtype, threads):
    x, y = (
        whole_numbers(rng, (*batch, 9), dtype),
        whole_numbers(rng, (140_000 // np.prod(batch, dtype=int) + 3001, 9), dtype),
    )
    y[rng.integers(len(y), size=3), 0] = np.nan
    y += (np.arange(len(y))[:, None] // 64) * (k == 10)  # ever better, for some rows
    best = lambda x, y: gr.topk(x @ y.T, k, largest=largest)  # noqa: E731
    with keen_threads(threads):
        found, expected = (
            f(gr.to_tensor(x), gr.to_tensor(y)) for f in (gr.jit.to_static(best), best)
        )
    np.testing.assert_array_equal(found[0], expected[0], strict=True)
    assert_matches(found[1].numpy(), expected[1].numpy())


def test_streamed_sparse_products_in_many_blocks():
    rng = np.random.default_rng(0)
    x, y = (gr.to_tensor(whole_numbers(rng, shape, "float32")) for shape in [(300, 20), (20, 3000)])
    x, rows = x.to_sparse_csr(), y.to_sparse_csr()
    both = lambda x, y: (*gr.topk(x @ y, 4), gr.sparse.topk(x @ rows, 4).to_dense())  # noqa: E731
    assert_matches(*(tuple(map(np.asarray, f(x, y))) for f in (gr.jit.to_static(both), both)))


@pytest.mark.parametrize("inner", [300, 2500])
def test_a_score_depends_on_neither_its_place_nor_the_layout(on_cpu, inner):
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((n, inner), np.float32) for n in (50, 333))
    whole = gr.matmul(x, y, transpose_y=True).numpy()
    assert gr.matmul(x[7:20], y[41:].T).numpy().tobytes() == whole[7:20, 41:].tobytes()
    assert gr.matmul(x[7], y[41:].T).numpy().tobytes() == whole[7, 41:].tobytes()
