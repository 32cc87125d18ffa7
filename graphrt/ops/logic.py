"""Comparisons, logic, bits, and choosing by a condition."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cpu import ufuncs
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.registry import Launch, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.loops import ir
from graphrt.loops.group import kernel_from_loop, runs_as_loop
from graphrt.ops import looping
from graphrt.ops.elementwise import NUMBERS, REAL, WHOLE, Binary, Unary, broadcast, define
from graphrt.ops.operands import TensorLike, as_tensor
from graphrt.ops.promotion import common_dtype, pair_of_tensors
from graphrt.tensor import Tensor, method


def _comparison(name: str, ufunc: np.ufunc, symbol: str, kinds: str = REAL) -> Binary:
    return define(name, ufunc, f"`x {symbol} y`.", kinds + "T", "bool", True)


def _logical(name: str, summary: str) -> Any:
    def element(*operands: ir.Expr) -> ir.Expr:
        return ir.call(f"bitwise_{name}", *(ir.cast(x, dtypes.bool_) for x in operands))

    return define(
        f"logical_{name}", getattr(np, f"logical_{name}"), summary, NUMBERS, "bool", element
    )


def _test(name: str, summary: str, floats: Callable[[ir.Expr], ir.Expr]) -> Unary:
    def element(x: ir.Expr) -> ir.Expr:
        if x.dtype is not None and x.dtype.kind == "c":
            real, imag = (floats(ir.call(part, x)) for part in ("real", "imag"))
            return real & imag if name == "isfinite" else real | imag
        return floats(x if x.dtype == dtypes.float32 else ir.cast(x, dtypes.float64))

    return define(name, getattr(np, name), summary, NUMBERS, "bool", element)


equal = _comparison("equal", np.equal, "==", NUMBERS)
not_equal = _comparison("not_equal", np.not_equal, "!=", NUMBERS)
less_than = _comparison("less_than", np.less, "<")
less_equal = _comparison("less_equal", np.less_equal, "<=")
greater_than = _comparison("greater_than", np.greater, ">")
greater_equal = _comparison("greater_equal", np.greater_equal, ">=")

isnan = _test("isnan", "Which elements are NaN.", lambda x: ir.call("not_equal", x, x))
isinf = _test(
    "isinf", "Which are infinite.", lambda x: ir.call("equal", ir.call("abs", x), math.inf)
)
isfinite = _test("isfinite", "Which are neither.", lambda x: ir.call("abs", x) < math.inf)

logical_and: Binary = _logical("and", "Where both are not zero.")
logical_or: Binary = _logical("or", "Where either is not zero.")
logical_xor: Binary = _logical("xor", "Where just one is not zero.")
logical_not: Unary = _logical("not", "Where `x` is zero.")

bitwise_and: Binary = define("bitwise_and", np.bitwise_and, "`x & y`.", WHOLE, element=True)
bitwise_or: Binary = define("bitwise_or", np.bitwise_or, "`x | y`.", WHOLE, element=True)
bitwise_xor: Binary = define("bitwise_xor", np.bitwise_xor, "`x ^ y`.", WHOLE, element=True)
bitwise_not: Unary = define("bitwise_not", np.invert, "`~x`.", WHOLE, element=True)
bitwise_left_shift: Binary = define("bitwise_left_shift", np.left_shift, "`x << y`.", "iu")
bitwise_right_shift: Binary = define("bitwise_right_shift", np.right_shift, "`x >> y`.", "iu")


@method
def where(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere. All three broadcast.

    >>> gr.where(gr.to_tensor([True, False]), gr.to_tensor([1, 2]), 0)
    Tensor([1, 0], int64[2])
    """
    condition = as_tensor("where", "condition", condition)
    return apply(WHERE, (condition, *pair_of_tensors("where", "same", x, y)))


@register_op("where")
def WHERE(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    if condition.dtype != dtypes.bool_:
        raise TypeError(f"where: condition must be bool; got {condition}")
    shape = broadcast("where", condition.shape, x.shape, y.shape)
    return TensorType(shape, common_dtype("where", (x, y)))


@WHERE.kernel("cpu", staged=True)
def _where(out: TensorType, *inputs: TensorType) -> Launch:
    if looping.repays_loop(out, *inputs, is_scalar=True):
        return looping.mapped(_looped_where, out, *inputs)

    def choose(result: Array, condition: Array, x: Array, y: Array) -> None:
        result[...] = np.where(
            condition, x.astype(out.dtype, copy=False), y.astype(out.dtype, copy=False)
        )

    return lambda *inputs: ufuncs.in_slabs(choose, out, inputs)


@WHERE.loop(reads_whole=(0, 1, 2), broadcasts=True)
def _where_element(out: ir.Element, condition: ir.Operand, x: ir.Operand, y: ir.Operand) -> ir.Expr:
    yes, no = (ir.cast(each.broadcast(out.index), out.dtype) for each in (x, y))
    return ir.where(condition.broadcast(out.index), yes, no)


WHERE.gradient(lambda out, c, *_: (None, lambda g: where(c, g, 0), lambda g: where(c, 0, g)))
runs_as_loop(WHERE, "cuda")
_looped_where = kernel_from_loop(WHERE, "cpu")
