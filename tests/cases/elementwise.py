"""Each elementwise op against NumPy, behind another op so that it fuses where it can."""

import operator

import numpy as np
from scipy import special

import graphrt as gr
from graphrt.testing import Case, Close, Raises

f32 = np.float32
FLOATS = f32([-2.5, -0.5, -0.0, 0, 0.25, 1.5, np.inf, -np.inf, np.nan] * 3)
INTS = np.int8([-128, -7, -1, 0, 1, 6, 127])
SAME_NAME = """abs sign square reciprocal sqrt floor ceil trunc round isnan isinf isfinite
logical_not exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
asinh acosh atanh"""


def behind_another(function):
    return lambda x, *others: function(gr.where(x == x, x, x), *others)


def cases():
    with np.errstate(all="ignore"):
        return [*_unary(), *_binary(), *_others()]


def _unary():
    references = {name: getattr(np, name) for name in SAME_NAME.split()}
    references |= {"erf": special.erf, "sigmoid": special.expit, "rsqrt": lambda x: 1 / np.sqrt(x)}
    for number, (name, reference) in enumerate(references.items()):
        x = FLOATS.astype([f32, np.float64][number % 2])
        expected = reference(x)
        yield Case(
            name,
            behind_another(getattr(gr, name)),
            [x],
            Close(expected) if expected.dtype.kind == "f" else expected,
        )
    for name in "abs", "square", "floor", "isinf", "logical_not", "bitwise_not", "round":
        yield Case(
            f"{name} of int8", behind_another(getattr(gr, name)), [INTS], getattr(np, name)(INTS)
        )
    yield Case("erf of float16", gr.erf, [np.float16([0, 9])], np.float16([0, 1]))
    yield Case("sigmoid of an int", gr.sigmoid, [0], f32(0.5))
    yield Case("erf of nothing", gr.erf, [np.zeros((2, 0))], np.zeros((2, 0)))
    yield Case(
        "round to places",
        lambda x: (x.round(1), (x * 100).astype("int32").round(-1)),
        [[0.26]],
        (f32([0.3]), np.int32([30])),
    )


def _binary():
    x, y = INTS[:, None], np.int8([1, 2, 3])
    for name in "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift", "mul", "sub":
        function = getattr(operator, name)
        yield Case(f"int8 {name}", behind_another(function), [x, y], function(x, y))
    x, y = FLOATS[:9, None], FLOATS[:9]
    for name in "maximum", "minimum", "logical_and", "logical_or", "logical_xor", "not_equal":
        yield Case(
            f"{name} of specials",
            behind_another(getattr(gr, name)),
            [x, y],
            getattr(np, name)(x, y),
        )
    for name in "floor_divide", "remainder", "pow", "atan2":
        yield Case(f"{name} of specials", getattr(gr, name), [x, y], Close(getattr(np, name)(x, y)))
    a, b = np.array([True, True, False]), np.array([True, False, False])
    yield Case(
        "bools", lambda a, b: (~(a + b), ~(a * b), ~(a > b)), [a, b], (~(a + b), ~(a * b), ~(a > b))
    )
    yield Case(
        "reflected", lambda x: (7 // x, 7 % x, 2**x, x**2, 6 & x), [[2]], ([3], [1], [4], [4], [2])
    )
    for name in "floor_divide", "remainder":
        yield Case(
            f"{name} by 0", getattr(gr, name), [[1], [0]], Raises(ValueError, "must not be 0")
        )
    yield Case("a negative power", gr.pow, [[2], [-1]], Raises(ValueError, "negative power -1"))
    yield Case("rounding text", lambda x: x.round(1), [["a"]], Raises(TypeError, "round.*string"))
    yield Case("clipping text", gr.clip, [["b"], "a", "c"], Raises(TypeError, "clip.*string"))
    yield Case("bits of floats", operator.invert, [[1.0]], Raises(TypeError, "must not be float32"))


def _others():
    yield Case("clip", behind_another(lambda x: x.clip(0, 1)), [FLOATS], FLOATS.clip(0, 1))
    yield Case(
        "a NumPy scalar is weak",
        lambda x: (x * np.float64(0.5), np.int64(2) * x),
        [f32([2])],
        (f32([1]), f32([4])),
    )
    yield Case("rounding overflows nothing", lambda x: x.round(10), [np.float64([1e300])], [1e300])
    pair = FLOATS[:9, None], FLOATS[:9] + f32(1e-6)
    yield Case(
        "isclose",
        lambda x, y: (x.isclose(y, equal_nan=True), x.allclose(y)),
        pair,
        (np.isclose(*pair, equal_nan=True), False),
    )
    yield Case("clip ints by a float", lambda x: x.clip(max=0.5), [[0, 1]], f32([0, 0.5]))
    mask = np.array([[True], [False]])
    yield Case(
        "where",
        lambda c, x: gr.where(c, x + 1, 0.5),
        [mask, np.int32([1, 2])],
        f32([[2, 3], [0.5, 0.5]]),
    )
    yield Case("where of strings", gr.where, [mask, ["a"], "bc"], [["a"], ["bc"]])
    yield Case(
        "where needs bools", gr.where, [[1], [1], [1]], Raises(TypeError, "condition must be bool")
    )
    for dtype in "bool", "uint8", "int64", "float32":
        yield Case(
            f"cast to {dtype}",
            behind_another(lambda x, d=dtype: x.astype(d)),
            [INTS],
            INTS.astype(dtype),
        )
    z = np.complex64([3 + 4j, -1])
    parts = lambda z: (z.real(), z.imag(), z.conj(), gr.complex(z.imag(), z.real()))  # noqa: E731
    yield Case(
        "complex parts",
        parts,
        [z],
        (z.real, z.imag, z.conj(), np.complex64([4 + 3j, complex(0, -1)])),
    )
    yield Case(
        "angle",
        lambda z: (z.angle(), z.real().angle()),
        [z],
        (Close(np.angle(z)), Close(np.angle(z.real))),
    )
