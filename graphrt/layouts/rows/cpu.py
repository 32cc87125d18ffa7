"""The CPU kernels that move the entries of a CSR matrix: count, and then fill."""

import numpy as np

from graphrt.backends.cpu import buckets, memory, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.layouts.formats import check_fits
from graphrt.layouts.rows import PICK, TRANSPOSE

ROWS_AHEAD = 8  # how far prefetching runs ahead
Parts = tuple[Array, Array, Array]


def _words(values: Array) -> Array:
    return values.view(f"i{values.itemsize}") if values.itemsize <= 8 else values


@TRANSPOSE.kernel("cpu")
def _transpose(crows: Array, cols: Array, values: Array, width: int) -> Parts:
    cuts = threads.weighted_cuts(crows, buckets.count_parts(len(cols), width))
    starts, cursors = buckets.cursors_for(cols, width, crows[cuts].tolist())
    rows, moved = memory.empty(cols.shape, cols.dtype), memory.empty(cols.shape, values.dtype)
    arguments = crows, cols, _words(values), rows, _words(moved)
    threads.run_tasks(lambda i: _distribute(*arguments, cursors[i], *cuts[i : i + 2]), len(cursors))
    return starts.astype(cols.dtype, copy=False), rows, moved


@kernel
def _distribute(
    crows: Array, cols: Array, values: Array, rows: Array, moved: Array,
    cursors: Array, start: int, stop: int,
) -> None:  # fmt: skip
    for row in range(start, stop):
        for at in range(crows[np.uint64(row)], crows[np.uint64(row + 1)]):
            slot, coming = buckets.take_slot(cols, at, cursors)
            simd.prefetch(rows, coming)
            simd.prefetch(moved, coming)
            rows[slot], moved[slot] = row, values[np.uint64(at)]


@PICK.kernel("cpu")
def _pick(
    crows: Array, cols: Array, values: Array, rows: Array, window: tuple[int, int] | None
) -> Parts:
    pointers, (first, width) = memory.empty((len(rows) + 1,), dtypes.int64), window or (0, -1)
    work = len(rows) * (8 + bool(window) * len(cols) // len(crows))
    threads.over_range(_count, len(rows), work, crows, cols, rows, first, width, pointers[1:])
    pointers[0] = 0
    nnz = int(pointers.cumsum(out=pointers)[-1])
    check_fits("sparse.gather", "entries", nnz, cols.dtype)
    picked, moved = memory.empty((nnz,), cols.dtype), memory.empty((nnz,), values.dtype)
    arguments = crows, cols, _words(values), rows, first, width, pointers, picked, _words(moved)
    threads.over_cuts(_fill, threads.ragged_cuts(pointers, work + 2 * nnz), *arguments)
    return pointers.astype(cols.dtype, copy=False), picked, moved


@kernel
def _count(
    crows: Array,
    cols: Array,
    rows: Array,
    first: int,
    width: int,
    counts: Array,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        begin, end = crows[np.uint64(rows[i])], crows[np.uint64(rows[i] + 1)]
        count = end - begin
        for at in range(begin, end if width >= 0 else begin):
            count -= np.uint64(cols[np.uint64(at)] - first) >= np.uint64(width)
        counts[i] = count


@kernel
def _fill(
    crows: Array, cols: Array, values: Array, rows: Array, first: int, width: int,
    pointers: Array, picked: Array, moved: Array, start: int, stop: int,
) -> None:  # fmt: skip
    for i in range(start, stop):
        coming = np.int64(crows[np.uint64(rows[np.uint64(min(i + ROWS_AHEAD, stop - 1))])])
        for ahead in coming, coming + 16:
            simd.prefetch(cols, ahead)
            simd.prefetch(values, ahead)
        at, to = np.uint64(crows[np.uint64(rows[i])]), np.uint64(pointers[i])
        end = np.uint64(pointers[i + 1])
        while to < end:  # the next entry overwrites one that is outside the window
            col = cols[at] - first
            picked[to], moved[to] = col, values[at]
            at, to = at + np.uint64(1), to + np.uint64(np.uint64(col) < np.uint64(width))
