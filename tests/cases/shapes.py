"""Making, joining and reshaping dense tensors."""

from functools import partial

import numpy as np

import graphrt as gr
from graphrt.testing import Case, Raises

f32, pad = np.float32, gr.nn.functional.pad
X = np.arange(6).reshape(2, 3)


def cases():
    for name, function, expected in [
        ("unsqueeze", lambda x: x.unsqueeze([0, -1]), X[None, ..., None]),
        ("squeeze", lambda x: x[:1].squeeze(0), X[0]),
        ("flatten", lambda x: (x.flatten(), x.sum().flatten()), (X.ravel(), [15])),
        (
            "concat",
            lambda x: gr.concat([x, x[:, :1] * 0.5], -1),
            np.hstack([X, X[:, :1] / 2]).astype(f32),
        ),
        ("stack", lambda x: gr.stack([x, -x], 1), np.stack([X, -X], 1)),
        ("split evenly", lambda x: tuple(x.split(3, 1)), tuple(np.split(X, 3, 1))),
        ("split by sizes", lambda x: (*x.split([-1, 1], 1), *x.split(1)), (X[:, :2], X[:, 2:], X)),
        ("tile", lambda x: (x.tile([2, 1, 2]), x.tile([0])), (np.tile(X, (2, 1, 2)), X[:, :0])),
        ("expand", lambda x: x[:1].expand([2, x.shape[0], -1]), np.tile(X[0], (2, 2, 1))),
        ("flip", lambda x: (x.flip(np.int64(-1)), x.flip([0, 1])), (X[:, ::-1], X[::-1, ::-1])),
        ("slice", lambda x: gr.slice(x, [1, 0], [-2, 1], [99, 2]), X[1:, -2:]),
        (
            "pad",
            lambda x: pad(x, [1, 0, 0, 2], value=9),
            np.pad(X, [(1, 0), (0, 2)], constant_values=9),
        ),
        (
            "pad the last axis",
            lambda x: pad(x, [2, 1], "reflect"),
            np.pad(X, [(0, 0), (2, 1)], "reflect"),
        ),
        (
            "shape and numel",
            lambda x: (gr.shape(x), x.numel(), x.clone()),
            (np.int64([2, 3]), np.int64(6), X),
        ),
        (
            "like",
            lambda x: (gr.ones_like(x), gr.full_like(x, 2, "bool"), gr.empty([1])),
            (X * 0 + 1, X >= 0, f32([0])),
        ),
        (
            "arange",
            lambda x: (gr.arange(x.shape[1]), gr.arange(5, 0, -2), gr.arange(0, 1, 0.4)),
            ([0, 1, 2], [5, 3, 1], f32([0, 0.4, 0.8])),
        ),
        (
            "linspace and eye",
            lambda x: (gr.linspace(0, x.max(), 3), gr.eye(*x.shape)),
            (f32([0, 2.5, 5]), np.eye(2, 3, dtype=f32)),
        ),
        ("randperm", lambda x: gr.randperm(x.shape[1]).sort(), [0, 1, 2]),
        ("randint", lambda x: gr.randint(4, 5, x.shape, "int8"), np.full((2, 3), 4, np.int8)),
        (
            "uniform",
            lambda x: (gr.uniform(x.shape, min=2, max=2.5).floor(), gr.normal(x, 0)),
            ([[2] * 3] * 2, X.tolist()),
        ),
        (
            "a sort cut short",
            lambda x: (x.sort(descending=True)[:, :2], x.argsort(0)[:9]),
            (X[:, :0:-1], X // 3),
        ),
    ]:
        yield Case(name, function, [X], expected)
    words = [["a", "bc"]]
    moved = lambda x: pad(gr.concat([x, x.flip(1)]).T.tile([1, 1]), [0, 1])  # noqa: E731
    yield Case("strings move", moved, [words], [["a", "bc", ""], ["bc", "a", ""]])
    large = np.arange(3 * 130 * 70).reshape(3, 130, 70)
    yield Case("a large transpose", partial(gr.transpose, perm=[0, 2, 1]), [large], large.mT)
    for name, function, match in [
        ("concat", lambda x: gr.concat([x, x.T]), "concat: the shapes must agree"),
        ("stack", lambda x: gr.stack([x, x[:1]]), "stack: the shapes must agree"),
        ("split", lambda x: x.split(2, 1), "cannot cut axis 1"),
        ("sections", lambda x: x.split([1, 1], 1), "cannot cut axis 1"),
        ("expand", lambda x: x.expand([4, 3]), "cannot broadcast"),
        ("tile", lambda x: x.tile([-1]), "repeat_times must be"),
        ("pad", lambda x: pad(x, [3, 0], "reflect"), "too short to reflect"),
        ("randperm", lambda x: gr.randperm(300, "uint8"), "cannot hold every number"),
        ("clip", lambda x: x.clip(2, 1), "min must not exceed max"),
        ("arange", lambda x: gr.arange(0, 1, 0), "in steps of 0"),
        ("randint", lambda x: gr.randint(3, x.shape[0]), "cannot draw int64 from 3 up to 2"),
    ]:
        yield Case(f"a wrong {name}", function, [X], Raises(ValueError, match))
