import numpy as np
import pytest

import graphrt as gr
from graphrt.testing import Case, Raises, assert_matches, check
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


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("count", [None, 700, 50_000])
def test_segment_sums_of_a_long_vector(mode, dtype, count):
    rng = np.random.default_rng(0)
    ids, data = rng.integers(0, 600, 20_000), rng.integers(-99, 99, (20_000, 1)).astype(dtype)
    expected = np.zeros((count or 600, 1), dtype)
    np.add.at(expected, ids, data)

    def sums(data, ids):
        return gr.geometric.segment_sum(data, ids, count)

    check(Case("sums", sums, (data, ids), expected), mode)
    ids[7] = -1
    check(Case("sums", sums, (data, ids), Raises(IndexError, r"ids\[7\] is -1")), mode)


@pytest.mark.parametrize(
    ("left", "right"),
    [((9, 1, 60_001), (1,)), ((180_001, 3), (3,)), ((7, 300, 301), (7, 1, 1)), ((800, 1), (701,))],
)
@pytest.mark.usefixtures("on_cpu")
def test_large_inputs_broadcast_as_small_ones(left, right):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal(left, np.float32), rng.integers(-1, 2, right, np.int8)
    assert_matches(gr.maximum(x, y).numpy(), np.maximum(x, y))
    assert_matches(gr.clip(x, y, 1).numpy(), np.clip(x, y, 1))
    assert_matches(gr.flip(x, -1).numpy(), x[..., ::-1])
