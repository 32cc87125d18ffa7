"""Elements by their rank in the order of `sort`."""

from typing import Any

from graphrt.composites.picking import take_along_axis
from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_axis, as_flag, check_choice
from graphrt.core.dims import Dim
from graphrt.core.registry import register_op
from graphrt.core.shape import public
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.checks import shaped
from graphrt.ops.composite import written_in_ops
from graphrt.ops.elementwise import cast
from graphrt.ops.gather import gather
from graphrt.ops.layout import flatten, reshape, squeeze
from graphrt.ops.logic import isnan, where
from graphrt.ops.operands import (
    SizeLike,
    TensorLike,
    as_size,
    as_tensor,
    check_numeric,
    check_ordered,
)
from graphrt.tensor import Tensor, method


@method
def kthvalue(
    x: TensorLike, k: SizeLike, axis: int | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The `k`-th smallest along `axis`, by default the last, counting from 1; and its position.

    >>> gr.kthvalue([30, 10, 20], 2)
    (Tensor(20, int64[]), Tensor(2, int64[]))
    """
    x = as_tensor("kthvalue", "x", x)
    rows, axis = x if x.ndim else x[None], as_axis("kthvalue", -1 if axis is None else axis, x.ndim)
    positions = apply(KTH, (rows,), as_size("kthvalue", "k", k), axis, "kthvalue")
    return _found(rows, positions, axis, as_flag("kthvalue", "keepdim", keepdim) and x.ndim > 0)


def _found(x: Tensor, positions: Tensor, axis: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    values = take_along_axis(x, positions, axis)
    return (values, positions) if keepdim else (squeeze(values, axis), squeeze(positions, axis))


@register_op("kth")
def KTH(x: TensorType, k: Dim, axis: int, op: str) -> TensorType:
    check_ordered(op, x.dtype)
    if dims.exceeds(1, k) or dims.exceeds(k, x.shape[axis]):
        raise ValueError(
            f"{op}: k must be in [1, {x.shape[axis]}], the length of axis {axis}; got {k}"
        )
    return TensorType((*x.shape[:axis], 1, *x.shape[axis + 1 :]), dtypes.int64)


KTH.assumes(lambda x, k, axis, _: 0 <= axis < x.ndim)


@written_in_ops(KTH)
def _kth(x: Tensor, k: int, axis: int, op: str) -> Tensor:
    return gather(x.topk(k, axis, largest=False, ret_type="indices"), [-1], axis)


@method
def median(x: TensorLike, axis: int | None = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """The middle element along `axis`, or of all; NaN if there is one.

    Args:
        mode: of two in the middle, their "avg", in float32 or float64; or the "min". That also
            gives its position, if there is an `axis`.

    >>> gr.median([1, 9, 2, 3])
    Tensor(2.5, float32[])
    """
    op = "median"
    x, keepdim = as_tensor(op, "x", x), as_flag(op, "keepdim", keepdim)
    check_numeric(op, "x", x._type)
    check_ordered(op, x.dtype)
    check_choice(op, "mode", mode, ["avg", "min"])
    along = as_axis(op, 0 if axis is None else axis, x.ndim)
    rows = flatten(x) if axis is None or not x.ndim else x
    rows = shaped(op, "x", rows, "be at least", tuple(int(i == along) for i in range(rows.ndim)))
    length = as_tensor(op, "x", [public(rows._type.shape[along])])
    if mode == "min" and axis is not None:
        positions = apply(KTH, (rows,), as_size(op, "k", (length + 1) // 2), along, op)
        if x.dtype.kind == "f":
            is_nan = isnan(rows.max(along, keepdim=True))
            positions = where(is_nan, rows.argmax(along, keepdim=True), positions)
        return _found(rows, positions, along, keepdim and x.ndim > 0)
    ascending = rows.sort(along)
    low, high, last = (
        gather(ascending, at, along) for at in ((length - 1) // 2, length // 2, [-1])
    )
    if mode == "avg":
        low, high = cast(low, dtypes.float64), cast(high, dtypes.float64)
        dtype = dtypes.float64 if x.dtype == dtypes.float64 else dtypes.float32
        low = cast(where(low == high, low, low / 2 + high / 2), dtype)
    low = where(isnan(last), cast(last, low.dtype), low)
    if axis is None or not x.ndim:
        return reshape(low, [1] * x.ndim * keepdim)
    return low if keepdim else squeeze(low, along)
