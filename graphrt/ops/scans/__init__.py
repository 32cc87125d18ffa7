"""Walking along an axis: running totals, and the positions of extremes."""

import numpy as np

from graphrt.backends.cpu import memory, ufuncs
from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_axis, as_flag, is_axis
from graphrt.core.dtypes import Array, DType, DTypeLike
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.elementwise import cast
from graphrt.ops.layout import flatten
from graphrt.ops.operands import Pulls, TensorLike, as_tensor, check_numeric
from graphrt.ops.reduction import listed_axes, reduced_shape, summed
from graphrt.tensor import Tensor, method


@method
def argmax(
    x: TensorLike, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64"
) -> Tensor:
    """The position of the first largest element, or of the first NaN; with no `axis`, a flat one.

    >>> gr.argmax(gr.to_tensor([[1, 9], [9, 2]]), axis=1)
    Tensor([1, 0], int64[2])
    """
    return _locate("argmax", x, axis, keepdim, dtype)


@method
def argmin(
    x: TensorLike, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64"
) -> Tensor:
    """As `argmax`, for the smallest element."""
    return _locate("argmin", x, axis, keepdim, dtype)


@method
def cumsum(x: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along `axis`, or of the flattened tensor. Bools and integers give int64.

    >>> gr.cumsum(gr.to_tensor([1, 2, 3]))
    Tensor([1, 3, 6], int64[3])
    """
    x = as_tensor("cumsum", "x", x)
    x = x if dtype is None else cast(x, dtype)
    x = flatten(x) if axis is None else x
    totals = apply(CUMSUM, (x,), as_axis("cumsum", 0 if axis is None else axis, x.ndim))
    return totals if dtype is None else cast(totals, dtype)


def _locate(op: str, x: TensorLike, axis: int | None, keepdim: bool, dtype: DTypeLike) -> Tensor:
    x = as_tensor(op, "x", x)
    along = None if axis is None or not x.ndim else as_axis(op, axis, x.ndim)
    return apply(
        LOCATE, (x,), op, along, as_flag(op, "keepdim", keepdim), dtypes.as_dtype(op, dtype)
    )


@register_op("locate", package=__name__)
def LOCATE(x: TensorType, op: str, axis: int | None, keepdim: bool, dtype: DType) -> TensorType:
    axes = None if axis is None else (axis,)
    shape, length = (
        reduced_shape(op, x, axes, keepdim, True),
        dims.product(x.shape[i] for i in listed_axes(x, axes)),
    )
    if dtype not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"{op}: dtype must be int32 or int64; got {dtypes.name_of(dtype)}")
    if dims.exceeds(length - 1, dtypes.largest_exact_integer(dtype)):
        raise ValueError(f"{op}: dtype {dtype} cannot hold every position below {length}")
    return TensorType(shape, dtype)


LOCATE.assumes(
    lambda x, op, axis, *_: op in ("argmax", "argmin") and axis in (None, *range(x.ndim))
)


@LOCATE.kernel("cpu")
def _position(x: Array, op: str, axis: int | None, keepdim: bool, dtype: DType) -> Array:
    if axis is None:
        return np.asarray(getattr(x, op)(keepdims=keepdim), dtype)
    if x.shape[axis] == 1:
        return memory.full(x.shape if keepdim else x.squeeze(axis).shape, 0, dtype)
    found = memory.empty((*x.shape[:axis], 1, *x.shape[axis + 1 :]), dtype)

    def locate(found: Array, x: Array) -> None:
        found[...] = getattr(x, op)(axis, keepdims=True)

    ufuncs.across(axis, locate, found, x)
    return found if keepdim else found.squeeze(axis)


@register_op("cumsum", package=__name__)
def CUMSUM(x: TensorType, axis: int) -> TensorType:
    check_numeric("cumsum", "x", x)
    return TensorType(x.shape, summed(x.dtype))


CUMSUM.assumes(lambda x, axis: is_axis(axis, x.ndim))


@CUMSUM.gradient
def _(out: Tensor, x: Tensor, axis: int) -> Pulls:
    return (lambda g: cumsum(g.flip(axis), axis).flip(axis) if g.ndim else g,)
