import numpy as np
import pytest

import graphrt as gr
from graphrt.testing import assert_matches
from tests.harness import keen_threads


@pytest.mark.parametrize("axis", [None, 0, 1, 3, (0, 1), (1, 3)])
def test_large_reductions_are_accurate_and_repeat_for_any_threads(axis):
    x = np.random.default_rng(0).random((3, 7001, 1, 29), np.float32)
    results = []
    for threads in 1, 5:
        with keen_threads(threads):
            results.append((gr.mean(x, axis, keepdim=True).numpy(), gr.max(x, axis).numpy()))
    assert_matches(*results)
    np.testing.assert_allclose(results[0][0], x.mean(axis, np.float64, keepdims=True), 1e-6)
    np.testing.assert_array_equal(results[0][1], x.max(axis), strict=True)


@pytest.mark.parametrize("width", [(), (3,), (70,), (2, 5)])
@pytest.mark.usefixtures("on_cpu")
def test_segment_sums_are_add_at_for_any_threads(width):
    rng = np.random.default_rng(0)
    ids, data = (rng.random(3000) ** 4 * 50).astype(int), rng.standard_normal((3000, *width))
    expected = np.zeros((ids.max() + 1, *width))
    np.add.at(expected, ids, data)
    for threads in 1, 5:
        with keen_threads(threads):
            assert_matches(gr.geometric.segment_sum(data, ids).numpy(), expected)
