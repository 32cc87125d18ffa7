"""nn.functional."""

from functools import partial

import numpy as np
from scipy import special

from graphrt.nn import functional as F
from graphrt.testing import Case, Close, Raises

f32 = np.float32
X = np.random.default_rng(0).standard_normal((2, 3, 37), f32) * 3
TABLE = f32([[1, -1], [2, -2], [4, -4]])


def cases():
    yield Case("relu", F.relu, [[-1, np.nan, 2]], [0, np.nan, 2])
    yield Case("gelu", partial(F.gelu, approximate="none"), [X], Close(X * special.ndtr(X)))
    inner = f32(np.sqrt(2 / np.pi)) * (X + 0.044715 * X**3)
    yield Case(
        "gelu by tanh", partial(F.gelu, approximate=True), [X], Close(X * (1 + np.tanh(inner)) / 2)
    )
    for axis in -1, 1:
        yield Case(
            f"softmax over {axis}",
            partial(F.softmax, axis=axis),
            [X + 500],
            Close(special.softmax(X + 500, axis)),
        )
        yield Case(
            f"log_softmax over {axis}",
            partial(F.log_softmax, axis=axis),
            [X],
            Close(special.log_softmax(X, axis)),
        )
    yield Case(
        "softmax of masked rows",
        F.softmax,
        [[[0, -np.inf], [-np.inf, -np.inf]]],
        [[1, 0], [np.nan] * 2],
    )
    long = np.tile(X.reshape(2, -1), 3)
    yield Case("softmax of long rows", F.softmax, [long], Close(special.softmax(long, -1)))
    yield Case("softmax of float16", F.softmax, [np.float16([1, 1])], np.float16([0.5, 0.5]))
    yield Case("softmax of nothing", F.softmax, [np.zeros((2, 0), f32)], np.zeros((2, 0), f32))
    for axes in (-1,), (-2, -1):
        weight, bias = X[(0,) * (3 - len(axes))], X[(1,) * (3 - len(axes))]
        normed = (X - X.mean(axes, keepdims=True)) / np.sqrt(X.var(axes, keepdims=True) + 1e-5)
        yield Case(
            f"layer_norm over {axes}",
            lambda x, w, b: F.layer_norm(x, w.shape, w, b),
            [X, weight, bias],
            Close(normed * weight + bias),
        )
    yield Case(
        "flat layer_norm weights",
        lambda x: F.layer_norm(x, [2, 1], [1, 5], epsilon=0),
        [[[1.0], [3.0]]],
        [[-1], [5]],
    )
    yield Case("normalize", F.normalize, [[[3.0, 4], [0, 0]]], f32([[0.6, 0.8], [0, 0]]))
    yield Case("linear", F.linear, [[[1.0, 0, 1]], TABLE, [1.0, 1]], [[6, -4]])
    yield Case("embedding", F.embedding, [[[2], [0]], TABLE], TABLE[[[2], [0]], :])
    yield Case(
        "embedding pads",
        partial(F.embedding, padding_idx=-1),
        [[2, 0], TABLE],
        f32([[0, 0], [1, -1]]),
    )
    yield Case("one_hot", F.one_hot, [[[2, 0]], 3], f32([[[0, 0, 1], [1, 0, 0]]]))
    for mode, full in {"sum": [5, -5], "mean": [2.5, -2.5], "max": [4, -1]}.items():
        bag = partial(F.embedding_bag, mode=mode)
        yield Case(f"{mode} bags", bag, [[[0, 2]], TABLE], f32([full]))
        yield Case(
            f"ragged {mode} bags", bag, [[0, 2, 1], TABLE, [0, 2, 2]], f32([full, [0, 0], [2, -2]])
        )
    weighted = lambda i, t, w: F.embedding_bag(i, t, None, "sum", w)  # noqa: E731
    yield Case("weighted bags", weighted, [[[0, 2]], TABLE, [[10.0, 1]]], f32([[14, -14]]))
    for name, function, inputs, kind, match in [
        (
            "a negative id",
            F.embedding,
            [[0, -1], TABLE],
            IndexError,
            r"embedding: id number 1 is -1, outside \[0, 3\)",
        ),
        (
            "a high id",
            F.embedding_bag,
            [[[3]], TABLE],
            IndexError,
            "embedding_bag: id number 0 is 3",
        ),
        ("a high class", F.one_hot, [[3], 3], IndexError, "one_hot: id number 0 is 3"),
        (
            "falling offsets",
            F.embedding_bag,
            [[0, 1], TABLE, [0, 3]],
            ValueError,
            "offsets must rise",
        ),
        (
            "too few weights",
            weighted,
            [[[0, 2]], TABLE, [[1.0]]],
            ValueError,
            "shape of per_sample_weights",
        ),
        ("another width", lambda x: F.layer_norm(x, 5), [X], ValueError, r"must end in \[5\]"),
        ("an axis", partial(F.softmax, axis=3), [X], ValueError, "softmax: axis must be"),
    ]:
        yield Case(f"nn refuses {name}", function, inputs, Raises(kind, match))
