"""Sparse times dense on the CPU. Each element adds up in stored order, whatever the threads."""

import functools
from collections.abc import Callable

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.backends.cpu.simd import CACHE_LINE
from graphrt.core.dtypes import Array

ENTRIES_AHEAD = 48  # how far prefetching runs ahead: enough to cover the latency of memory
# Narrow rows of a dense side up to this size are near enough that prefetching only gets in the way.
MAX_UNPREFETCHED_BYTES = 1 << 23
MAX_PANEL_BYTES = 8 * simd.REGISTER_BYTES  # the running sums of a row must stay in registers
MIN_SHARED_WIDTH = 8  # each thread reads all of a COO tensor, which pays only for wide rows


def csr_times_dense(crows: Array, cols: Array, values: Array, dense: Array) -> Array:
    rows, width = len(crows) - 1, dense.shape[1]
    out = memory.empty((rows, width), values.dtype)
    lanes = min(max(4, 1 << (width - 1).bit_length()), MAX_PANEL_BYTES // values.itemsize)
    multiply = _times_vector if width == 1 else _times_panels(lanes)
    is_far = dense.nbytes > MAX_UNPREFETCHED_BYTES or width * dense.itemsize > CACHE_LINE
    cuts = threads.ragged_cuts(crows, (rows + len(cols)) * (2 + width // 4))
    threads.over_cuts(multiply, cuts, crows, cols, values, dense, is_far, out)
    return out


@helper
def _entries(crows: Array, cols: Array, values: Array, row: int) -> range:
    """The entries of a row. The lines of later ones are prefetched, as scattered reads crowd out
    the hardware's own prefetching."""
    begin = np.int64(crows[np.uint64(row)])
    for line in range(16, 18):
        simd.prefetch(cols, begin + line * simd.per_line(cols))
        simd.prefetch(values, begin + line * simd.per_line(values))
    return range(begin, np.int64(crows[np.uint64(row + 1)]))


@kernel
def _times_vector(
    crows: Array,
    cols: Array,
    values: Array,
    dense: Array,
    is_far: bool,
    out: Array,
    start: int,
    stop: int,
) -> None:
    vector, result, last = dense.reshape(len(dense)), out.reshape(len(out)), len(cols) - 1
    for row in range(start, stop):
        total = values.dtype.type(0)
        for i in _entries(crows, cols, values, row):
            if is_far:
                simd.prefetch(vector, cols[np.uint64(min(i + 2 * ENTRIES_AHEAD, last))])
            total += values[np.uint64(i)] * vector[np.uint64(cols[np.uint64(i)])]
        result[np.uint64(row)] = total


@functools.cache
def _times_panels(lanes: int) -> Callable[..., None]:
    """A kernel that sums `lanes` columns of a row at a time."""

    @kernel
    def times_panels(
        crows: Array,
        cols: Array,
        values: Array,
        dense: Array,
        is_far: bool,
        out: Array,
        start: int,
        stop: int,
    ) -> None:
        width, zero, last = dense.shape[1], simd.splat(dense, 0, lanes), len(cols) - 1
        for row in range(start, stop):
            left = 0
            while left < width:
                total, count = zero, min(width - left, lanes)
                for i in _entries(crows, cols, values, row):
                    if is_far:
                        ahead = cols[np.uint64(min(i + ENTRIES_AHEAD, last))] * width + left
                        for at in range(0, lanes + simd.per_line(dense), simd.per_line(dense)):
                            simd.prefetch(dense, ahead + min(at, count - 1))
                    piece = simd.load_first(dense, cols[np.uint64(i)] * width + left, count, zero)
                    total = simd.multiply_add(piece, values[np.uint64(i)], total)
                simd.store_first(out, row * width + left, count, total)
                left += lanes

    return times_panels


def coo_times_dense(rows: Array, cols: Array, values: Array, dense: Array, height: int) -> Array:
    width = dense.shape[1]
    out = memory.full((height, width), 0, values.dtype)
    parts = threads.count_threads(len(rows) * width) if width >= MIN_SHARED_WIDTH else 1
    cuts = threads.even_cuts(height, parts)
    threads.over_cuts(_scatter_rows, cuts, rows, cols, values, dense, out)
    return out


@kernel
def _scatter_rows(
    rows: Array, cols: Array, values: Array, dense: Array, out: Array, start: int, stop: int
) -> None:
    width = dense.shape[1]
    for i in range(len(rows)):
        ahead = np.uint64(min(i + ENTRIES_AHEAD, len(rows) - 1))
        if width > 1 and start <= rows[ahead] < stop:
            for at in range(0, width, simd.per_line(dense)):
                simd.prefetch(dense, cols[ahead] * width + at)
                simd.prefetch(out, rows[ahead] * width + at)
        row, col, value = np.uint64(rows[i]), np.uint64(cols[i]), values[i]
        if width == 1:
            out[row, 0] += value * dense[col, 0]
        elif start <= rows[i] < stop:
            for j in range(width):
                out[row, j] += value * dense[col, j]
