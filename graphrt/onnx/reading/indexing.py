"""ONNX's ops that pick, write and order elements."""

from typing import Any

from graphrt.composites.picking import along, flat_positions, rows_and_offsets
from graphrt.composites.scattering import scattered
from graphrt.core import dtypes
from graphrt.dispatch import apply
from graphrt.onnx.reading import READERS, known, reads
from graphrt.onnx.reading.shapes import reshaped
from graphrt.ops.creation import arange, ones
from graphrt.ops.layout import FLATTEN
from graphrt.ops.logic import where
from graphrt.ops.scatter import RAVEL
from graphrt.tensor import Tensor

_COMBINERS = {"none": "assign", "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}

READERS |= {
    "Gather": lambda x, index, axis=0: x.gather(index, axis),
    "GatherElements": lambda x, index, axis=0: x.take_along_axis(index, axis, broadcast=False),
    "NonZero": lambda x: (x != "" if x.dtype == dtypes.string else x).nonzero().T,
}


@reads("GatherND")
def _(x: Tensor, index: Tensor, batch_dims: int = 0) -> Tensor:
    if not isinstance(rank := index._type.shape[-1], int):
        raise known.NeedsValue("a rank that only a run would know")
    offsets = apply(RAVEL, (index,), x._type.shape[batch_dims : batch_dims + rank], "GatherND")
    return apply(FLATTEN, (x,), batch_dims, batch_dims + rank).gather(
        offsets, batch_dims=batch_dims
    )


def _written(op: str, x: Tensor, at: Tensor, rows: Tensor, reduction: str) -> Tensor:
    if reduction in _COMBINERS:
        return scattered(op, x, at, rows, _COMBINERS[reduction])
    if reduction != "mean":
        raise NotImplementedError(f"{op} with the reduction {reduction!r}")
    counts = scattered(op, ones(x.shape[:1], "int64"), at, 1, "add")[(..., *[None] * (x.ndim - 1))]
    sums = scattered(op, x.cast("float64" if x.dtype.kind == "f" else "int64"), at, rows, "add")
    return (sums / counts if x.dtype.kind == "f" else sums // counts).cast(x.dtype)


@reads("ScatterElements")
def _(x: Tensor, index: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none") -> Tensor:
    op = "ScatterElements"
    at = flat_positions(op, x, *along(op, x, index, axis, False)).flatten()
    return reshaped(_written(op, x.flatten(), at, updates.flatten(), reduction), x.shape)


@reads("ScatterND")
def _(x: Tensor, index: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    rows, offsets = rows_and_offsets("ScatterND", x, index)
    updates = apply(FLATTEN, (updates,), 0, offsets.ndim)
    return reshaped(_written("ScatterND", rows, offsets.flatten(), updates, reduction), x.shape)


@reads("TensorScatter")
def _(
    x: Tensor, update: Tensor, starts: Any = None, axis: int = -2, mode: str = "linear"
) -> Tensor:
    axis = range(x.ndim)[axis]
    at = arange(update.shape[axis])[(..., *[None] * (x.ndim - 1 - axis))]
    at = at if starts is None else at + starts[(..., *[None] * (x.ndim - 1))]
    at = at % x.shape[axis] if mode == "circular" else at
    return x.put_along_axis(at.expand(update.shape), update, axis, broadcast=False)


@reads("Compress")
def _(x: Tensor, condition: Tensor, axis: int | None = None) -> Tensor:
    return (x.flatten() if axis is None else x).gather(condition.nonzero()[:, 0], axis or 0)


@reads("TopK")
def _(x: Tensor, k: Tensor, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    return x.topk(k, axis, largest)  # a tensor's 0 is 0


@reads("Unique")
def _(x: Tensor, axis: int | None = None, sorted: int = 1) -> Any:
    values, first, inverse, counts = x.unique(True, True, True, axis)
    if sorted:
        return values, first, inverse, counts
    order = first.argsort()
    return values.gather(order, axis or 0), first[order], order.argsort()[inverse], counts[order]


@reads("OneHot")
def _(index: Tensor, depth: Tensor, values: Tensor, axis: int = -1) -> Tensor:
    axis, depth = range(index.ndim + 1)[axis], depth.reshape([]).cast("int64")
    index = index.cast("int64").unsqueeze(axis)
    classes = arange(known.evaluated(depth))[(..., *[None] * (index.ndim - 1 - axis))]
    return where(where(index < 0, index + depth, index) == classes, values[1], values[0])


@reads("ReverseSequence")
def _(x: Tensor, lengths: Tensor, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    times, ends = arange(x.shape[time_axis]), lengths[:, None]
    at = where(times < ends, ends - 1 - times, times)
    if not batch_axis:
        return x.gather(at, batch_dims=1)
    swap = [1, 0, *range(2, x.ndim)]
    return x.transpose(swap).gather(at, batch_dims=1).transpose(swap)
