import numpy as np

import graphrt as gr
from graphrt.testing import Case, Raises
from tests.harness import table

GRID = [[1, 2, 3], [4, 5, 6]]
NONE = np.zeros(0, "int64")


def cases():
    rows = [[7, 7, 7], [8, 8, 8]]
    yield from table(
        gr.scatter,
        ("the last write wins", {}, [GRID, [1, -1], rows], [GRID[0], rows[1]]),
        (
            "adding replaces the row",
            {"overwrite": False},
            [GRID, [0, 0], rows],
            [[15] * 3, GRID[1]],
        ),
        ("one index", {}, [GRID, 0, rows[0]], [rows[0], GRID[1]]),
        ("spare updates", {}, [GRID, [[1]], rows], [GRID[0], rows[0]]),
        ("strings", {}, [["a", "b"], [1, 1], ["c", "dé"]], ["a", "dé"]),
        ("complex", {}, [np.zeros(2, complex), [1], [2j]], np.array([0, 2j])),
        ("nothing", {}, [[1, 2], NONE, NONE], [1, 2]),
        ("a bad index", {}, [GRID, [0, 2], rows], Raises(IndexError, r"scatter: index\[1\] is 2")),
        ("no rows", {}, [NONE, [0], [1]], Raises(IndexError, "length 0")),
        ("too few updates", {}, [GRID, [0, 1], rows[:1]], Raises(ValueError, "updates must have")),
    )
    for dtype in "bool", "uint8", "int32", "float16", "float64", "complex64":
        x, value = np.ones((3, 2), dtype), np.array([[1, 0], [200, 1], [100, 1]]).astype(dtype)
        expected = x.copy()
        np.add.at(expected, [2, 0, 0], value)
        for axis in 0, 1:
            add = lambda x, i, value, axis=axis: gr.index_add(x, i, axis, value)  # noqa: E731
            inputs = [x.swapaxes(0, axis), np.int32([2, 0, -3]), value.swapaxes(0, axis)]
            yield Case(f"index_add {dtype} {axis}", add, inputs, expected.swapaxes(0, axis))
    add = lambda x, i, value: gr.index_add(x, i, 0, value)  # noqa: E731
    ones = [np.zeros(1, "f2"), np.zeros(3000, int), np.ones(3000, "f2")]
    yield Case("index_add sums float16 in float32", add, ones, np.float16([3000]))
    yield Case("index_add keeps -0.0", add, [[-0.0, 1.0], [1], [1.0]], np.float32([-0.0, 2]))
    yield Case("index_add refuses strings", add, [["a"], [0], ["b"]], Raises(TypeError, "numeric"))
    for name, index, updates, expected in [
        ("elements", [[1, 0], [-1, 0], [0, 2]], [10, 20, 30], [[1, 2, 33], [34, 5, 6]]),
        ("rows", [[[1]], [[1]]], [[rows[0]], [rows[1]]], [GRID[0], [19, 20, 21]]),
        ("a bad index", [[0, 3]], [1], Raises(IndexError, r"scatter_nd_add: index\[0, 1\] is 3")),
        ("other updates", [[0]], [1], Raises(ValueError, "shape of updates must be")),
    ]:
        add = lambda x, updates, index=index: gr.scatter_nd_add(x, index, updates)  # noqa: E731
        yield Case(f"scatter_nd_add {name}", add, [GRID, updates], expected)
    twice = [[[2.0, 10.0, 3.0]], [[0, 0, 1]], [[4.0, 6.0, 5.0]]]
    yield from table(
        gr.put_along_axis,
        *(
            (
                f"{reduce}, {keeps}",
                {"axis": 1, "reduce": reduce, "include_self": keeps},
                twice,
                np.float32([[*expected, 3]]),
            )
            for reduce, pair in {
                "assign": ([6, 5], [6, 5]),
                "add": ([10, 5], [12, 15]),
                "mul": ([24, 5], [48, 50]),
                "mean": ([5, 5], [4, 7.5]),
                "amax": ([6, 5], [6, 10]),
                "amin": ([4, 5], [2, 5]),
            }.items()
            for keeps, expected in zip((False, True), pair)
        ),
        (
            "a narrow mean",
            {"axis": 0, "reduce": "mean"},
            [np.int8([100]), [0], 100],
            np.int8([100]),
        ),
        ("stretched", {"axis": 0, "values": 9}, [GRID, [[1]]], [GRID[0], [9] * 3]),
        ("unstretched", {"axis": 0, "broadcast": False}, [GRID, [[1]], rows], [GRID[0], [7, 5, 6]]),
        ("NaN stays", {"axis": 0, "reduce": "amax"}, [[1.0], [0, 0], [np.nan, 5]], [np.nan]),
        ("a bad index", {"axis": 1, "values": 0}, [GRID, [[3]]], Raises(IndexError, "is 3")),
        ("a bad reduce", {"axis": 0, "reduce": "x"}, [[1], [0], [1]], Raises(ValueError, "one of")),
    )
    yield from table(
        gr.bincount,
        ("counts", {"minlength": 5}, [np.uint8([3, 1, 3])], np.int64([0, 1, 0, 2, 0])),
        ("float weights", {}, [[2, 0, 2], [0.5, 1.0, 2.0]], np.float32([1, 0, 2.5])),
        ("integer weights", {}, [[1, 1], [2, 3]], np.float64([0, 5])),
        ("nothing", {"minlength": 1}, [NONE], [0]),
        ("a negative id", {}, [[1, -1]], Raises(ValueError, "must not be negative")),
        ("a matrix", {}, [GRID], Raises(ValueError, "takes a vector")),
        ("other weights", {}, [[1], [1, 2]], Raises(ValueError, "shape of weights")),
    )
