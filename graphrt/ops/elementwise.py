"""Arithmetic, comparisons and casts, element by element."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from graphrt.backends.cpu import memory, ufuncs
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import DType, DTypeLike, name_of
from graphrt.core.quiet import quiet
from graphrt.core.registry import Launch, register_op
from graphrt.core.shape import UnknownSize
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.operands import TensorLike, as_tensor
from graphrt.ops.promotion import common_dtype, pair_of_tensors
from graphrt.tensor import Tensor, method, method_of


class Unary(Protocol):
    def __call__(self, x: TensorLike) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike) -> Tensor: ...


def broadcast(op: str, *shapes: Dims) -> Dims:
    """The shape that NumPy's rule gives. An unknown dim may turn out to be 1."""
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        fixed: set[Dim] = {size for size in sizes if isinstance(size, int)}
        if len(fixed) > 1:
            shown = " and ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"{op}: the shapes of x and y must broadcast; got {shown}")
        choices = fixed or sizes or {1}
        result.append(choices.pop() if len(choices) == 1 else dims.fresh())
    return tuple(result)


def _define(name: str, ufunc: np.ufunc, summary: str, kinds: str, gives: str = "same") -> Any:
    """Register an op that `ufunc` computes, and return its public function.

    Args:
        kinds: the NumPy kinds that the operands may promote to.
        gives: the "same" dtype as the operands; a "float", also for integers; a "real", also for
            complex numbers; or a "bool".
    """

    def working_dtype(operands: tuple[TensorType, ...]) -> DType:
        dtype = common_dtype(name, operands, exact=gives == "bool")
        if dtype.kind not in kinds:
            raise TypeError(f"{name}: the operands must not be {name_of(dtype)}")
        return dtypes.float32 if gives == "float" and dtype.kind in "biu" else dtype

    def infer(*operands: TensorType) -> TensorType:
        dtype = working_dtype(operands)
        if gives == "bool":
            dtype = dtypes.bool_
        elif gives == "real" and dtype.kind == "c":
            dtype = np.finfo(dtype).dtype
        return TensorType(broadcast(name, *(x.shape for x in operands)), dtype)

    op = register_op(name)(infer)

    @op.kernel("cpu", staged=True)
    def _(out: TensorType, *operands: TensorType) -> Launch:
        dtype = working_dtype(operands)
        if gives != "bool" and any(x.dtype != dtype for x in operands):
            dtype = dtypes.accumulator(dtype)  # 1e5 is no float16, but 1e5 times one may be
        return ufuncs.prepare(ufunc, out, operands, dtype)

    def unary(x: TensorLike) -> Tensor:
        return apply(op, (x if type(x) is Tensor else as_tensor(name, "x", x),))

    def binary(x: TensorLike, y: TensorLike) -> Tensor:
        if type(x) is Tensor is type(y):
            return apply(op, (x, y))
        return apply(op, pair_of_tensors(name, gives, x, y))

    function: Any = unary if ufunc.nin == 1 else binary
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return method(function)


_REAL, _NUMBERS, _NOT_BOOL = "biuf", "biufc", "iufc"

add: Binary = _define("add", np.add, "`x + y`.", _NUMBERS)
subtract: Binary = _define("subtract", np.subtract, "`x - y`.", _NOT_BOOL)
multiply: Binary = _define("multiply", np.multiply, "`x * y`.", _NUMBERS)
divide: Binary = _define("divide", np.divide, "`x / y`; float32 for integers.", _NUMBERS, "float")
maximum: Binary = _define("maximum", np.maximum, "The larger of `x` and `y`, or NaN.", _REAL)
minimum: Binary = _define("minimum", np.minimum, "The smaller of `x` and `y`, or NaN.", _REAL)

equal: Binary = _define("equal", np.equal, "`x == y`.", _NUMBERS + "T", "bool")
not_equal: Binary = _define("not_equal", np.not_equal, "`x != y`.", _NUMBERS + "T", "bool")
less_than: Binary = _define("less_than", np.less, "`x < y`.", _REAL + "T", "bool")
less_equal: Binary = _define("less_equal", np.less_equal, "`x <= y`.", _REAL + "T", "bool")
greater_than: Binary = _define("greater_than", np.greater, "`x > y`.", _REAL + "T", "bool")
greater_equal: Binary = _define("greater_equal", np.greater_equal, "`x >= y`.", _REAL + "T", "bool")

neg: Unary = _define("neg", np.negative, "`-x`.", _NOT_BOOL)
abs: Unary = _define("abs", np.absolute, "The magnitude of `x`.", _NUMBERS, "real")
exp: Unary = _define("exp", np.exp, "e to the power `x`.", _NUMBERS, "float")
log: Unary = _define("log", np.log, "The natural logarithm of `x`.", _NUMBERS, "float")
log1p: Unary = _define("log1p", np.log1p, "`log(1 + x)`, exact for small `x`.", _NUMBERS, "float")
sqrt: Unary = _define("sqrt", np.sqrt, "The square root of `x`.", _NUMBERS, "float")


@method
def cast(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """`x` in another numeric dtype. Floats become integers by truncation. Also `x.astype`.

    >>> gr.cast(gr.to_tensor([1.9, -1.9]), "int32")
    Tensor([ 1, -1], int32[2])
    """
    x = x if type(x) is Tensor else as_tensor("cast", "x", x)
    dtype = dtypes.as_dtype("cast", dtype)
    return x._handle() if x._data.dtype == dtype else apply(CAST, (x,), dtype)


@register_op("cast")
def CAST(x: TensorType, dtype: DType) -> TensorType:
    if dtypes.string in (x.dtype, dtype):
        raise TypeError(f"cast: cannot convert {name_of(x.dtype)} to {name_of(dtype)}")
    return TensorType(x.shape, dtype)


@CAST.kernel("cpu", staged=True)
def _cast(out: TensorType, x: TensorType, dtype: DType) -> Launch:
    if x.dtype.kind != "c" and out.nbytes < memory.MIN_RECYCLED_BYTES:
        return lambda x: quiet().run(x.astype, dtype)
    return lambda x: ufuncs.cast(x, dtype)


def _reflected(function: Binary) -> Callable[[Tensor, TensorLike], Tensor]:
    return lambda y, x: function(x, y)


def _in_place(symbol: str, function: Binary) -> Callable[[Tensor, TensorLike], Tensor]:
    def update(x: Tensor, y: TensorLike) -> Tensor:
        result = function(x, y)
        before, after = x._type, result._type
        if dtypes.promote_weak(before.dtype, after.dtype) != before.dtype:
            raise TypeError(f"{symbol}=: cannot turn {before} into {after}")
        if before.shape != after.shape:
            result = apply(SAME_SHAPE, (result,), before.shape, symbol)
        x._data = cast(result, before.dtype)._data
        return x

    return update


@register_op("same_shape", aliases=True)
def SAME_SHAPE(x: TensorType, shape: Dims, symbol: str) -> TensorType:
    if x.ndim != len(shape) or any(map(dims.differ, x.shape, shape)):
        raise ValueError(f"{symbol}=: cannot turn the shape {list(shape)} into {list(x.shape)}")
    return TensorType(shape, x.dtype)


SAME_SHAPE.kernel("cpu")(lambda x, *_: x)


def _or_identity(function: Binary) -> Callable[[Tensor, Any], Any]:
    """`==` or `!=`, which must also answer for `None` and whatever else shares a list with it."""
    comparable = Tensor, UnknownSize, np.ndarray, np.generic, int, float, complex, str, list, tuple
    return lambda x, y: function(x, y) if isinstance(y, comparable) else NotImplemented


for _name, _symbol, _function in [
    ("add", "+", add),
    ("sub", "-", subtract),
    ("mul", "*", multiply),
    ("truediv", "/", divide),
]:
    setattr(Tensor, f"__{_name}__", _function)
    setattr(Tensor, f"__r{_name}__", _reflected(_function))
    setattr(Tensor, f"__i{_name}__", _in_place(_symbol, _function))
method_of(Tensor, __eq__=_or_identity(equal), __ne__=_or_identity(not_equal))
method_of(Tensor, __lt__=less_than, __le__=less_equal, __gt__=greater_than, __ge__=greater_equal)
method_of(Tensor, __neg__=neg, __abs__=abs, astype=cast)
