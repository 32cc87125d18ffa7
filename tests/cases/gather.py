from functools import partial

import numpy as np

import graphrt as gr
from graphrt.testing import Case, Raises
from tests.harness import recorded


def cases():
    for i, c in enumerate(recorded("gather")):
        x, index = c["x"], c["index"]
        pick = partial(gr.gather, axis=c["axis"], batch_dims=c["batch_dims"])
        yield Case(f"gather as TensorFlow {i}", pick, [x, index], c["out"])
        yield Case(f"gather constant params {i}", partial(pick, x), [index], c["out"])
        yield Case(f"gather constant indices {i}", partial(pick, index=index), [x], c["out"])

    row, table = [10, 20, 30], [[10, 11, 12], [20, 21, 22]]
    words = [["a", ""], ["ccc", "dé"]]
    for name, options, inputs, expected in [
        ("from the end", {}, [row, [-1, -3]], [30, 10]),
        ("a scalar", {}, [row, 1], 20),
        ("a scalar string", {}, [words[1], -1], "dé"),
        ("keeps [n, 1]", {}, [row, [[2], [0]]], [[30], [10]]),
        ("batched", {"axis": 1, "batch_dims": 1}, [table, [[2], [0]]], [[12], [20]]),
        (
            "negative batch_dims",
            {"axis": 1, "batch_dims": -3},
            [table, [[[[2]]], [[[0]]]]],
            [[[[12]]], [[[20]]]],
        ),
        ("axis follows batch_dims", {"batch_dims": 1}, [table, [2, 0]], [12, 20]),
        ("axis 0 turns batch_dims off", {"axis": 0, "batch_dims": 1}, [table, [1]], table[1:]),
        ("strings", {"axis": 1}, [words, [1, 0]], [["", "a"], ["dé", "ccc"]]),
        ("batched strings", {"batch_dims": 1}, [words, [1, -2]], ["", "ccc"]),
        ("nothing", {}, [np.zeros((0, 2)), np.zeros(0, int)], np.zeros((0, 2))),
    ]:
        yield Case(f"gather {name}", partial(gr.gather, **options), inputs, expected)
    yield Case("gather at an empty list", lambda x: x.gather([]), [row], [])

    for bad in 3, -4, 2**32, -(2**63):
        for name, x in {
            "ints": row,
            "rows": np.zeros((3, 5)),
            "no columns": np.zeros((3, 0)),
        }.items():
            for length in 1, 5000:
                error = Raises(IndexError, rf"gather: index\[{length - 1}\] is {bad}, .* length 3")
                inputs = [x, np.append(np.zeros(length - 1, int), bad)]
                yield Case(f"gather {name} at {bad} of {length}", gr.gather, inputs, error)
    for name, options, inputs, kind, match in [
        ("an empty axis", {}, [np.zeros(0), [0]], IndexError, "length 0"),
        (
            "a bad batched index",
            {"batch_dims": 1},
            [table, [[0], [3]]],
            IndexError,
            r"\[1, 0\] is 3",
        ),
        ("a bad string index", {"batch_dims": 1}, [words, [0, 2]], IndexError, r"\[1\] is 2"),
        ("float indices", {}, [row, [0.0]], TypeError, "index must be int32 or int64"),
        ("a 0-d x", {}, [1, [0]], ValueError, "at least one dim"),
        ("unequal batches", {"batch_dims": 1}, [table, [0, 1, 2]], ValueError, "must agree"),
        (
            "a low axis",
            {"axis": -2, "batch_dims": 1},
            [table, [0, 1]],
            ValueError,
            "at least batch",
        ),
        ("too many batch dims", {"batch_dims": 2}, [table, [0, 1]], ValueError, "batch_dims must"),
    ]:
        yield Case(
            f"gather refuses {name}", partial(gr.gather, **options), inputs, Raises(kind, match)
        )
