import numpy as np

import graphrt as gr
from graphrt.nn import functional as F
from graphrt.testing import Case, Close, Raises

# Each row, and the whole, has a scale that is a power of two: nothing rounds.
TABLE = np.float32([[0, 255, 7], [-64, 63.5, 1.5], [0, 0, 0]])
WHOLE = np.float32([[-5, 250, 7], [9, 9, -2]])


def parts(q):
    return q.int_repr(), q.scale, q.zero_point


def cases():
    expected = np.int8([[-128, 127, -116], [-114, -114, -125]]), np.float32(1), np.int8(-123)
    yield Case("quantize a whole tensor", lambda x: parts(gr.quantize(x)), [WHOLE], expected)
    yield Case(
        "rows keep their own parameters",
        lambda x, i: parts(gr.quantize(x, 0).gather(i)),
        [TABLE, [1, 0]],
        ([[-128, 127, 3], [-128, 127, -121]], np.float32([0.5, 1]), np.int8([0, -128])),
    )
    for how, x, axis in ("whole", WHOLE, None), ("by row", TABLE, 0), ("by column", TABLE.T, -1):
        for name, function, expected in [
            ("as it is", lambda q: q, x),
            ("gather", lambda q: gr.gather(q, [[1], [0]]), x[[[1], [0]]]),
            ("gather of columns", lambda q: q[:, [2, 2]], x[:, [2, 2]]),
            ("a row", lambda q: q[1], x[1]),
            ("a slice", lambda q: q[1:, :2], x[1:, :2]),
            ("an element", lambda q: q[1, 1], x[1, 1]),
            (
                "pairs",
                lambda q: q[[1, 0], None, [[1], [0]]][::-1],
                x[[1, 0], None, [[1], [0]]][::-1],
            ),
            ("a mask", lambda q: q[..., [True, False, True]].T[[1]], x[:, ::2].T[[1]]),
            ("sort", lambda q: q.sort(), np.sort(x)),
            ("topk", lambda q: q.topk(1, 0)[0], x.max(0, keepdims=True)),
            ("reshape", lambda q: q.reshape([3, -1]).flatten(), x.ravel()),
            ("transpose", lambda q: q.T.unsqueeze(0), x.T[None]),
        ]:
            real = lambda x, f=function, axis=axis: f(gr.quantize(x, axis)).dequantize()  # noqa: E731
            yield Case(f"quantised {how}: {name}", real, [x], expected)
        order = lambda x, axis=axis: gr.quantize(x, axis).argsort(0)  # noqa: E731
        yield Case(f"quantised {how}: argsort", order, [x], x.argsort(0, kind="stable"))
    largest = np.finfo("f").max
    for name, x in {
        "constant": np.float32([-3, -3]),
        "all zero": np.zeros(2, "f"),
        "empty": np.zeros((0, 2), "f"),
        "a scalar": np.float32(0.1),
    }.items():
        yield Case(f"quantize {name}", lambda x: gr.quantize(x).dequantize(), [x], Close(x))
    vast = lambda x: gr.quantize(x).dequantize().isfinite()  # noqa: E731
    yield Case("quantize the widest range", vast, [np.float32([-largest, largest])], [True, True])
    ids = [[0, 1], [1, 1]]
    for name, function, expected in [
        ("embedding", lambda q: F.embedding([1, 0], q, padding_idx=0), [TABLE[1], TABLE[2]]),
        ("bags", lambda q: F.embedding_bag(ids, q), TABLE[ids].mean(1)),
        ("ragged bags", lambda q: F.embedding_bag([0, 1], q, [0, 0], "max"), [[0] * 3, TABLE[0]]),
        (
            "a branch",
            lambda q: gr.static.nn.cond(q.scale[0] > 0, lambda: q[:1], lambda: q).dequantize(),
            TABLE[:1],
        ),
    ]:
        on_int8 = lambda x, function=function: function(gr.quantize(x, 0))  # noqa: E731
        yield Case(f"quantised {name}", on_int8, [TABLE], np.float32(expected))
    for name, function, x, kind, match in [
        ("NaN", gr.quantize, [1, np.nan], ValueError, "NaN or inf"),
        ("inf", gr.quantize, [-np.inf], ValueError, "NaN or inf"),
        ("complex numbers", gr.quantize, [1j], TypeError, "real numbers"),
        ("arithmetic", lambda x: gr.quantize(x) + 1, [1.0], TypeError, "call dequantize"),
    ]:
        yield Case(f"quantize refuses {name}", function, [x], Raises(kind, match))
