"""Sparse times dense on the CPU. Each element adds up in stored order, whatever the threads."""

import functools
from collections.abc import Callable

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.backends.cpu.simd import CACHE_LINE
from graphrt.core.dtypes import Array

ENTRIES_AHEAD = 16  # how far prefetching runs ahead: enough to cover the latency of memory
MAX_PANEL_BYTES = 8 * simd.REGISTER_BYTES  # the running sums of a row must stay in registers
MIN_SHARED_WIDTH = 8  # each thread reads all of a COO tensor, which pays only for wide rows


def csr_times_dense(crows: Array, cols: Array, values: Array, dense: Array) -> Array:
    rows, width = len(crows) - 1, dense.shape[1]
    out = memory.empty((rows, width), values.dtype)
    lanes = min(max(4, 1 << (width - 1).bit_length()), MAX_PANEL_BYTES // values.itemsize)
    multiply = _times_vector if width == 1 else _times_panels(lanes)
    cuts = threads.ragged_cuts(crows, (rows + len(cols)) * (2 + width // 4))
    threads.over_cuts(multiply, cuts, crows, cols, values, dense, out)
    return out


@kernel
def _times_vector(
    crows: Array, cols: Array, values: Array, dense: Array, out: Array, start: int, stop: int
) -> None:
    vector, result = dense.reshape(len(dense)), out.reshape(len(out))
    for row in range(np.uint64(start), np.uint64(stop)):
        total = values.dtype.type(0)
        for i in range(np.uint64(crows[row]), np.uint64(crows[row + np.uint64(1)])):
            total += values[i] * vector[np.uint64(cols[i])]
        result[row] = total


@functools.cache
def _times_panels(lanes: int) -> Callable[..., None]:
    """A kernel that sums `lanes` columns of a row at a time."""

    @kernel
    def times_panels(
        crows: Array, cols: Array, values: Array, dense: Array, out: Array, start: int, stop: int
    ) -> None:
        width, zero, last = dense.shape[1], simd.splat(dense, 0, lanes), len(cols) - 1
        for row in range(start, stop):
            for left in range(0, width, lanes):
                total, count = zero, width - left
                for i in range(crows[row], crows[row + 1]):
                    ahead = cols[np.uint64(min(i + ENTRIES_AHEAD, last))] * width + left
                    for at in range(0, lanes, CACHE_LINE // dense.itemsize):
                        simd.prefetch(dense, ahead + min(at, count - 1))
                    piece = simd.load_first(dense, cols[np.uint64(i)] * width + left, count, zero)
                    total = simd.multiply_add(piece, values[np.uint64(i)], total)
                simd.store_first(out, row * width + left, count, total)

    return times_panels


def coo_times_dense(rows: Array, cols: Array, values: Array, dense: Array, height: int) -> Array:
    width = dense.shape[1]
    out = memory.full((height, width), 0, values.dtype)
    parts = threads.count_parts(len(rows) * width) if width >= MIN_SHARED_WIDTH else 1
    cuts = threads.even_cuts(height, min(parts, threads.available()))
    threads.over_cuts(_scatter_rows, cuts, rows, cols, values, dense, out)
    return out


@kernel
def _scatter_rows(
    rows: Array, cols: Array, values: Array, dense: Array, out: Array, start: int, stop: int
) -> None:
    width = dense.shape[1]
    for i in range(len(rows)):
        ahead = np.uint64(min(i + 2 * ENTRIES_AHEAD, len(rows) - 1))
        if width > 1 and start <= rows[ahead] < stop:
            for at in range(0, width, CACHE_LINE // dense.itemsize):
                simd.prefetch(dense, cols[ahead] * width + at)
                simd.prefetch(out, rows[ahead] * width + at)
        row, col, value = np.uint64(rows[i]), np.uint64(cols[i]), values[i]
        if width == 1:
            out[row, 0] += value * dense[col, 0]
        elif start <= rows[i] < stop:
            for j in range(width):
                out[row, j] += value * dense[col, j]
