import itertools
from functools import partial

import numpy as np
from scipy import special

import graphrt as gr
from graphrt.testing import Case, Close, Raises

f32 = np.float32
geometric = gr.geometric


def cases():
    yield from _dense()
    yield from _products()
    yield from _segments()


def _dense():
    x = np.random.default_rng(0).integers(-3, 4, (3, 4, 21)).astype(f32)
    axes = itertools.cycle([-1, 0, (0, 2), None, 1])
    for name in "sum", "mean", "max", "min", "any", "all", "prod":
        for axis, keepdim in (next(axes), True), (next(axes), False):
            function = lambda x, n=name, a=axis, k=keepdim: getattr(x / 2, n)(a, keepdim=k)  # noqa: E731
            expected = np.asarray(getattr(x / 2, name)(axis, keepdims=keepdim))
            yield Case(
                f"{name} over {axis}",
                function,
                [x],
                Close(expected) if expected.dtype == f32 else expected,
            )
    holes = f32([[1, np.nan, 9], [2, 3, 3]])

    def extremes(x):
        return (
            (-x).max(1),
            (-x).min(0),
            x.argmax(1),
            x.argmin(),
            x.argmax(0, True, "int32"),
        )

    yield Case(
        "NaN is extreme",
        extremes,
        [holes],
        ([np.nan, -2], [-2, np.nan, -9], [1, 1], 1, np.int32([[1, 0, 0]])),
    )
    yield Case(
        "int8 extremes",
        lambda x: ((-x).max(), (-x).sum()),
        [np.int8([100, 101])],
        (np.int8(-100), np.int64(-201)),
    )
    nothing = np.zeros((2, 0), f32)
    yield Case(
        "of nothing",
        lambda x: ((x + 1).sum(1), x.prod(1), x.all(), x.logsumexp()),
        [nothing],
        ([0, 0], [1, 1], True, -np.inf),
    )
    for name in "max", "argmin":
        yield Case(
            f"{name} of nothing",
            getattr(gr, name),
            [nothing],
            Raises(ValueError, "must not be empty"),
        )
    yield Case(
        "cumsum",
        lambda x: (x.cumsum(1), x.astype("int8").cumsum()),
        [x],
        (x.cumsum(1), x.cumsum(dtype=int)),
    )
    yield Case("cumsum of float16", lambda x: x.cumsum()[-1], [np.ones(3000, np.float16)], 3000)
    tenths = np.full((30_000, 2), 0.1, f32)
    yield Case(
        "long sums stay exact",
        lambda x: (
            x.cumsum(0)[-1],
            x.cumsum()[-1],
            geometric.segment_mean(x, x[:, 0].astype("int64")),
        ),
        [tenths],
        (f32([3000] * 2), f32(6000), tenths[:1]),
    )
    wide = np.arange(3 * 5 * 700).reshape(3, 5, 700)
    yield Case("cumsum of wide rows", lambda x: x.cumsum(1), [wide], wide.cumsum(1))
    yield Case("var of large ints", gr.var, [[20_000_001, 20_000_002, 20_000_003]], f32(1))
    yield Case(
        "norms of nothing", lambda x: gr.linalg.norm(x, np.inf, np.int64(1)), [nothing], [0, 0]
    )
    far = x + 1000
    yield Case(
        "var",
        lambda x: (x.var(-1), x.std(0, False, True)),
        [far],
        (Close(x.var(-1, ddof=1)), Close(x.std(0, keepdims=True))),
    )
    yield Case(
        "var of one and of complex", lambda z: (z[:1].var(), z.var()), [[1j, -1j]], (np.nan, f32(2))
    )
    yield Case(
        "logsumexp", partial(gr.logsumexp, axis=-1), [far], Close(special.logsumexp(far, -1))
    )
    yield Case(
        "logsumexp of infinities",
        partial(gr.logsumexp, axis=1),
        [[[np.inf], [-np.inf]]],
        [np.inf, -np.inf],
    )
    for p in None, 0, 1, 3, np.inf, -np.inf:
        yield Case(f"norm {p}", partial(gr.norm, p=p, axis=1), [x], Close(np.linalg.norm(x, p, 1)))
    yield Case(
        "a matrix norm",
        partial(gr.norm, p=2, axis=[0, 1]),
        [x],
        Raises(ValueError, "p must be 'fro'"),
    )


def _products():
    rng = np.random.default_rng(0)
    shapes = [
        ((3,), (3,)),
        ((2, 3), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 1, 4, 3), (5, 3, 2)),
        ((2, 0), (0, 3)),
        ((2, 70, 90), (90, 80)),
    ]
    for (left, right), dtype in zip(
        shapes, ["int32", "float16", "complex64", "bool", "float64", "float32"]
    ):
        a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in (left, right))
        yield Case(f"matmul {left} {right}", gr.matmul, [a, b], (a @ b).tolist())
    a, b = f32([[1, 2], [3, 4], [5, 6]]), [[1, 0, 1]]
    yield Case(
        "matmul transposes",
        lambda a, b: (gr.matmul(a, b, True, True), a.T @ b.T),
        [a, b],
        (f32([[6], [8]]),) * 2,
    )
    yield Case("dot", lambda a: (a.dot(a), a[0].dot(a.t()[0, :2])), [a], ([5, 25, 61], 7))
    yield Case(
        "matmul then topk", lambda a: gr.topk(a @ a.T, 1), [a], ([[17], [39], [61]], [[2]] * 3)
    )
    yield Case(
        "matmul of other sizes", gr.matmul, [a, b], Raises(ValueError, r"\[3, 2\] and \[1, 3\]")
    )


def _segments():
    values, ids = f32([8, np.nan, 2, -np.inf]), np.array([0, 0, 0, 2])
    for order in map(list, itertools.permutations(range(4))):
        yield Case(
            f"segment_max in the order {order}",
            geometric.segment_max,
            [values[order], ids[order]],
            [np.nan, 0, -np.inf],
        )
    rows, ids = np.int32([[1, -2], [3, 4], [5, -6]]), np.int32([2, 0, 2])
    for how, dtype, last in [
        ("sum", "int32", [6, -8]),
        ("mean", f32, [3, -4]),
        ("max", "int32", [5, -2]),
        ("min", "int32", [1, -6]),
    ]:
        expected = np.array([[3, 4], [0, 0], last, [0, 0]], dtype)
        yield Case(f"segment_{how}", getattr(geometric, f"segment_{how}"), [rows, ids, 4], expected)
    for dtype in "float16", "complex64":
        yield Case(
            f"segment_sum of {dtype}",
            geometric.segment_sum,
            [np.ones(3000, dtype), np.zeros(3000, int)],
            np.array([3000], dtype),
        )
    yield Case(
        "segment_sum of nothing",
        geometric.segment_sum,
        [np.zeros((0, 2)), np.zeros(0, int)],
        np.zeros((0, 2)),
    )

    def messages(table, sources, weights, targets):
        return geometric.segment_sum(gr.gather(table, sources) * weights[:, None], targets) + 1

    inputs = [f32([[1, 2], [3, 4]]), [1, -2, 1], f32([1, 10, 100]), [1, 1, 0]]
    yield Case("gather, scale and sum", messages, inputs, f32([[301, 401], [14, 25]]))
    error = Raises(IndexError, r"gather: index\[2\] is 2")
    yield Case("a bad source", messages, [inputs[0], [0, 0, 2], *inputs[2:]], error)
    yield Case(
        "one weight for all", messages, [*inputs[:2], f32([2]), inputs[3]], f32([[7, 9], [9, 13]])
    )
    for name, inputs, kind, match in [
        ("a negative id", [[1, 1], [0, -1]], IndexError, r"segment_ids\[1\] is -1"),
        ("a high id", [[1, 1], [2, 0], 2], IndexError, r"segment_ids\[0\] is 2, .* below 2"),
        ("too few ids", [[1, 1], [0]], ValueError, "a row for each of 1 ids"),
        ("float ids", [[1], [0.0]], TypeError, "segment_ids must be int32 or int64"),
    ]:
        yield Case(f"segments refuse {name}", geometric.segment_sum, inputs, Raises(kind, match))
