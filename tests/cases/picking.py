from functools import partial

import numpy as np

import graphrt as gr
from graphrt.testing import Case, Raises
from tests.harness import table

GRID = [[1, 2, 3], [4, 5, 6]]
CUBE = np.arange(24, dtype="float16").reshape(2, 3, 4)
WORDS = [["a", ""], ["ccc", "dé"]]
NONE = np.zeros(0, "int64")


def cases():
    yield from table(
        gr.index_select,
        ("rows", {}, [GRID, [1, -2, 1]], [GRID[1], GRID[0], GRID[1]]),
        ("a column of indices", {"axis": -1}, [GRID, [[2], [0]]], [[3, 1], [6, 4]]),
        ("strings", {"axis": 1}, [WORDS, 1], [[""], ["dé"]]),
        ("a bad index", {}, [GRID, [2]], Raises(IndexError, r"index_select: index\[0\] is 2")),
        ("a matrix", {}, [GRID, [[0, 0]]], Raises(ValueError, "shape of index must be")),
    )
    for name, x, index, expected in [
        ("elements", GRID, [[1, 0], [0, -1]], [4, 3]),
        ("one element", GRID, [1, 2], 6),
        ("slices", CUBE, np.int32([[[1, 2]], [[0, 0]]]), CUBE[[[1], [0]], [[2], [0]]]),
        ("the whole", GRID, np.zeros((2, 0), int), [GRID, GRID]),
        ("nothing", GRID, np.zeros((0, 1), int), np.zeros((0, 3), int)),
        ("strings", WORDS, [[1, 1]], ["dé"]),
        ("past a dim", GRID, [[0, 0], [0, 3]], Raises(IndexError, r"index\[1, 1\] is 3")),
        ("too many dims", GRID, [[0, 0, 0]], Raises(ValueError, "at most 2")),
    ]:
        pick = partial(gr.gather_nd, index=np.asarray(index))  # its last dim must be known
        yield Case(f"gather_nd {name}", pick, [x], expected)
    yield Case("gather_nd fed", lambda x, i: x.gather_nd(i.reshape([-1, 2])), [GRID, [1, 0]], [4])
    picks = np.random.default_rng(0).integers(-2, 2, CUBE.shape)
    yield from table(
        gr.take_along_axis,
        *(
            (f"axis {axis}", {"axis": axis}, [CUBE, picks], np.take_along_axis(CUBE, picks, axis))
            for axis in (0, 1, -1)
        ),
        ("stretched", {"axis": 0}, [GRID, [[1]]], GRID[1:]),
        ("arr stretched", {"axis": 1}, [GRID[:1], [[0], [1]]], [[1], [2]]),
        ("unstretched", {"axis": 0, "broadcast": False}, [GRID, [[1, 0]]], [[4, 2]]),
        ("strings", {"axis": 0}, [WORDS, [[1, 0]]], [["ccc", ""]]),
        ("a bad index", {"axis": 0}, [GRID, [[0, 2, 0]]], Raises(IndexError, r"\[0, 1\] is 2")),
        ("another rank", {"axis": 0}, [GRID, [0]], Raises(ValueError, "as many each")),
        (
            "too wide",
            {"axis": 1, "broadcast": False},
            [GRID, [[0]] * 3],
            Raises(ValueError, "most"),
        ),
    )
    yield from table(
        gr.masked_select,
        ("in row order", {}, [CUBE, CUBE % 5 == 0], CUBE[CUBE % 5 == 0]),
        ("both broadcast", {}, [[[1], [2]], [True, False, True]], [1, 1, 2, 2]),
        ("strings", {}, [WORDS, [False, True]], ["", "dé"]),
        ("a scalar", {}, [7, False], NONE),
        ("numbers", {}, [GRID, [1, 0, 1]], Raises(TypeError, "mask must be bool")),
        ("another shape", {}, [GRID, [True, True]], Raises(ValueError, "must broadcast")),
    )
    yield from table(
        gr.masked_fill,
        ("-inf", {"value": -np.inf}, [[1.0, 2.0], [True, False]], np.float32([-np.inf, 2])),
        (
            "keeps the dtype",
            {},
            [np.int8([1, 2]), [[True], [False]], 7.5],
            np.int8([[7, 7], [1, 2]]),
        ),
        ("strings", {"value": "-"}, [WORDS[0], [False, True]], ["a", "-"]),
        ("inf as an int", {"value": np.inf}, [[1], [True]], Raises(ValueError, "cannot write inf")),
    )
    yield from table(
        gr.nonzero,
        ("a cube", {}, [CUBE % 5], np.argwhere(CUBE % 5)),
        ("NaN and -0.0", {}, [[0.0, np.nan, -0.0, 1j]], [[1], [3]]),
        ("a tuple", {"as_tuple": True}, [[[0, 5], [3, 0]]], ([0, 1], [1, 0])),
        ("no elements", {}, [np.zeros((2, 0))], np.zeros((0, 2), int)),
        ("a scalar", {}, [3], np.zeros((1, 0), int)),
        ("strings", {}, [WORDS], Raises(TypeError, "must be numeric")),
    )
    yield from table(
        gr.repeat_interleave,
        ("one count", {"repeats": 2}, [GRID], np.repeat(GRID, 2)),
        ("counts", {"axis": 1}, [CUBE, np.int32([2, 0, 40])], CUBE.repeat([2, 0, 40], 1)),
        ("bytes", {}, [np.uint8([255, 3]), [17, 1]], np.uint8([255] * 17 + [3])),
        ("strings", {"axis": 0}, [WORDS, [0, 2]], [WORDS[1]] * 2),
        ("nothing", {}, [NONE, NONE], NONE),
        ("a negative count", {}, [[1, 2], [1, -1]], Raises(ValueError, "must not be negative")),
        ("overflow", {}, [[1, 2], [2**62, 2**62]], Raises(ValueError, "add up to 2")),
        ("too few counts", {}, [GRID, [1, 1]], Raises(ValueError, "repeats must broadcast")),
    )
