from functools import partial

import numpy as np

import graphrt as gr
from graphrt.testing import Case, Raises
from tests.harness import recorded

NAN, INF = np.nan, np.inf
NEGATIVE_NAN = np.uint32(0xFFC00000).view(np.float32)


def cases():
    yield from _recorded()
    yield from _orders()
    yield from _shapes()
    yield from _errors()


def _recorded():
    for i, c in enumerate(recorded("sort")):

        def both(x, c=c):
            order = c["axis"], c["descending"]
            return gr.sort(x, *order), gr.argsort(x, *order, dtype="float32")

        yield Case(f"sort as TVM {i}", both, [c["x"]], (c["values"], c["indices"]))
    for i, c in enumerate(recorded("topk")):
        options = {key: c[key] for key in ("k", "axis", "largest", "ret_type", "dtype")}
        expected = (c["values"], c["indices"]) if c["ret_type"] == "both" else c[c["ret_type"]]
        yield Case(f"topk as TVM {i}", partial(gr.topk, **options), [c["x"]], expected)


def _ordered(name, x, order, descending):
    """Cases that `order` sorts `x`: alone, as many rows, and padded so that each path sees it."""

    def orders(x, k):
        return (
            gr.argsort(x, -1, descending),
            gr.sort(x, -1, descending),
            *gr.topk(x, k, -1, descending),
        )

    for padding, rows in (0, 1), (0, 20), (300, 20), (70_000, 1):
        # Padding ties with the element that comes last, and so follows it.
        row = np.append(x, np.full(padding, x[order[-1]]))
        whole = np.append(order, np.arange(len(x), len(row)))
        indices, values = np.tile(whole, (rows, 1)), np.tile(row[whole], (rows, 1))
        for k in range(1, len(x) + 1) if rows == 1 else [2]:
            yield Case(
                f"{name}, {rows} x {len(row)}, k={k}",
                partial(orders, k=k),
                [np.tile(row, (rows, 1))],
                (indices, values, values[:, :k], indices[:, :k]),
            )


def _orders():
    for name, nan in {"NaN": NAN, "negative NaN": NEGATIVE_NAN}.items():
        x = np.array([4, nan, -INF, INF, 0], np.float32)
        yield from _ordered(f"{name} sorts last", x, [2, 4, 0, 3, 1], False)
        yield from _ordered(f"{name} is largest", x, [1, 3, 0, 4, 2], True)
    zeros = np.array([0.0, -0.0, -1.0, 0.0, -0.0], np.float32)
    yield from _ordered("zeros tie and keep their signs", zeros, [2, 0, 1, 3, 4], False)
    yield from _ordered("zeros tie descending", zeros.astype(np.float16), [0, 1, 3, 4, 2], True)
    yield from _ordered(
        "ties go to the lower index", np.array([7, 9, 7, 9, 7]), [1, 3, 0, 2, 4], True
    )
    extremes = np.array([2**63 - 1, 1, -(2**63), 0, 2**63 - 2])
    yield from _ordered("int64 extremes", extremes, [0, 4, 1, 3, 2], True)
    near = np.array([1 + 2**-51, -1e300, 1 + 2**-52, 1, 5e-324])
    yield from _ordered("float64 neighbours", near, [1, 4, 3, 2, 0], False)
    yield from _ordered("uint8 is unsigned", np.array([200, 3, 255], np.uint8), [1, 0, 2], False)
    yield from _ordered("bools", np.array([True, False, True]), [0, 2, 1], True)
    words = [["b", "", "dé"], ["b", "a", "d"]]
    yield Case("sort past a NUL", gr.sort, [["a\0b", "a\0a"]], ["a\0a", "a\0b"])
    yield Case("sort strings", gr.sort, [words], [["", "b", "dé"], ["a", "b", "d"]])
    yield Case("argsort strings", lambda x: gr.argsort(x, 0, True), [words], [[0, 1, 0], [1, 0, 1]])
    yield Case("topk strings", lambda x: gr.topk(x, 1), [words], ([["dé"], ["d"]], [[2], [2]]))


def _shapes():
    scalar = np.float32(6.5)
    yield Case(
        "0-d",
        lambda x: (gr.sort(x), gr.argsort(x), *gr.topk(x, 1)),
        [scalar],
        (scalar, np.int64(0), scalar, np.int64(0)),
    )
    for shape in (0,), (2, 0), (0, 3):
        x, none = np.zeros(shape, np.float32), np.zeros(shape, np.int64)
        yield Case(
            f"empty {shape}",
            lambda x: (gr.sort(x), gr.argsort(x), *gr.topk(x, 0)),
            [x],
            (x, none, x, none),
        )
    x = [4, 8, 6]
    yield Case("a fed k", lambda x, k: gr.topk(x, k)[0] + gr.to_tensor([1, 1]), [x, 2], [9, 7])
    yield Case("a fed k of shape [1]", gr.topk, [x, np.array([1], np.int32)], ([8], [1]))
    yield Case("a fed k of 0 is none", gr.topk, [x, 0], ([], []))
    yield Case("k from a shape", lambda x, y: gr.topk(x, y.shape[0] - 1)[0], [x, [0, 0, 0]], [8, 6])
    yield Case("a size of 0 is all", lambda x, y: gr.topk(x, y.shape[0])[0], [x, []], [8, 6, 4])
    yield Case(
        "methods", lambda x: (x.sort(), x.argsort(), x.topk(1)[0]), [x], ([4, 6, 8], [0, 2, 1], [8])
    )
    yield Case(
        "the narrowest index dtype",
        partial(gr.argsort, dtype="uint8"),
        [-np.arange(256)],
        np.arange(256, dtype=np.uint8)[::-1],
    )


def _errors():
    for shape, k in ((2, 3), 4), ((2, 3), -1), ((2, 0), 1):
        x, error = np.zeros(shape), Raises(ValueError, rf"topk: k must be in \[0, .*; got {k}")
        yield Case(f"k={k} of {shape}", partial(gr.topk, k=k), [x], error)
        error = Raises(ValueError, rf"topk: k must be in \[0, {shape[1]}\].*got {k}")
        yield Case(f"fed k={k} of {shape}", gr.topk, [x, k], error)
    x = [1.0, 2.0]
    for name, function, inputs, kind, match in [
        ("a float k", partial(gr.topk, k=1.0), [x], TypeError, "k must be an int"),
        ("a float tensor k", gr.topk, [x, 1.0], TypeError, "k must be an integer"),
        ("two ks", gr.topk, [x, [1, 1]], ValueError, "k must have one element"),
        ("ret_type", partial(gr.topk, k=1, ret_type="all"), [x], ValueError, "ret_type must be"),
        ("axis", partial(gr.sort, axis=1), [x], ValueError, r"sort: axis must be in \[-1, 0\]"),
        ("descending", partial(gr.sort, descending="no"), [x], TypeError, "descending must be"),
        ("complex", gr.sort, [[1j]], TypeError, "sort: x must have an ordered dtype"),
        ("bool indices", partial(gr.argsort, dtype="bool"), [x], TypeError, "dtype must be an int"),
        (
            "inexact",
            partial(gr.argsort, dtype="float16"),
            [np.zeros(2050)],
            ValueError,
            "cannot hold",
        ),
    ]:
        yield Case(f"sorting refuses {name}", function, inputs, Raises(kind, match))
