"""Reductions over the rows that share a segment id."""

from collections.abc import Callable

import numpy as np

from graphrt.backends.cpu import memory
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim
from graphrt.core.registry import DEVICES, Op, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, mode
from graphrt.loops import ir
from graphrt.loops.group import runs_as_loop
from graphrt.ops import claims, functions
from graphrt.ops.adjoints import of_extreme, positions_beside
from graphrt.ops.elementwise import cast
from graphrt.ops.layout import reshaped
from graphrt.ops.operands import (
    Pulls,
    SizeLike,
    TensorLike,
    as_indices,
    as_size,
    as_tensor,
    check_indices,
    check_numeric,
    check_ordered,
    check_sizes,
    unsigned_limit,
)
from graphrt.ops.scatter import SCATTER
from graphrt.tensor import Tensor, method_of, wrap

MIN_SCATTERED = 1 << 14


def segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike | None = None
) -> Tensor:
    """The sum of the rows of `data` that have each id. An empty segment gives 0.

    Args:
        segment_ids: one for each row, in any order; sorted ones are faster. One that is negative,
            or not below `num_segments`, is an IndexError.
        num_segments: by default, one more than the largest id.

    >>> gr.geometric.segment_sum([1, 2, 4], [2, 0, 2])
    Tensor([2, 0, 5], int64[3])
    """
    return _by_ids("sum", data, segment_ids, num_segments)


def segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike | None = None
) -> Tensor:
    """As `segment_sum`, for the mean: float32 for integers."""
    return _by_ids("mean", data, segment_ids, num_segments)


def segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike | None = None
) -> Tensor:
    """As `segment_sum`, for the largest element, or NaN if there is one."""
    return _by_ids("max", data, segment_ids, num_segments)


def segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike | None = None
) -> Tensor:
    """As `segment_sum`, for the smallest element, or NaN if there is one."""
    return _by_ids("min", data, segment_ids, num_segments)


def _by_ids(how: str, data: TensorLike, ids: TensorLike, count: SizeLike | None) -> Tensor:
    op = f"segment_{how}"
    data, ids = as_tensor(op, "data", data), as_indices(op, "segment_ids", ids)
    size = None if count is None else as_size(op, "num_segments", count)
    if how == "sum" and _is_long_vector(data, ids) and isinstance(size, int | None):
        limit = unsigned_limit(ids._data)
        rows = limit if size is None else size
        if limit <= rows <= len(ids):  # then grouping would cost several times the adding
            wide = dtypes.float64 if data.dtype.kind == "f" else data.dtype
            sums = wrap(memory.full((rows, *data.shape[1:]), 0, wide))
            return cast(apply(SCATTER, (sums, ids, data), "add", op), data.dtype)
    return over_spans(how, data, *grouped(op, ids, size))


def _is_long_vector(data: Tensor, ids: Tensor) -> bool:
    """Whether eager mode has on the CPU a number for each of many ids."""
    values, numbers = data._data, ids._data
    return (
        type(values) is np.ndarray is type(numbers)
        and mode.block is None
        and values.size >= MIN_SCATTERED
        and numbers.shape == values.shape[:1] == (values.size,)
        and numbers.itemsize >= 4
        and values.dtype in (*dtypes.INTEGERS, dtypes.float32, dtypes.float64)
    )


method_of(Tensor, _segment_sum=segment_sum)


def grouped(op: str, ids: Tensor, count: Dim | None) -> tuple[Tensor, Tensor, Tensor]:
    """The last arguments of `over_spans`, for rows that have these ids."""
    offsets, order = apply(SEGMENTS, (ids,), count, op)
    return offsets, order, ids


def over_spans(how: str, data: Tensor, offsets: Tensor, *order: Tensor) -> Tensor:
    """Reduce the rows from `offsets[i]` up to `offsets[i + 1]`, which are trusted.

    `order` is empty, or the order to count the rows in and the id of each row.
    """
    if data.dtype == dtypes.float16:  # the CPU's loops have neither this nor complex numbers
        return cast(over_spans(how, cast(data, dtypes.float32), offsets, *order), data.dtype)
    if data.dtype.kind == "c" and how in ("sum", "mean"):
        parts = functions.real(data), functions.imag(data)
        return functions.complex(*(over_spans(how, part, offsets, *order) for part in parts))
    return apply(_REDUCTIONS[how], (data, offsets, *order))


@register_op("segments", package=__name__)
def SEGMENTS(ids: TensorType, count: Dim | None, op: str) -> tuple[TensorType, TensorType]:
    """Where each segment starts among the rows in order of their ids, and that order."""
    check_indices(op, "segment_ids", ids)
    if ids.ndim != 1:
        raise ValueError(f"{op}: segment_ids must have one dim; got {ids}")
    check_sizes(op, "num_segments", () if count is None else (count,))
    bounds = dims.fresh() if count is None else count + 1
    return TensorType((bounds,), dtypes.int64), TensorType(ids.shape, dtypes.int64)


@register_op("bags", package=__name__)
def BAGS(starts: TensorType, items: TensorType, op: str) -> TensorType:
    """The checked places where each bag of consecutive items starts, and where the last ends."""
    check_indices(op, "offsets", starts)
    if starts.ndim != 1 or items.ndim != 1:
        raise ValueError(
            f"{op}: with offsets, they and input must be 1-d; got {starts} and {items}"
        )
    return TensorType((starts.shape[0] + 1,), dtypes.int64)


def _define(how: str, combiner: str, result: Callable[[dtypes.DType], dtypes.DType]) -> Op:
    name = f"segment_{how}"

    @register_op(name)
    def op(data: TensorType, offsets: TensorType, *order: TensorType) -> TensorType:
        check_numeric(name, "data", data)
        check_ordered(name, data.dtype)
        for (rows,), _ in order[:1]:
            if not data.ndim or dims.differ(data.shape[0], rows):
                raise ValueError(f"{name}: data must have a row for each of {rows} ids; got {data}")
        return TensorType((offsets.shape[0] - 1, *data.shape[1:]), result(data.dtype))

    op.assumes(
        lambda data, _, *order: data.ndim and data.dtype in ir.DTYPES and len(order) in (0, 2)
    )

    @op.trusts
    def _(data: Tensor, offsets: Tensor, *order: Tensor) -> tuple[Tensor, ...]:
        rows = (order[0] if order else data)._type.shape[0]
        checked = [claims.below(x, rows) for x in order[:1]]
        return data, claims.spans(offsets, rows), *checked, *order[1:]

    @op.loop(reads_whole=(0,), spans=1)
    def _(out: ir.Element, data: ir.Operand, offsets: ir.Operand, *order: ir.Operand) -> ir.Expr:
        (segment, *rest), rows = out.index, (order[0] if order else data).size(0)
        first, last = offsets[(segment,)], offsets[(segment + 1,)]
        # A float32 sum of a million rows would be off by a hundredth.
        carrier = dtypes.float64 if combiner == "add" and out.dtype.kind == "f" else out.dtype

        def term(j: ir.Expr) -> ir.Expr:
            row = ir.position(order[0][(j,)], rows, trusted=True) if order else j
            return ir.cast(data[(row, *rest)], carrier)

        span = ir.position(first, rows, trusted=True), ir.position(last, rows, trusted=True)
        total = ir.reduce(combiner, rows, term, span)
        if how == "mean":
            total /= ir.cast(last - first, carrier)
        return ir.cast(total if how == "sum" else ir.where(first < last, total, 0), out.dtype)

    @op.gradient
    def _(out: Tensor, data: Tensor, offsets: Tensor, *order: Tensor) -> Pulls:
        rows = data._type.shape[:1]

        def back(x: Tensor) -> Tensor:
            if order:
                return x[order[1]]
            segments = positions_beside(x, (offsets._type.shape[0] - 1,))
            return x[reshaped(segments.repeat_interleave(offsets[1:] - offsets[:-1]), rows)]

        def of_mean(g: Tensor) -> Tensor:
            counts = (offsets[1:] - offsets[:-1]).maximum(1)
            return back(g / counts[(..., *[None] * (g.ndim - 1))])

        if combiner == "add":
            return (back if how == "sum" else of_mean,)
        return (
            lambda g: of_extreme(
                g, data, out, lambda x: over_spans("sum", x, offsets, *order), back
            ),
        )

    runs_as_loop(op, *DEVICES)
    return op


_REDUCTIONS = {
    "sum": _define("sum", "add", lambda dtype: dtypes.int64 if dtype.kind == "b" else dtype),
    "mean": _define("mean", "add", lambda dtype: dtype if dtype.kind == "f" else dtypes.float32),
    "max": _define("max", "maximum", lambda dtype: dtype),
    "min": _define("min", "minimum", lambda dtype: dtype),
}
