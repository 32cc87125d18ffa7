"""Arithmetic and rounding, element by element."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from graphrt.backends.cpu import ufuncs
from graphrt.core import dtypes
from graphrt.core.arguments import as_flag, as_int
from graphrt.core.dtypes import Array
from graphrt.core.registry import Launch, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.loops import ir
from graphrt.loops.group import kernel_from_loop, runs_as_loop
from graphrt.ops import looping
from graphrt.ops.adjoints import no_slope
from graphrt.ops.elementwise import (
    NOT_BOOL,
    NUMBERS,
    REAL,
    Binary,
    Guard,
    Unary,
    broadcast,
    cast,
    define,
    slopes,
)
from graphrt.ops.logic import isfinite, where
from graphrt.ops.operands import Pulls, TensorLike, as_tensor, check_numeric
from graphrt.ops.promotion import common_dtype, pair_of_tensors
from graphrt.tensor import Tensor, method, method_of

_DIVISOR = Guard(True, False, "an integer y must not be 0")
_EXPONENT = Guard(False, True, "an integer cannot be raised to the negative power {}")

add: Binary = define("add", np.add, "`x + y`.", NUMBERS, element=True)
subtract: Binary = define("subtract", np.subtract, "`x - y`.", NOT_BOOL, element=True)
multiply: Binary = define("multiply", np.multiply, "`x * y`.", NUMBERS, element=True)
divide: Binary = define(
    "divide", np.divide, "`x / y`; float32 for integers.", NUMBERS, "float", True
)
floor_divide: Binary = define("floor_divide", np.floor_divide, "`x // y`.", "iuf", guard=_DIVISOR)
remainder: Binary = define(
    "remainder", np.remainder, "`x % y`, with the sign of `y`.", "iuf", guard=_DIVISOR
)
mod = remainder  # Paddle's scripts use both names
method_of(Tensor, mod=mod)
_power: Binary = define("pow", np.power, "", NOT_BOOL, guard=_EXPONENT)
maximum: Binary = define("maximum", np.maximum, "The larger one, or NaN.", REAL, element=True)
minimum: Binary = define("minimum", np.minimum, "The smaller one, or NaN.", REAL, element=True)
# `maximum` with 0, but that a tie gets no gradient.
_rectified: Binary = define("relu", np.maximum, "", REAL, element=partial(ir.call, "maximum"))

neg: Unary = define("neg", np.negative, "`-x`.", NOT_BOOL, element=True)
abs: Unary = define("abs", np.absolute, "The magnitude of `x`.", NUMBERS, "real", True)
sign: Unary = define("sign", np.sign, "-1, 0, 1 or NaN.", NOT_BOOL)
square: Unary = define("square", np.square, "`x * x`.", NOT_BOOL, element=lambda x: x * x)
reciprocal: Unary = define(
    "reciprocal", np.reciprocal, "`1 / x`.", NUMBERS, "float", lambda x: 1 / x
)
sqrt: Unary = define("sqrt", np.sqrt, "The square root of `x`.", NUMBERS, "float", True)
floor: Unary = define("floor", np.floor, "`x` rounded down.", REAL, element=True)
ceil: Unary = define("ceil", np.ceil, "`x` rounded up.", REAL, element=True)
trunc: Unary = define("trunc", np.trunc, "`x` rounded toward zero.", REAL, element=True)
_nearest: Unary = define("round", np.rint, "", "fc", element=lambda x: ir.call("round", x))


@method
def pow(x: TensorLike, y: TensorLike) -> Tensor:
    """`x ** y`. A negative power of an integer is a ValueError.

    >>> gr.pow(gr.to_tensor([2, 3]), 3)
    Tensor([ 8, 27], int64[2])
    """
    if type(y) is int and type(x) is Tensor and x.dtype.kind in "iuf":  # products fuse
        if y == 2:
            return square(x)
        if y == 3 and x.dtype != dtypes.float16:
            return square(x) * x
    return _power(x, y)


@method
def relu(x: TensorLike) -> Tensor:
    """`maximum(x, 0)`."""
    return _rectified(as_tensor("relu", "x", x), 0)


@method
def rsqrt(x: TensorLike) -> Tensor:
    """`1 / sqrt(x)`."""
    return reciprocal(sqrt(as_tensor("rsqrt", "x", x)))


@method
def round(x: TensorLike, decimals: int = 0) -> Tensor:
    """`x` rounded to `decimals` places, with halves going to the even neighbour.

    >>> gr.round(gr.to_tensor([0.5, 1.5, 2.5]))
    Tensor([0., 2., 2.], float32[3])
    """
    x, decimals = as_tensor("round", "x", x), as_int("round", "decimals", decimals)
    check_numeric("round", "x", x._type)
    if x.dtype.kind in "biu" and decimals >= 0:
        return x._handle()
    if not decimals:
        return _nearest(x)
    if not -308 <= decimals <= 308:
        raise ValueError(f"round: decimals must be in [-308, 308]; got {decimals}")
    scaled = cast(x, dtypes.promote(x.dtype, dtypes.float64)) * 10.0**decimals
    return where(isfinite(scaled), cast(_nearest(scaled) / 10.0**decimals, x.dtype), x)


@method
def clip(x: TensorLike, min: TensorLike = None, max: TensorLike = None) -> Tensor:
    """`x` held between `min` and `max`, of which either may be left out. NaN stays.

    >>> gr.clip(gr.to_tensor([1, 5, 9]), 2, 8)
    Tensor([2, 5, 8], int64[3])
    """
    x = as_tensor("clip", "x", x)
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        raise ValueError(f"clip: min must not exceed max; got {min} and {max}")
    if min is None or max is None:
        return x._handle() if min is max else maximum(x, min) if max is None else minimum(x, max)
    return apply(CLIP, (x, *(pair_of_tensors("clip", "same", x, bound)[1] for bound in (min, max))))


@method
def isclose(
    x: TensorLike, y: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `abs(x - y) <= atol + rtol * abs(y)`, or both are the same infinity."""
    pair, equal_nan = (
        pair_of_tensors("isclose", "float", x, y),
        as_flag("isclose", "equal_nan", equal_nan),
    )
    for name, each in zip("xy", pair):
        check_numeric("isclose", name, each._type)
    x, y = (cast(each, dtypes.promote(each.dtype, dtypes.float64)) for each in pair)
    close = (x == y) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)))
    return close | ((x != x) & (y != y)) if equal_nan else close


@method
def allclose(
    x: TensorLike, y: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return isclose(x, y, rtol, atol, equal_nan).all()


@register_op("clip")
def CLIP(x: TensorType, low: TensorType, high: TensorType) -> TensorType:
    check_numeric("clip", "x", x)
    dtype = dtypes.promote(common_dtype("clip", (x, low)), common_dtype("clip", (x, high)))
    if dtype.kind not in REAL:
        raise TypeError(f"clip: the operands must not be {dtypes.name_of(dtype)}")
    return TensorType(broadcast("clip", x.shape, low.shape, high.shape), dtype)


@CLIP.kernel("cpu", staged=True)
def _clip(out: TensorType, *types: TensorType) -> Launch:
    if looping.repays_loop(out, *types):
        return looping.mapped(_looped_clip, out, *types)

    def compute(result: Array, *inputs: Array) -> None:
        x, low, high = (each.astype(out.dtype, copy=False) for each in inputs)
        x.clip(low, high, result)

    return lambda *inputs: ufuncs.in_slabs(compute, out, inputs)


@CLIP.loop(reads_whole=(0, 1, 2), broadcasts=True)
def _clip_element(out: ir.Element, *operands: ir.Operand) -> ir.Expr:
    x, low, high = (ir.cast(each.broadcast(out.index), out.dtype) for each in operands)
    # In this order a zero keeps its sign, as in NumPy.
    return ir.call("minimum", high, ir.call("maximum", low, x))


runs_as_loop(CLIP, "cuda")
_looped_clip = kernel_from_loop(CLIP, "cpu")


def _of_extreme(beats: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Pulls]:
    def share(g: Tensor, own: Tensor, other: Tensor) -> Tensor:
        return where(own == other, g * 0.5, where(beats(other, own), 0, g))

    return lambda out, x, y: (lambda g: share(g, x, y), lambda g: share(g, y, x))


def _of_power(out: Tensor, x: Tensor, y: Tensor) -> Pulls:
    """The limits at 0 are taken inside too, so that no NaN reaches a second derivative."""
    return (
        lambda g: g * y * cast(x, g.dtype) ** where((y == 0) & (x == 0), 1, y - 1),
        lambda g: g * out * where((x == 0) & (y >= 0), 1, cast(x, g.dtype)).log(),
    )


@CLIP.gradient
def _(out: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Pulls:
    return (
        lambda g: where((x >= low) & (x <= high), g, 0),
        lambda g: where((x < low) & (low <= high), g, 0),
        lambda g: where((x > high) | (low > high), g, 0),
    )


slopes(
    add=lambda *_: (lambda g: g, lambda g: g),
    subtract=lambda *_: (lambda g: g, neg),
    multiply=lambda out, x, y: (lambda g: g * y, lambda g: g * x),
    divide=lambda out, x, y: (lambda g: g / y, lambda g: -(g / y) * out),
    remainder=lambda out, x, y: (lambda g: g, lambda g: -g * (x // y)),
    pow=_of_power,
    maximum=_of_extreme(operator.gt),
    minimum=_of_extreme(operator.lt),
    relu=lambda out, *_: (lambda g: where(out > 0, g, 0),),
    neg=lambda *_: (neg,),
    abs=lambda out, x: (lambda g: where(x < 0, -g, where(x == 0, 0, g)),),
    square=lambda out, x: (lambda g: g * x * 2,),
    reciprocal=lambda out, x: (lambda g: -g * square(out),),
    sqrt=lambda out, x: (lambda g: g * 0.5 / out,),
    **dict.fromkeys(["floor_divide", "sign", "floor", "ceil", "trunc", "round"], no_slope),
)
