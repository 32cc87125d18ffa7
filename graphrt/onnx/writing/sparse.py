"""The ops on the components of sparse tensors, as gathers, scatters and sorts."""

from typing import Any

from graphrt.composites.scattering import scattered
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Dims
from graphrt.core.shape import public
from graphrt.dispatch import apply
from graphrt.layouts.duplicates import COALESCE
from graphrt.layouts.formats import COMPRESS, entries_of
from graphrt.layouts.merging import align_as_coo, order_as_coo
from graphrt.layouts.products import COO_COO
from graphrt.onnx.writing import LOWERINGS, lowers
from graphrt.onnx.writing.irregular import added, counted, length, number, owners, pointers, runs
from graphrt.ops.creation import arange, full, zeros
from graphrt.ops.joining import concat, stack
from graphrt.ops.layout import FLATTEN, reshaped
from graphrt.ops.logic import where
from graphrt.ops.ranges import NONZERO, RANGES
from graphrt.ops.scatter import RAVEL
from graphrt.ops.searching import searchsorted
from graphrt.tensor import Tensor

_OP = "onnx.export"


def _offsets(indices: Tensor, shape: Dims) -> Tensor:
    if dims.exceeds(dims.product(shape), dtypes.INT64_MAX):
        raise NotImplementedError("offsets past 64 bits")
    return apply(RAVEL, (indices.T,), shape, _OP)


def _coordinates(offsets: Tensor, sizes: list[Tensor]) -> Tensor:
    found: list[Tensor] = []
    for size in reversed(sizes):
        offsets, found = offsets // size.maximum(1), [offsets % size.maximum(1), *found]
    return stack(found)


def _rows(crows: Tensor, cols: Tensor) -> Tensor:
    return reshaped(owners(crows, length(cols)), cols._type.shape)


def _times_dense(rows: Tensor, cols: Tensor, values: Tensor, dense: Tensor, height: Dim) -> Tensor:
    return added(public(height), rows, dense[cols] * values[(..., *[None] * (dense.ndim - 1))])


LOWERINGS |= {
    "sparse.nnz": lambda values: number(values._type.shape[0]),
    "sparse.extent": lambda x: concat([x + 1, zeros([len(x), 1], "int64")], 1).max(1),
    "sparse.pointers": lambda crows, cols, op: crows,
    "sparse.rows": _rows,
    "sparse.order": order_as_coo,
    "sparse.align": align_as_coo,
    "sparse.matmul.csr_dense": lambda crows, cols, values, dense, shape: _times_dense(
        _rows(crows, cols), cols, values, dense, shape[0]
    ),
    "sparse.matmul.coo_dense": lambda at, values, dense, shape, flip: _times_dense(
        at[int(flip)], at[1 - flip], values, dense, shape[flip]
    ),
}


@lowers("sparse.csr")
def _(crows: Tensor, cols: Tensor, values: Tensor, shape: Dims) -> tuple[Tensor, ...]:
    each = reshaped(crows, (dims.product(shape[:-2]), shape[-2] + 1))
    return pointers((each[:, 1:] - each[:, :-1]).flatten()), cols.flatten(), values.flatten()


@lowers("sparse.batch_crows")
def _(crows: Tensor, shape: Dims) -> Tensor:
    firsts = arange(public(shape[0]))[:, None] * public(shape[1])
    return (crows[firsts + arange(public(shape[1] + 1))] - crows[firsts]).flatten()


@lowers("sparse.coalesce")
def _(indices: Tensor, values: Tensor, shape: Dims) -> tuple[Tensor, Tensor]:
    order, numbers, starts = runs(list(indices), nans_tie=False)
    return indices[:, order[starts]], added(length(starts), numbers, values[order])


@lowers("sparse.to_dense")
def _(indices: Tensor, values: Tensor, shape: Dims) -> Tensor:
    sizes = shape[: len(indices)]
    return reshaped(added(public(dims.product(sizes)), _offsets(indices, sizes), values), shape)


@lowers("sparse_to_dense")
def _(indices: Tensor, values: Tensor, default: Tensor, shape: Dims) -> Tensor:
    at = _offsets(reshaped(indices, (*indices._type.shape, 1, 1)[:2]).T, shape)
    cleared = scattered(_OP, full([public(dims.product(shape))], default), at, False, "assign")
    return reshaped(scattered(_OP, cleared, at, values, "add"), shape)


@lowers("sparse.from_dense")
def _(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    rows = apply(FLATTEN, (x,), 0, count)
    kept = apply(NONZERO, (rows.any(list(range(1, rows.ndim))) if rows.ndim > 1 else rows != 0,))
    return _coordinates(kept, list(map(number, x._type.shape[:count]))), rows[kept]


@lowers("sparse.spread")
def _(indices: Tensor, values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    sizes = values._type.shape[: 1 + count - len(indices)]
    places = _coordinates(arange(public(dims.product(sizes))), list(map(number, sizes)))
    return concat([indices[:, places[0]], places[1:]]), apply(FLATTEN, (values,), 0, len(sizes))


@lowers("sparse.compress")
def _(indices: Tensor, shape: Dims) -> tuple[Tensor, Tensor]:
    rows = _offsets(indices[:-1], shape[:-1])
    return pointers(counted(public(dims.product(shape[:-1])), rows)), indices[-1]


@lowers("sparse.expand")
def _(crows: Tensor, cols: Tensor, shape: Dims) -> Tensor:
    return concat([_coordinates(_rows(crows, cols), list(map(number, shape[:-1]))), cols[None]])


def _resolved(new: Tensor, total: Tensor) -> Tensor:
    return where(new < 0, total // abs(new.prod()).maximum(1), new)


@lowers("sparse.reshape")
def _(indices: Tensor, old: Dims, new: Dims, zero_keeps: bool) -> tuple[Tensor, Tensor]:
    sizes = [number(size) for size in new]
    for at, size in enumerate(old[: len(new)] if zero_keeps else ()):
        sizes[at] = where(
            (sizes[at] == 0) & (number(dims.product(old)) != 0), number(size), sizes[at]
        )
    offsets = _offsets(indices, old[: len(indices)])
    shape = _resolved(stack(sizes), number(dims.product(old)))
    return _coordinates(offsets, list(shape)[: len(new) - len(old) + len(indices)]), shape


@lowers("sparse_reshape")
def _(indices: Tensor, old: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
    if not dims.known(old._type.shape + new._type.shape) or not len(new):
        raise NotImplementedError("sparse_reshape between ranks that are unknown, or to none")
    shape = _resolved(new.cast("int64"), old.cast("int64").prod())
    return _coordinates(_offsets(indices.T, old._elements()), list(shape)).T, shape


@lowers("sparse.transpose")
def _(crows: Tensor, cols: Tensor, values: Tensor, width: Dim) -> tuple[Tensor, ...]:
    order = cols.argsort()
    return pointers(counted(public(width), cols)), _rows(crows, cols)[order], values[order]


@lowers("sparse.span")
def _(size: Dim, start: Dim | None, stop: Dim | None) -> Tensor:
    total = number(size)
    bounds = stack([number(0 if start is None else start), total if stop is None else number(stop)])
    first, last = where(bounds < 0, bounds + total, bounds).clip(0, total)
    return stack([first, (last - first).maximum(0)])


def _kept(crows: Tensor, flags: Tensor, *entries: Tensor) -> tuple[Tensor, ...]:
    return pointers(flags)[crows], *(x[apply(NONZERO, (flags,))] for x in entries)


@lowers("sparse.pick")
def _(crows: Tensor, cols: Tensor, values: Tensor, rows: Tensor, window: Any) -> tuple[Tensor, ...]:
    picks, bounds = apply(RANGES, (crows[rows], crows[rows + 1] - crows[rows]), 1, _OP)
    if window is None:
        return bounds, cols[picks], values[picks]
    moved = cols[picks].cast("int64") - number(window[0])
    return _kept(bounds, (moved >= 0) & (moved < number(window[1])), moved, values[picks])


@lowers("sparse.topk")
def _(crows: Tensor, cols: Tensor, values: Tensor, k: Dim) -> tuple[Tensor, ...]:
    rows, order = _rows(crows, cols), cols.argsort()
    order = order[values[order].argsort(descending=True)]
    order = order[rows[order].argsort()]
    return _kept(crows, arange(length(cols)) - crows[rows] < number(k), cols[order], values[order])


@lowers("sparse.matmul.coo_coo")
def _(
    x: Tensor, x_values: Tensor, y: Tensor, y_values: Tensor, *shapes: Dims
) -> tuple[Tensor, ...]:
    """It needs only that the rows of y are in order."""
    starts, stops = (searchsorted(y[0], x[1], right=right) for right in (False, True))
    second, bounds = apply(RANGES, (starts, stops - starts), 1, _OP)
    first = reshaped(owners(bounds, length(second)), second._type.shape)
    products = stack([x[0][first], y[1][second]]), x_values[first] * y_values[second]
    return apply(COALESCE, products, (shapes[0][0], shapes[1][1]))


@lowers("sparse.matmul.csr_csr")
def _(*parts: Any) -> tuple[Tensor, ...]:
    sides = entries_of(*parts[:2]), parts[2], entries_of(*parts[3:5]), parts[5]
    indices, values = apply(COO_COO, sides, *parts[6:])
    return *apply(COMPRESS, (indices,), (parts[6][0], parts[7][1])), values
