"""Sorting and top-k, which share one order.

Ties go to the lower index, also when descending. Every NaN is largest, and -0.0 ties with 0.0.
"""

from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_axis, as_flag, check_choice, is_axis
from graphrt.core.dims import Dim
from graphrt.core.dtypes import DType, DTypeLike, name_of
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.adjoints import unpicked
from graphrt.ops.operands import Pulls, SizeLike, TensorLike, as_size, as_tensor, check_ordered
from graphrt.tensor import Tensor, method

MAX_LENGTH = 2**32  # a position and half a key share 64 bits


@method
def sort(x: TensorLike, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The elements of `x` in order along `axis`. The sort is stable whatever `stable` says.

    >>> gr.sort(gr.to_tensor([3, 1, 2]), descending=True)
    Tensor([3, 2, 1], int64[3])
    """
    x = x if type(x) is Tensor else as_tensor("sort", "x", x)
    axis = as_axis("sort", axis, x._data.ndim)
    return apply(SORT, (x,), axis, as_flag("sort", "descending", descending))


@method
def argsort(
    x: TensorLike,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    *,
    dtype: DTypeLike = "int64",
) -> Tensor:
    """The positions along `axis` from which `sort` takes its elements.

    Args:
        dtype: of the positions; a ValueError if it cannot hold them all exactly.

    >>> gr.argsort(gr.to_tensor([7, 9, 7, 9]), descending=True)
    Tensor([1, 3, 0, 2], int64[4])
    """
    x = x if type(x) is Tensor else as_tensor("argsort", "x", x)
    axis = as_axis("argsort", axis, x._data.ndim)
    descending = as_flag("argsort", "descending", descending)
    return apply(ARGSORT, (x,), axis, descending, dtypes.as_dtype("argsort", dtype))


@method
def topk(
    x: TensorLike,
    k: SizeLike,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    *,
    ret_type: str = "both",
    dtype: DTypeLike = "int64",
) -> tuple[Tensor, Tensor] | Tensor:
    """The first `k` of the sorted order along `axis`, and their positions, best first.

    Args:
        k: an int, where 0 means the whole axis; or a tensor, which is taken at its value. A
            negative `k`, or one past the axis, is a ValueError.
        axis: the last by default.
        ret_type: "both", "values" or "indices".
        dtype: of the positions; a ValueError if it cannot hold them all exactly.

    >>> gr.topk(gr.to_tensor([0.1, 0.9, 0.5]), 2)
    (Tensor([0.9, 0.5], float32[2]), Tensor([1, 2], int64[2]))
    """
    x = x if type(x) is Tensor else as_tensor("topk", "x", x)
    check_choice("topk", "ret_type", ret_type, ("both", "values", "indices"))
    values, indices = apply(
        TOPK,
        (x,),
        k if type(k) is int else as_size("topk", "k", k),
        "exact" if isinstance(k, Tensor) else "0 is all",
        as_axis("topk", -1 if axis is None else axis, x._data.ndim),
        as_flag("topk", "largest", largest),
        dtypes.as_dtype("topk", dtype),
    )
    return (values, indices) if ret_type == "both" else values if ret_type == "values" else indices


def _checked_length(op: str, x: TensorType, axis: int, positions: DType = dtypes.int64) -> Dim:
    check_ordered(op, x.dtype)
    if positions.kind not in "iuf":
        raise TypeError(f"{op}: dtype must be an integer or float type; got {name_of(positions)}")
    length = x.shape[axis] if x.shape else 1
    if dims.exceeds(length, MAX_LENGTH):
        raise ValueError(f"{op}: the axis must be at most {MAX_LENGTH} long; got {length}")
    if dims.exceeds(length - 1, dtypes.largest_exact_integer(positions)):
        raise ValueError(f"{op}: dtype {positions} cannot hold every position below {length}")
    return length


@register_op("sort", package=__name__)
def SORT(x: TensorType, axis: int, descending: bool) -> TensorType:
    _checked_length("sort", x, axis)
    return x


@register_op("argsort", package=__name__)
def ARGSORT(x: TensorType, axis: int, descending: bool, dtype: DType) -> TensorType:
    _checked_length("argsort", x, axis, dtype)
    return TensorType(x.shape, dtype)


@register_op("topk", package=__name__)
def TOPK(
    x: TensorType, k: Dim, rule: str, axis: int, largest: bool, dtype: DType
) -> tuple[TensorType, TensorType]:
    """`rule` says how to read `k`: "exact", "0 is all" or "at most"."""
    length = _checked_length("topk", x, axis, dtype)
    if rule == "at most":
        k = min(k, length) if isinstance(k, int) and isinstance(length, int) else dims.fresh()
    if dims.exceeds(0, k) or dims.exceeds(k, length):
        raise ValueError(f"topk: k must be in [0, {length}], the length of axis {axis}; got {k}")
    if rule == "0 is all" and k != length and not dims.differ(k, 0):
        k = length if k == 0 else dims.fresh()
    if not x.shape and k == 0:
        raise ValueError("topk: k must be 1, the length of a 0-d tensor; got 0")
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :]) if x.shape else ()
    return TensorType(shape, x.dtype), TensorType(shape, dtype)


SORT.assumes(lambda x, axis, _: is_axis(axis, x.ndim))
ARGSORT.assumes(lambda x, axis, *_: is_axis(axis, x.ndim))
TOPK.assumes(lambda x, k, rule, axis, *_: rule in ("exact", "0 is all") and is_axis(axis, x.ndim))


ARGSORT.carriers, TOPK.carriers = (), (0,)  # positions have no gradient, even as floats


@SORT.gradient
def _(out: Tensor, x: Tensor, axis: int, descending: bool) -> Pulls:
    return (lambda g: unpicked(g, argsort(x, axis, descending), x._type.shape, axis),)


@TOPK.gradient
def _(out: tuple[Tensor, Tensor], x: Tensor, k: Dim, rule: str, axis: int, *_: object) -> Pulls:
    positions, shape = out[1], x._type.shape
    return (lambda g: unpicked(g, positions.cast(dtypes.int64), shape, axis),)
