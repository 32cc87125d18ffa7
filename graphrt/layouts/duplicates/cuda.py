"""The CUDA kernel of coalesce: sort the entries, find the runs of equal ones, and add up each."""

import math
from typing import Any

import numpy as np

from graphrt.backends.cuda import calls, strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Each, Pointer
from graphrt.backends.cuda.scan import nonzero
from graphrt.core import dtypes
from graphrt.core.registry import Op
from graphrt.core.types import Sizes, TensorType
from graphrt.layouts.duplicates import COALESCE
from graphrt.loops import ir
from graphrt.loops.group import runs_as_loop
from graphrt.ops.sort.cuda.keys import key_dtype
from graphrt.ops.sort.cuda.rows import in_order

WORD_BITS = 63  # keys stay positive


@COALESCE.kernel("cuda")
def coalesce(indices: DeviceArray, values: DeviceArray, shape: Sizes) -> tuple[DeviceArray, ...]:
    order = _row_major_order(indices, shape)
    ordered = strided.take(indices, order)
    starts = nonzero(run_bounds(ordered))
    return strided.take(ordered, starts.view((starts.size - 1,))), run_sums(values, starts, order)


def _row_major_order(indices: DeviceArray, shape: Sizes) -> DeviceArray:
    """Dims are sorted from the last to the first, as many at a time as fit in a word."""
    (stop, nnz), order = indices.shape, None
    widths = [max(size - 1, 0).bit_length() for size in shape[:stop]]
    while stop:
        start = next(i for i in range(stop) if sum(widths[i:stop]) <= WORD_BITS)
        limit = 1 << sum(widths[start:stop])
        keys = empty((nnz,), key_dtype(limit))
        _pack(nnz, keys, indices, nnz, start, tuple(widths[start:stop]))
        if order is None:
            order = in_order(keys, limit)[1]
        else:
            order = strided.take(order, in_order(strided.take(keys, order), limit)[1])
        stop = start
    assert order is not None
    return order


@Each
def _pack(entry: int, keys: Pointer, indices: Pointer, nnz: int, first: int, widths: Any) -> None:
    key = np.int64(0)
    for dim in range(len(widths)):
        key = key << widths[dim] | np.int64(indices[(first + dim) * nnz + entry])
    keys[entry] = key


def run_bounds(ordered: DeviceArray) -> DeviceArray:
    """Flags for the entries that begin a run of equal coordinates, and one for the end."""
    bounds = empty((ordered.shape[1] + 1,), dtypes.bool_)
    _flag_bounds(bounds.size, bounds, ordered, *ordered.shape)
    return bounds


@Each
def _flag_bounds(i: int, bounds: Pointer, ordered: Pointer, dims: int, nnz: int) -> None:
    begins = i in (0, nnz)
    for dim in range(0 if begins else dims):
        begins |= ordered[dim * nnz + i] != ordered[dim * nnz + i - 1]
    bounds[i] = begins


def run_sums(values: DeviceArray, starts: DeviceArray, order: DeviceArray) -> DeviceArray:
    rows = values.view((len(values), math.prod(values.shape[1:])))
    return calls.run(_RUN_SUMS, [rows, starts, order], ()).view(
        (starts.size - 1, *values.shape[1:])
    )


_RUN_SUMS = Op(
    "run_sums", lambda x, starts, _: TensorType((starts.shape[0] - 1, x.shape[1]), x.dtype)
)
runs_as_loop(_RUN_SUMS, "cuda")


@_RUN_SUMS.loop(spans=1)
def _element(out: ir.Element, values: ir.Operand, starts: ir.Operand, order: ir.Operand) -> ir.Expr:
    (run, column), nnz = out.index, order.size(0)
    first, last = starts[(run,)], starts[(run + 1,)]

    def term(j: ir.Expr) -> ir.Expr:
        return values[ir.position(order[(j,)], nnz, trusted=True), column]

    span = ir.position(first, nnz, trusted=True), ir.position(last, nnz, trusted=True)
    alone = term(ir.position(ir.call("minimum", first, last - 1), nnz, trusted=True))
    return ir.where(last - first > 1, ir.reduce("add", nnz, term, span), alone)  # which keeps -0.0
