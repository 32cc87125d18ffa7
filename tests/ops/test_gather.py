import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrt as gr
from graphrt.testing import assert_matches
from tests.harness import keen_threads
from tests.strategies import elements, generators, thread_counts


@settings(max_examples=150)
@given(
    generators,
    st.tuples(
        st.integers(1, 3),
        st.integers(1, 4),
        st.integers(1, 300),
        st.sampled_from([1, 1, 3, 5, 16, 37]),
    ),
    st.integers(0, 200),
    st.sampled_from(["uint8", "float16", "float32", "complex128"]),
    thread_counts,
)
def test_batches_match_take_along_axis(rng, shape, picks, dtype, threads):
    x = elements(rng, shape, dtype, "wide")
    index = rng.integers(-shape[2], shape[2], (shape[0], picks))
    with keen_threads(threads):
        found = gr.gather(x, index, 2, batch_dims=1).numpy()
    assert_matches(found, np.take_along_axis(x, index[:, None, :, None], 2))


def test_a_result_too_large_for_the_cache():
    rng = np.random.default_rng(0)
    x, index = rng.random((1000, 32), np.float32), rng.integers(0, 1000, 70_001, np.int32)
    assert_matches(gr.gather(x, index).numpy(), x[index])
