"""Softmax and top-k within segments, and passing messages along the edges of a graph."""

import math

from graphrt.composites.distinct import unique
from graphrt.composites.scattering import LIMIT, scattered
from graphrt.composites.statistics import in_floats
from graphrt.core import dtypes
from graphrt.core.arguments import check_choice
from graphrt.core.dims import Dim
from graphrt.core.registry import register_op
from graphrt.core.shape import public
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, beside
from graphrt.jit import fused
from graphrt.layouts import selection
from graphrt.ops import arithmetic
from graphrt.ops.checks import shaped
from graphrt.ops.composite import written_in_ops
from graphrt.ops.creation import full
from graphrt.ops.elementwise import cast
from graphrt.ops.functions import exp
from graphrt.ops.gather import GATHER, IDS, gather
from graphrt.ops.layout import unsqueeze
from graphrt.ops.logic import where
from graphrt.ops.operands import (
    SizeLike,
    TensorLike,
    as_indices,
    as_size,
    as_tensor,
    check_indices,
    check_numeric,
    check_ordered,
    check_sizes,
)
from graphrt.ops.scatter import SCATTER
from graphrt.ops.segments import SEGMENTS, grouped, over_spans
from graphrt.tensor import Tensor

MAX_SEGMENTS_PER_ROW, FREE_SEGMENTS = 8, 4096  # with more, sorting costs less than their tables
_MESSAGES = {"add": arithmetic.add, "sub": arithmetic.subtract}
_MESSAGES |= {"mul": arithmetic.multiply, "div": arithmetic.divide}


def segment_softmax(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike | None = None
) -> Tensor:
    """The softmax of each column over the rows that share an id. Ids may come in any order.

    >>> gr.geometric.segment_softmax([5.0, 1.0, 5.0], [2, 0, 2])
    Tensor([0.5, 1. , 0.5], float32[3])
    """
    op = "segment_softmax"
    data, ids = as_tensor(op, "data", data), _as_edges(op, "segment_ids", segment_ids)
    data = shaped(op, "data", data, "start with", ids._type.shape)
    count = None if num_segments is None else as_size(op, "num_segments", num_segments)
    return softmax_by_ids(op, data, *compacted(op, ids, count))


def compacted(op: str, ids: Tensor, count: Dim | None) -> tuple[Tensor, Dim]:
    """Checked ids, and a bound on them. Where that would be vast, their ranks take their place."""
    ids, bound = apply(COMPACT, (ids,), count, op)
    return ids, as_size(op, "num_segments", bound)


@register_op("compact", aliases=True)
def COMPACT(ids: TensorType, count: Dim | None, op: str) -> tuple[TensorType, TensorType]:
    check_indices(op, "segment_ids", ids)
    check_sizes(op, "num_segments", () if count is None else (count,))
    return ids, TensorType((), dtypes.int64)


COMPACT.assumes(lambda ids, *_: ids.ndim == 1)


@written_in_ops(COMPACT)
def _compact(ids: Tensor, count: int | None, op: str) -> tuple[Tensor, Tensor]:
    if count is None:
        count = apply(LIMIT, (ids,), 0, op).item()
    else:
        ids = apply(IDS, (ids,), count, op)
    if count > MAX_SEGMENTS_PER_ROW * len(ids) + FREE_SEGMENTS:
        distinct, ids = unique(ids, return_inverse=True, dtype=ids.dtype)
        count = len(distinct)
    return ids, as_tensor(op, "num_segments", count)


def softmax_by_ids(
    op: str, data: Tensor, ids: Tensor, count: Dim, offsets: Tensor | None = None
) -> Tensor:
    """The ids are in range. If they ascend, `offsets` may say where each starts."""
    check_ordered(op, data.dtype)
    data, dtype = in_floats(op, data)
    sizes = list(map(public, (count, *data._type.shape[1:])))
    with beside(op, data, ids):
        if offsets is None:
            peaks = scattered(op, full(sizes, -math.inf, data.dtype), ids, data.detach(), "maximum")
            powers = _powers(data, peaks, ids)
            totals = apply(SCATTER, (full(sizes, 0, "float64"), ids, powers), "add", op)
        else:
            powers = _powers(data, over_spans("max", data.detach(), offsets), ids)
            totals = over_spans("sum", powers, offsets)
    return cast(_shares(powers, cast(1 / totals, data.dtype), ids), dtype)


@fused
def _powers(data: Tensor, peaks: Tensor, ids: Tensor) -> Tensor:
    return exp(data - gather(peaks, ids))


@fused
def _shares(powers: Tensor, factors: Tensor, ids: Tensor) -> Tensor:
    return powers * gather(factors, ids)


def segment_topk(data: TensorLike, segment_ids: TensorLike, k: SizeLike) -> tuple[Tensor, Tensor]:
    """The `k` largest of each segment of a vector, best first, and their positions in `data`.

    Segments follow one another by their ids, and a short one gives all that it has.

    >>> gr.geometric.segment_topk([1, 9, 5, 7], [1, 1, 0, 1], 2)
    (Tensor([5, 9, 7], int64[3]), Tensor([2, 1, 3], int64[3]))
    """
    op = "segment_topk"
    ids = _as_edges(op, "segment_ids", segment_ids)
    data = shaped(op, "data", as_tensor(op, "data", data), "be", ids._type.shape)
    check_ordered(op, data.dtype)
    check_numeric(op, "data", data._type)
    ids, count = compacted(op, ids, None)
    offsets, order = apply(SEGMENTS, (ids,), count, op)
    _, positions, values = apply(selection.TOPK, (offsets, order, data[order]), as_size(op, "k", k))
    return values, positions


def send_u_recv(
    x: TensorLike,
    src_index: TensorLike,
    dst_index: TensorLike,
    reduce_op: str = "sum",
    out_size: SizeLike | None = None,
) -> Tensor:
    """Send row `src_index[e]` of `x` to row `dst_index[e]`, and reduce what each row gets.

    Args:
        reduce_op: "sum", "mean", "max" or "min". A row that gets nothing is 0.
        out_size: the rows of the result, if above 0. By default those of `x`.

    >>> gr.geometric.send_u_recv([1, 2, 4], [0, 2, 1], [1, 1, 0])
    Tensor([2, 5, 0], int64[3])
    """
    return _send("send_u_recv", x, None, src_index, dst_index, "add", reduce_op, out_size)


def send_ue_recv(
    x: TensorLike,
    y: TensorLike,
    src_index: TensorLike,
    dst_index: TensorLike,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: SizeLike | None = None,
) -> Tensor:
    """As `send_u_recv`, with each message first combined with its edge's row of `y`.

    Args:
        message_op: "add", "sub", "mul" or "div". The dims of a row broadcast.
    """
    y = as_tensor("send_ue_recv", "y", y)
    return _send("send_ue_recv", x, y, src_index, dst_index, message_op, reduce_op, out_size)


def send_uv(
    x: TensorLike,
    y: TensorLike,
    src_index: TensorLike,
    dst_index: TensorLike,
    message_op: str = "add",
) -> Tensor:
    """For each edge, its source's row of `x` combined with its target's row of `y`.

    >>> gr.geometric.send_uv([1, 2], [10, 20], [0, 1], [1, 1], "mul")
    Tensor([20, 40], int64[2])
    """
    op = "send_uv"
    check_choice(op, "message_op", message_op, _MESSAGES)
    ends = _ends(op, src_index, dst_index)
    return _edge_values(as_tensor(op, "x", x), as_tensor(op, "y", y), *ends, message_op)


@fused
def _edge_values(x: Tensor, y: Tensor, sources: Tensor, targets: Tensor, how: str) -> Tensor:
    return _message(
        how, *(apply(GATHER, pair, 0, 0, "send_uv") for pair in ((x, sources), (y, targets)))
    )


def _as_edges(op: str, name: str, index: TensorLike) -> Tensor:
    index = as_indices(op, name, index)
    if index.ndim == 2:  # Paddle takes a column
        return shaped(op, name, index, "be", (index._type.shape[0], 1)).flatten()
    if index.ndim != 1:
        raise ValueError(f"{op}: {name} must have one dim; got {index._type}")
    return index


def _ends(op: str, sources: TensorLike, targets: TensorLike) -> tuple[Tensor, Tensor]:
    first = _as_edges(op, "src_index", sources)
    return first, shaped(
        op, "dst_index", _as_edges(op, "dst_index", targets), "be", first._type.shape
    )


def _message(how: str, a: Tensor, b: Tensor) -> Tensor:
    """The dims after the first pair up from the last."""
    ndim = max(a.ndim, b.ndim)
    return _MESSAGES[how](
        *(x if x.ndim == ndim else unsqueeze(x, [1] * (ndim - x.ndim)) for x in (a, b))
    )


def _send(
    op: str,
    x: TensorLike,
    y: Tensor | None,
    src_index: TensorLike,
    dst_index: TensorLike,
    message_op: str,
    reduce_op: str,
    out_size: SizeLike | None,
) -> Tensor:
    check_choice(op, "message_op", message_op, _MESSAGES)
    check_choice(op, "reduce_op", reduce_op, ["sum", "mean", "max", "min"])
    x, (sources, targets) = as_tensor(op, "x", x), _ends(op, src_index, dst_index)
    check_numeric(op, "x", x._type)
    if not x.ndim:
        raise ValueError(f"{op}: x must have a row for each node; got {x._type}")
    count, given = x._type.shape[0], 0 if out_size is None else as_size(op, "out_size", out_size)
    if isinstance(given, int):
        count = given if given > 0 else count
    else:
        size, own = (as_tensor(op, "out_size", public(each)) for each in (given, count))
        count = as_size(op, "out_size", where(size > 0, size, own))
    y = y if y is None else shaped(op, "y", y, "start with", sources._type.shape)
    return _received(op, x, y, sources, *grouped(op, targets, count), message_op, reduce_op)


@fused
def _received(
    op: str, x: Tensor, y: Tensor | None, sources: Tensor,
    offsets: Tensor, order: Tensor, targets: Tensor,
    message_op: str, reduce_op: str,
) -> Tensor:  # fmt: skip
    rows = apply(GATHER, (x, sources), 0, 0, op)
    rows = rows if y is None else _message(message_op, rows, y)
    if reduce_op == "mean" and rows.dtype.kind in "iu":  # Paddle's stays an integer
        return cast(
            over_spans("mean", cast(rows, dtypes.float64), offsets, order, targets), rows.dtype
        )
    return over_spans(reduce_op, rows, offsets, order, targets)
