"""Distinct elements, and membership."""

import math
from typing import Any

from graphrt.backends.cuda.array import DeviceArray
from graphrt.composites.scattering import scattered
from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_axis, as_flag
from graphrt.core.dtypes import DTypeLike
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.jit import fused
from graphrt.ops.adjoints import added_at
from graphrt.ops.arithmetic import clip, minimum
from graphrt.ops.composite import written_in_ops
from graphrt.ops.creation import arange, full, zeros, zeros_like
from graphrt.ops.elementwise import cast
from graphrt.ops.gather import gather
from graphrt.ops.joining import concat
from graphrt.ops.layout import flatten, transpose
from graphrt.ops.logic import isnan
from graphrt.ops.operands import Pulls, TensorLike, as_tensor, check_indices, check_ordered
from graphrt.ops.ranges import NONZERO, RUN_NUMBERS
from graphrt.ops.searching import comparable, searchsorted
from graphrt.tensor import Tensor, method, wrap

SAMPLE = 1024  # elements that mostly show at once that a table will not do
MAX_TABLE_RATIO = 2  # of the range of some integers to their count: a table then beats sorting


@method
def unique(
    x: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
) -> Any:
    """The distinct elements, or slices along `axis`, in ascending order. All NaNs are one.

    On request there follow the position of each one's first occurrence, the number of each element
    of `x` among them, and their counts, as vectors of `dtype`.

    >>> [part.tolist() for part in gr.unique([7, 3, 7], return_inverse=True, return_counts=True)]
    [[3, 7], [1, 0, 1], [1, 2]]
    """
    flags = {"index": return_index, "inverse": return_inverse, "counts": return_counts}
    return _distinct("unique", x, flags, axis, dtype)


@method
def unique_consecutive(
    x: TensorLike,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
) -> Any:
    """As `unique`, for runs of equal neighbours, in their order. No NaN equals another.

    >>> gr.unique_consecutive([7, 7, 3, 7])
    Tensor([7, 3, 7], int64[3])
    """
    flags = {"inverse": return_inverse, "counts": return_counts}
    return _distinct("unique_consecutive", x, flags, axis, dtype)


def _distinct(
    op: str, x: TensorLike, flags: dict[str, bool], axis: int | None, dtype: DTypeLike
) -> Any:
    x, index = as_tensor(op, "x", x), dtypes.as_dtype(op, dtype)
    check_indices(op, "dtype", TensorType((), index))
    wanted = tuple(name for name, flag in flags.items() if as_flag(op, f"return_{name}", flag))
    x = flatten(x) if axis is None or not x.ndim else x
    axis = as_axis(op, 0 if axis is None else axis, x.ndim)
    front = [axis, *(each for each in range(x.ndim) if each != axis)]
    found = apply(DISTINCT, (transpose(x, front) if axis else x,), wanted, op)
    values, *more = found if wanted else (found,)
    values = transpose(values, list(map(front.index, range(x.ndim)))) if axis else values
    return (values, *(cast(each, index) for each in more)) if wanted else values


@register_op("distinct")
def DISTINCT(x: TensorType, wanted: tuple[str, ...], op: str) -> Any:
    if op == "unique":
        check_ordered(op, x.dtype)
    count = dims.fresh()
    values = TensorType((count, *x.shape[1:]), x.dtype)
    more = (
        TensorType(x.shape[:1] if name == "inverse" else (count,), dtypes.int64) for name in wanted
    )
    return (values, *more) if wanted else values


DISTINCT.assumes(lambda x, wanted, _: x.ndim and set(wanted) <= {"index", "inverse", "counts"})


@DISTINCT.gradient
def _(out: Any, x: Tensor, wanted: tuple[str, ...], op: str) -> Pulls:
    """The first occurrence gets it."""
    return (lambda g: added_at(g, apply(DISTINCT, (x,), ("index",), op)[1], x._type.shape[0]),)


@written_in_ops(DISTINCT)
def _distinct_rows(x: Tensor, wanted: tuple[str, ...], op: str) -> Any:
    if op == "unique_consecutive":
        found = _runs(x, nans_tie=False)
    elif x.ndim == 1 and (bounds := _small_range(x, len(x))):
        found = _by_table(x, *bounds)
    elif x.ndim == 1 and not {"index", "inverse"} & set(wanted):
        found = _runs(x.sort(), nans_tie=True)
    else:
        found = _by_order(x)
    return tuple(found[name]() for name in ("values", *wanted)) if wanted else found["values"]()


def _small_range(x: Tensor, count: int) -> tuple[int, int] | None:
    """The least of some integers and the length of a table for them, if that is worth making."""
    if x.dtype.kind != "i" or not x.size:
        return None
    first = _rows(x, 0, min(len(x), SAMPLE))
    if len(x) > SAMPLE and first.max().item() - first.min().item() > MAX_TABLE_RATIO * count:
        return None
    low, high = x.min().item(), x.max().item()
    if not -(2**62) < low <= high < 2**62:
        return None
    low = 0 if 0 <= low <= high // 8 else low  # which spares a pass
    return (low, high + 1 - low) if high - low <= MAX_TABLE_RATIO * count else None


def _by_table(x: Tensor, low: int, size: int) -> dict[str, Any]:
    slots = cast(x, dtypes.int64) - low if low or x.dtype.itemsize < 4 else x
    counts = scattered("unique", zeros([size], "int64"), slots, 1, "add")
    used = apply(NONZERO, (counts != 0,))

    def index() -> Tensor:
        places = arange(len(x))
        return scattered("unique", full([size], len(x), "int64"), slots, places, "minimum")[used]

    return {
        "values": lambda: cast(used + low, x.dtype),
        "index": index,
        "inverse": lambda: gather((counts != 0).cumsum() - 1, slots),
        "counts": lambda: counts[used],
    }


def _by_order(x: Tensor) -> dict[str, Any]:
    columns = x[None] if x.ndim == 1 else transpose(flatten(x, 1), [1, 0])
    order = (x if x.ndim == 1 else columns[-1]).argsort() if len(columns) else arange(len(x))
    for column in reversed(range(len(columns) - 1)):
        order = order[columns[column][order].argsort()]
    runs = _runs(x[order], nans_tie=True)
    return runs | {
        "index": lambda: order[runs["index"]()],
        "inverse": lambda: apply(RUN_NUMBERS, (order, runs["index"]())),
    }


def _runs(x: Tensor, nans_tie: bool) -> dict[str, Any]:
    """The parts of the result for runs of equal rows, each computed only if it is called."""
    later, earlier = (_rows(x, start, start + len(x) - 1) for start in (1, 0))
    changes = _differ(later, earlier, nans_tie and x.dtype.kind == "f")
    starts = apply(NONZERO, (concat([full([min(len(x), 1)], True), changes]),))

    def counts() -> Tensor:
        return concat([starts[1:], full([min(len(x), 1)], len(x), "int64")]) - starts

    return {
        "values": lambda: x[starts],
        "index": lambda: starts,
        "inverse": lambda: apply(RUN_NUMBERS, (arange(len(x)), starts)),
        "counts": counts,
    }


def _rows(x: Tensor, start: int, stop: int) -> Tensor:
    """`x[start:stop]` without a copy."""
    data, start, count = x._data, min(start, len(x)), max(stop - start, 0)
    if type(data) is DeviceArray:
        return wrap(data.view((count, *data.shape[1:]), at=start * math.prod(data.shape[1:])))
    return wrap(data[start : start + count])


@fused
def _differ(a: Tensor, b: Tensor, nans_tie: bool) -> Tensor:
    differ = (a != b) & ~(isnan(a) & isnan(b)) if nans_tie else a != b
    return differ.any(list(range(1, a.ndim))) if a.ndim > 1 else differ


@method
def isin(
    x: TensorLike, test_x: TensorLike, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element of `x` equals one of `test_x`. `assume_unique` changes nothing.

    >>> gr.isin([1, 2, 3], [3, 1])
    Tensor([ True, False,  True], bool[3])
    """
    found = apply(ISIN, comparable("isin", as_tensor("isin", "x", x), "test_x", test_x))
    return ~found if as_flag("isin", "invert", invert) else found


@register_op("isin")
def ISIN(x: TensorType, members: TensorType) -> TensorType:
    check_ordered("isin", x.dtype)
    return TensorType(x.shape, dtypes.bool_)


ISIN.assumes(lambda x, members: x.dtype == members.dtype)


@written_in_ops(ISIN)
def _isin(x: Tensor, members: Tensor) -> Tensor:
    members = flatten(members)
    if not len(members):
        return zeros_like(x, "bool")
    if bounds := _small_range(members, 4 * (x.size + len(members))):  # a table of bytes
        low, size = bounds[0] - 1, bounds[1] + 2  # with a blank at each end
        slots = cast(members, dtypes.int64) - low
        table = scattered("isin", zeros([size], "bool"), slots, True, "assign")
        return _look_up(table, x, *(as_tensor("isin", "a bound", n) for n in (low, low + size - 1)))
    members = members.sort()
    return members[minimum(searchsorted(members, x), len(members) - 1)] == x


@fused
def _look_up(table: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return gather(table, clip(cast(x, dtypes.int64), low, high) - low)
