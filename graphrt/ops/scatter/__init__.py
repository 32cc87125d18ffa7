"""What every scatter comes down to: writing rows at flat positions."""

import numpy as np

from graphrt.core import dims, dtypes
from graphrt.core.dims import Dims
from graphrt.core.dtypes import Array
from graphrt.core.registry import register_op
from graphrt.core.types import Sizes, TensorType
from graphrt.ops.operands import check_indices, check_numeric, check_ordered

COMBINERS = "assign", "add", "multiply", "maximum", "minimum"


@register_op("scatter", package=__name__)
def SCATTER(x: TensorType, index: TensorType, rows: TensorType, how: str, op: str) -> TensorType:
    """`x` with `rows[i]` combined into `x[index[i]]`, in order.

    0-d `rows` stand for all. They have the dtype of `x`, or in a sum may be narrower floats.
    """
    check_indices(op, "index", index)
    if not x.ndim or index.ndim != 1:
        raise ValueError(f"{op}: x must have dims, and index just one; got {x} and {index}")
    wanted = (*index.shape, *x.shape[1:])
    if rows.ndim and (rows.ndim != x.ndim or any(map(dims.differ, rows.shape, wanted))):
        raise ValueError(f"{op}: the updates must have the shape {list(wanted)}; got {rows}")
    if how != "assign":
        check_numeric(op, "x", x)
    if how in ("maximum", "minimum"):
        check_ordered(op, x.dtype)
    return x


@SCATTER.assumes
def _(x: TensorType, index: TensorType, rows: TensorType, how: str, op: str) -> bool:
    is_widened = how == "add" and (rows.dtype.kind, x.dtype) == ("f", dtypes.float64)
    return how in COMBINERS and (rows.dtype == x.dtype or is_widened)


@register_op("ravel", package=__name__)
def RAVEL(index: TensorType, sizes: Dims, op: str) -> TensorType:
    """The row-major offsets of coordinates along the last axis, which may count from the end."""
    check_indices(op, "index", index)
    if not index.ndim or dims.differ(index.shape[-1], len(sizes)):
        raise ValueError(f"{op}: index must end in a dim of {len(sizes)}; got {index}")
    return TensorType(index.shape[:-1], dtypes.int64)


def verify(index: Array, sizes: Sizes, op: str) -> None:
    """Raise on the first coordinate that is out of range."""
    limits = np.array(sizes, np.int64)
    outside = (index < -limits) | (index >= limits)
    if outside.any():
        *position, dim = map(int, np.unravel_index(outside.argmax(), outside.shape))
        shown = position if len(sizes) == 1 else [*position, dim]
        raise IndexError(
            f"{op}: index{shown} is {index[*position, dim]}, "
            f"out of range for an axis of length {sizes[dim]}"
        )
