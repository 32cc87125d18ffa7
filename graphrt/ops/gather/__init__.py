"""Picking slices of a tensor by index."""

import numpy as np

from graphrt.core import arrays, dims
from graphrt.core.arguments import as_axis, as_int
from graphrt.core.dims import Dim
from graphrt.core.dtypes import Array
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.loops import ir
from graphrt.ops.adjoints import ungathered
from graphrt.ops.operands import (
    Pulls,
    TensorLike,
    as_indices,
    as_tensor,
    check_indices,
    first_outside,
)
from graphrt.tensor import Tensor, method


@method
def gather(
    x: TensorLike, index: TensorLike, axis: int | None = None, *, batch_dims: int = 0
) -> Tensor:
    """The slices of `x` at `index` along `axis`.

    The shape is `x.shape[:axis] + index.shape[batch_dims:] + x.shape[axis + 1:]`.

    Args:
        index: int32 or int64, of any rank. A negative one counts from the end, and one out of
            range is an IndexError.
        axis: `batch_dims` by default. An explicit 0 turns `batch_dims` off, as in TensorFlow.
        batch_dims: how many leading dims `x` and `index` share: each batch has its own indices.

    >>> gr.gather(gr.to_tensor([[10, 11, 12], [20, 21, 22]]), [2, 0], batch_dims=1)
    Tensor([12, 20], int64[2])
    """
    if type(x) is not Tensor:
        if isinstance(x, Tensor) and x.is_sparse() and not batch_dims:
            return x.gather(index, axis)
        x = as_tensor("gather", "x", x)
    index = index if type(index) is Tensor else as_indices("gather", "index", index)
    if axis is not None and type(axis) is not int:
        axis = as_int("gather", "axis", axis)
    if type(batch_dims) is not int:
        batch_dims = as_int("gather", "batch_dims", batch_dims)
    return apply(GATHER, (x, index), axis, batch_dims, "gather")


def resolve_axes(
    x: TensorType | ir.Operand, index: TensorType | ir.Operand, axis: int | None, batch_dims: int
) -> tuple[int, int]:
    """`axis` and `batch_dims` as non-negative ints."""
    if axis == 0:
        return 0, 0
    batch = batch_dims + index.ndim if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(index.ndim, x.ndim - 1):
        raise ValueError(
            f"gather: batch_dims must be at most the rank of index, {index.ndim}, "
            f"and below that of x, {x.ndim}; got {batch_dims}"
        )
    along = batch if axis is None else as_axis("gather", axis, x.ndim)
    if along < batch:
        raise ValueError(f"gather: axis must be at least batch_dims, {batch}; got {axis}")
    return along, batch


@register_op("gather", package=__name__)
def GATHER(
    x: TensorType, index: TensorType, axis: int | None, batch_dims: int, op: str
) -> TensorType:
    check_indices(op, "index", index)
    if not x.ndim:
        raise ValueError(f"{op}: x must have at least one dim; got a 0-d tensor")
    axis, batch = resolve_axes(x, index, axis, batch_dims)
    if any(map(dims.differ, x.shape[:batch], index.shape)):
        raise ValueError(
            f"gather: x and index must agree in their {batch} batch dims; "
            f"got shapes {list(x.shape)} and {list(index.shape)}"
        )
    shared = map(dims.merge, x.shape[:batch], index.shape)
    shape = (*shared, *x.shape[batch:axis], *index.shape[batch:], *x.shape[axis + 1 :])
    if len(shape) > arrays.MAX_RANK:
        raise ValueError(f"gather: the result may have {arrays.MAX_RANK} dims; got {len(shape)}")
    return TensorType(shape, x.dtype)


def verify(x: TensorType, index: Array, axis: int | None, batch_dims: int, op: str) -> None:
    axis, _ = resolve_axes(x, TensorType(index.shape, index.dtype), axis, batch_dims)
    n = x.sizes[axis]
    outside = (index < -n) | (index >= n)
    if outside.any():
        position = np.unravel_index(outside.argmax(), index.shape)
        raise IndexError(
            f"{op}: index{list(map(int, position))} is {index[position]}, "
            f"out of range for axis {axis} of x, which has length {n}"
        ) from None


@GATHER.gradient
def _(out: Tensor, x: Tensor, index: Tensor, axis: int | None, batch_dims: int, op: str) -> Pulls:
    shape, (along, batch) = x._type.shape, resolve_axes(x._type, index._type, axis, batch_dims)
    return (lambda g: ungathered(g, index, shape, along, batch),)


def _takes_rows(
    x: TensorType, index: TensorType, axis: int | None, batch_dims: int, op: str
) -> bool:
    return resolve_axes(x, index, axis, batch_dims)[0] < x.ndim - 1


@GATHER.loop(verify=verify, is_cheap=_takes_rows)
def _element(
    out: ir.Element, x: ir.Operand, index: ir.Operand, axis: int | None, batch_dims: int, op: str
) -> ir.Expr:
    axis, batch = resolve_axes(x, index, axis, batch_dims)
    at, after = out.index, axis + index.ndim - batch
    position = ir.position(index[at[:batch] + at[axis:after]], x.size(axis))
    return x[(*at[:axis], position, *at[after:])]


@register_op("ids", aliases=True, package=__name__)
def IDS(x: TensorType, count: Dim, op: str) -> TensorType:
    """`x`, checked as indices that may not count from the end."""
    check_indices(op, "the ids", x)
    return x


@IDS.kernel("cpu")
def _ids(x: Array, count: int, op: str) -> Array:
    if (at := first_outside(x.reshape(-1), max(count, 0))) is not None:
        raise IndexError(f"{op}: id number {at} is {x.flat[at]}, outside [0, {count})")
    return x
