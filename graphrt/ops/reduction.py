"""Sums and means over axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphrt.core import dtypes
from graphrt.core.arguments import as_axis, as_flag
from graphrt.core.dtypes import Array, DType, DTypeLike
from graphrt.core.quiet import quiet
from graphrt.core.registry import Launch, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import TensorLike, as_tensor, check_numeric
from graphrt.tensor import Tensor, method

AxesLike: TypeAlias = int | Sequence[int] | None
Axes: TypeAlias = tuple[int, ...] | None  # None is all of them

# A short sum is a dot product with ones, which starts in half the time of NumPy's reduction.
MAX_DOTTED = 4096
_ONES = {dtype: np.ones(MAX_DOTTED, dtype) for dtype in (dtypes.float32, dtypes.float64)}
_add_up: Callable[..., Any] = np.add.reduce


@method
def sum(
    x: TensorLike, axis: AxesLike = None, dtype: DTypeLike | None = None, keepdim: bool = False
) -> Tensor:
    """The sum over some axes, or over all. Bools and integers add up in int64.

    >>> gr.sum(gr.to_tensor([[1, 2], [3, 4]]), axis=0)
    Tensor([4, 6], int64[2])
    """
    x = x if type(x) is Tensor else as_tensor("sum", "x", x)
    attrs = _as_axes("sum", axis, x), as_flag("sum", "keepdim", keepdim)
    if dtype is None:
        return apply(SUM, (x,), *attrs)
    dtype = dtypes.as_dtype("sum", dtype)
    return cast(apply(SUM, (cast(x, dtype),), *attrs), dtype)


@method
def mean(x: TensorLike, axis: AxesLike = None, keepdim: bool = False) -> Tensor:
    """The mean over some axes, or over all: float32 for integers, and NaN for no elements.

    >>> gr.mean(gr.to_tensor([1, 2]))
    Tensor(1.5, float32[])
    """
    x = x if type(x) is Tensor else as_tensor("mean", "x", x)
    return apply(MEAN, (x,), _as_axes("mean", axis, x), as_flag("mean", "keepdim", keepdim))


def _as_axes(op: str, axis: AxesLike, x: Tensor) -> Axes:
    if axis is None:
        return None
    ndim = x._data.ndim
    listed = axis if isinstance(axis, (list, tuple)) else [axis]
    axes = tuple([as_axis(op, each, ndim) for each in listed])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: axis must not name an axis twice; got {axis}")
    return axes if ndim and axes else None  # an empty list means all axes, as in Paddle


def _reduced(op: str, x: TensorType, axes: Axes, keepdim: bool, whole: DType) -> TensorType:
    """The type of a reduction that gives `whole` for bools and integers."""
    check_numeric(op, "x", x)
    gone = range(x.ndim) if axes is None else axes
    shape = [1 if i in gone else size for i, size in enumerate(x.shape) if keepdim or i not in gone]
    return TensorType(tuple(shape), whole if x.dtype.kind in "biu" else x.dtype)


@register_op("sum")
def SUM(x: TensorType, axes: Axes, keepdim: bool) -> TensorType:
    return _reduced("sum", x, axes, keepdim, dtypes.int64)


@register_op("mean")
def MEAN(x: TensorType, axes: Axes, keepdim: bool) -> TensorType:
    return _reduced("mean", x, axes, keepdim, dtypes.float32)


def _carrier(x: TensorType, axes: Axes, dtype: DType) -> DType:
    """The dtype of the running sum.

    NumPy adds pairwise only along the last axes. Along others the error grows with the length,
    and a float32 sum of ones stops at 2**24.
    """
    pairwise = axes is None or min(axes) == x.ndim - len(axes)
    if dtype.kind == "i" or (pairwise and dtype == x.dtype != dtypes.float16):
        return dtype
    return np.promote_types(dtype, np.float64)


@SUM.kernel("cpu", staged=True)
def _sum(out: TensorType, x: TensorType, axes: Axes, keepdim: bool) -> Launch:
    carrier, dtype = _carrier(x, axes, out.dtype), out.dtype
    if not out.shape and dtype in _ONES and (size := math.prod(x.sizes)) <= MAX_DOTTED:
        ones = _ONES[dtype][:size]
        return lambda x: np.asarray(np.vdot(x, ones))

    def total(x: Array) -> Array:
        return np.asarray(_add_up(x, axes, carrier, None, keepdim), dtype)

    return lambda x: quiet().run(total, x)


@MEAN.kernel("cpu", staged=True)
def _mean(out: TensorType, x: TensorType, axes: Axes, keepdim: bool) -> Launch:
    carrier, dtype = _carrier(x, axes, out.dtype), out.dtype
    count = math.prod(x.sizes if axes is None else (x.sizes[axis] for axis in axes))

    def average(x: Array) -> Array:
        return np.asarray(_add_up(x, axes, carrier, None, keepdim) / count, dtype)

    return lambda x: quiet().run(average, x)
