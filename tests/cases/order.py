import numpy as np

import graphrt as gr
from graphrt.testing import Case, Raises
from tests.harness import table

nan = np.nan
ALL = {"return_index": True, "return_inverse": True, "return_counts": True}
RUNS = {"return_inverse": True, "return_counts": True}
NONE = np.zeros(0, "int64")


def cases():
    rng = np.random.default_rng(0)
    grid = rng.integers(0, 2, (6, 2, 2))
    samples = {
        "few integers": rng.integers(-3, 4, 20).astype("int8"),
        "spread integers": rng.choice([-(2**63), 5, 2**63 - 1], 9),
        "bools": np.array([True, False, True]),
        "floats": np.float16([2, nan, -np.inf, 2, nan]),
        "nothing": NONE,
    }
    yield from table(
        gr.unique,
        *((name, ALL, [x], np.unique(x, **ALL)) for name, x in samples.items()),
        *(
            (f"{name} alone", {}, [x], np.unique(x, return_index=True)[0])
            for name, x in samples.items()
        ),
        *(
            (f"along {axis}", ALL | {"axis": axis}, [grid], np.unique(grid, axis=axis, **ALL))
            for axis in (0, -1)
        ),
        (
            "flattens",
            RUNS | {"dtype": "int32"},
            [[[5, 1], [5, 5]]],
            ([1, 5], np.int32([1, 0, 1, 1]), [1, 3]),
        ),
        ("strings", ALL, [["b", "", "b"]], (["", "b"], [1, 0], [1, 0, 1], [1, 2])),
        ("the first zero", {}, [[-0.0, 0.0]], np.float32([-0.0])),
        ("complex", {}, [[1j]], Raises(TypeError, "ordered dtype")),
    )
    yield from table(
        gr.unique_consecutive,
        ("runs", RUNS, [[7, 7, 3, 7]], ([7, 3, 7], [0, 0, 1, 2], [2, 1, 1])),
        ("rows", {"axis": 0}, [[[1, 2], [1, 2], [1, 3]]], [[1, 2], [1, 3]]),
        ("NaN", {}, [[nan, nan]], [nan, nan]),
        ("nothing", RUNS, [NONE], (NONE,) * 3),
    )
    ascending, wanted = np.float32([-np.inf, 0, 0, 2, nan, nan]), np.float32([[nan, -0.0], [9, -5]])
    yield from table(
        gr.searchsorted,
        *(
            (
                f"{side} of {count}",
                {"right": side == "right"},
                [ascending, wanted.repeat(count, 1)],
                ascending.searchsorted(wanted.repeat(count, 1), side),
            )
            for side in ("left", "right")
            for count in (1, 20)
        ),
        ("rows", {"out_int32": True}, [[[1, 3], [5, 7]], [[3], [9]]], np.int32([[1], [2]])),
        ("a scalar", {}, [[1, 3], 2], 1),
        ("mixed", {}, [[2**24, 2**24 + 1], np.float32([2**24 + 2, 0.5])], [2, 0]),
        ("strings", {}, [["a", "c"], ["b", "d"]], [1, 2]),
        ("in nothing", {}, [NONE, [4]], [0]),
        ("other rows", {}, [[[1], [2]], [[1]]], Raises(ValueError, "but for the last")),
    )
    yield from table(
        gr.isin,
        ("near", {}, [[[-(2**63), 3], [4, 2**63 - 1]], [5, 3]], [[False, True], [False, False]]),
        ("far", {"invert": True}, [[0, 2**40, 2**41], [2**40, 0]], [False, False, True]),
        ("floats", {}, [[nan, -0.0, 1.5], [0.0, nan]], [False, True, False]),
        ("strings", {}, [["a", "z"], ["b", "a"]], [True, False]),
        ("in nothing", {}, [[1], NONE], [False]),
        ("an empty list", {"test_x": []}, [["a"]], [False]),
        ("ints keep their digits", {"test_x": [2049]}, [np.float16([2048])], [False]),
        ("floats beside ints", {"test_x": [2.0**24 + 1]}, [[2**24 + 1]], [True]),
        ("floats take the width", {"test_x": [0.1]}, [np.float32([0.1])], [True]),
    )
    x = [[3.0, 1.0, 3.0, 0.0], [nan, 2.0, 5.0, 1.0]]
    yield from table(
        gr.kthvalue,
        ("ties and NaN", {"k": 4}, [x], ([3, nan], [2, 0])),
        ("columns", {"k": 1, "axis": 0, "keepdim": True}, [x], ([[3, 1, 3, 0]], [[0] * 4])),
        ("a fed k", {}, [[30, 10, 20], 2], (20, 2)),
        ("a scalar", {"k": 1}, [6.5], (6.5, 0)),
        ("k = 0", {}, [x, 0], Raises(ValueError, r"k must be in \[1, 4\]")),
    )
    yield from table(
        gr.median,
        ("rows", {"axis": 1}, [x], np.float32([2, nan])),
        ("the lower", {"axis": 1, "mode": "min"}, [x], ([1, nan], [1, 0])),
        ("of all", {"keepdim": True}, [[[1, 9], [2, 3]]], np.float32([[2.5]])),
        ("the lower of all", {"mode": "min"}, [np.int8([1, 9, 2, 3])], np.int8(2)),
        ("no overflow", {}, [np.float64([1.7e308, 1.7e308])], np.float64(1.7e308)),
        ("nothing", {}, [NONE], Raises(ValueError, "median: the shape of x must be at least")),
    )
    yield Case(
        "sizes that depend on data",
        lambda x: x.unique().topk(1)[0] + x.nonzero().shape[0],
        [[0, 4, 4]],
        [6],
    )
