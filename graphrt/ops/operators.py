"""Python's operators on tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.core import dims, dtypes
from graphrt.core.dims import Dims
from graphrt.core.registry import DEVICES, register_op
from graphrt.core.shape import UnknownSize
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, update
from graphrt.ops import arithmetic, logic
from graphrt.ops.elementwise import Binary, cast
from graphrt.ops.matmul import matmul
from graphrt.ops.operands import TensorLike
from graphrt.tensor import Tensor, method_of


def _reflected(function: Binary) -> Callable[[Tensor, TensorLike], Tensor]:
    return lambda y, x: function(x, y)


def _in_place(symbol: str, function: Binary) -> Callable[[Tensor, TensorLike], Tensor]:
    def in_place(x: Tensor, y: TensorLike) -> Tensor:
        result = function(x, y)
        if x.is_sparse():  # which has no updates: Python binds the name to the result
            return result
        before, after = x._type, result._type
        if dtypes.promote_weak(before.dtype, after.dtype) != before.dtype:
            raise TypeError(f"{symbol}=: cannot turn {before} into {after}")
        if before.shape != after.shape:
            result = apply(SAME_SHAPE, (result,), before.shape, symbol)
        update(f"{symbol}=", x, cast(result, before.dtype))
        return x

    return in_place


@register_op("same_shape", aliases=True)
def SAME_SHAPE(x: TensorType, shape: Dims, symbol: str) -> TensorType:
    if x.ndim != len(shape) or any(map(dims.differ, x.shape, shape)):
        raise ValueError(f"{symbol}=: cannot turn the shape {list(shape)} into {list(x.shape)}")
    return TensorType(shape, x.dtype)


SAME_SHAPE.passes_gradient()
SAME_SHAPE.kernel(*DEVICES)(lambda x, *_: x)


def _or_identity(function: Binary) -> Callable[[Tensor, Any], Any]:
    """`==` or `!=`, which must also answer for `None` and whatever else shares a list with it."""
    comparable = Tensor, UnknownSize, np.ndarray, np.generic, int, float, complex, str, list, tuple
    return lambda x, y: function(x, y) if isinstance(y, comparable) else NotImplemented


for _name, _symbol, _function in [
    ("add", "+", arithmetic.add),
    ("sub", "-", arithmetic.subtract),
    ("mul", "*", arithmetic.multiply),
    ("truediv", "/", arithmetic.divide),
    ("floordiv", "//", arithmetic.floor_divide),
    ("mod", "%", arithmetic.remainder),
    ("pow", "**", arithmetic.pow),
    ("matmul", "@", matmul),
    ("and", "&", logic.bitwise_and),
    ("or", "|", logic.bitwise_or),
    ("xor", "^", logic.bitwise_xor),
    ("lshift", "<<", logic.bitwise_left_shift),
    ("rshift", ">>", logic.bitwise_right_shift),
]:
    setattr(Tensor, f"__{_name}__", _function)
    setattr(Tensor, f"__r{_name}__", _reflected(_function))
    setattr(Tensor, f"__i{_name}__", _in_place(_symbol, _function))
method_of(Tensor, __eq__=_or_identity(logic.equal), __ne__=_or_identity(logic.not_equal))
method_of(Tensor, __lt__=logic.less_than, __le__=logic.less_equal)
method_of(Tensor, __gt__=logic.greater_than, __ge__=logic.greater_equal)
method_of(Tensor, __neg__=arithmetic.neg, __abs__=arithmetic.abs, __invert__=logic.bitwise_not)
method_of(Tensor, __pos__=Tensor._handle)
