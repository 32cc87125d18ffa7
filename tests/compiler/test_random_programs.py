"""Random programs give the same results or error eagerly, unoptimised, optimised and saved."""

import numpy as np
import pytest
from hypothesis import given, settings

import graphrt as gr
from graphrt.testing.modes import reloaded
from tests.harness import keen_threads
from tests.strategies import generators

DECLARED = {
    "a": ([None, None], "float32"),
    "b": ([None, None], "int32"),
    "column": ([None, 1], "float64"),
    "row": ([None], "uint8"),
    "ids": ([None], "int64"),
}
# Each keeps the shape or reduces a dim to 1, and is exact on small whole numbers.
STEPS = [
    lambda x, y, ids: x + y,
    lambda x, y, ids: x * y,
    lambda x, y, ids: gr.maximum(x, y),
    lambda x, y, ids: gr.where(x < y, x, 2),
    lambda x, y, ids: (x != y).astype("int8") - 1,
    lambda x, y, ids: abs(x * 0.5),
    lambda x, y, ids: x / gr.full([], 0.0),
    lambda x, y, ids: x.sum(-1, keepdim=True),
    lambda x, y, ids: x.max(0, keepdim=True),
    lambda x, y, ids: x + x.min(-1, keepdim=True),
    lambda x, y, ids: gr.gather(x, ids),
    lambda x, y, ids: gr.gather(x, gr.arange(x.shape[-1]).flip(0), -1),
    lambda x, y, ids: gr.geometric.segment_sum(x, ids, ids.shape[0]),
    lambda x, y, ids: gr.geometric.segment_max(gr.gather(x, ids) + y, ids, ids.shape[0]),
    lambda x, y, ids: x.sort()[..., :50],
    lambda x, y, ids: x[None].sum(0),
]


def outputs(choices, tensors):
    *values, ids = tensors
    for step, first, second in choices:
        # Most steps build on the latest value, so that chains are long and others are shared.
        values.append(
            STEPS[step](
                values[-1 if first % 3 else first % len(values)], values[second % len(values)], ids
            )
        )
    return [values[-1], values[choices[0][1] % len(values)]]


def feed_of(rng):
    rows, columns = (
        rng.choice([0, 1, 5, 40], p=[0.1, 0.1, 0.4, 0.4]),
        rng.choice([0, 1, 3, 37], p=[0.1, 0.1, 0.4, 0.4]),
    )
    shapes = [(rows, columns), (rows if rng.random() < 0.8 else 1, columns), (rows, 1), (columns,)]
    arrays = [rng.integers(0, 3, shape) for shape in shapes]
    arrays.append(rng.integers(0, max(rows, 1) + (rng.random() < 0.1), rows))
    return {name: x.astype(dtype) for (name, (_, dtype)), x in zip(DECLARED.items(), arrays)}


def outcome(run):
    try:
        return [np.asarray(result) for result in run()]
    except (ValueError, IndexError):
        return None


@pytest.mark.slow
@settings(max_examples=60)
@given(generators)
def test_eager_unoptimised_and_optimised_agree(rng):
    choices = rng.integers(0, [len(STEPS), 99, 99], (rng.integers(2, 9), 3)).tolist()
    program = gr.static.Program()
    with gr.static.program_guard(program):
        fetches = outputs(
            choices, [gr.static.data(name, *declared) for name, declared in DECLARED.items()]
        )
    loaded, _, targets = reloaded(program, fetches)
    for threads in 1, 3, 1, 2, 1, 4:
        feed = feed_of(rng)
        with keen_threads(threads):
            plain, optimised = (
                outcome(lambda: gr.static.Executor(optimize=optimize).run(program, feed, fetches))  # noqa: B023
                for optimize in (False, True)
            )
        eager = outcome(lambda: outputs(choices, list(map(gr.to_tensor, feed.values()))))  # noqa: B023
        saved = outcome(lambda: gr.static.Executor().run(loaded, feed, targets))  # noqa: B023
        assert (plain is None) == (optimised is None) == (saved is None)
        for expected in filter(None, [plain, saved, eager]):  # eagerly, an unneeded step may raise
            for found, wanted in zip(optimised, expected, strict=True):
                np.testing.assert_array_equal(found, wanted, strict=True)
