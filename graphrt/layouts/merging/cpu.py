"""The CPU kernels that walk the ordered rows of CSR tensors."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core.dtypes import Array
from graphrt.core.types import Sizes
from graphrt.layouts.formats import check_fits
from graphrt.layouts.merging import ALIGN, ORDER, align_as_coo, order_as_coo
from graphrt.ops.composite import in_ops

BLOCK, BOTH_BLOCKS = 32, 64  # entries of a side that are compared at once


@ORDER.kernel("cpu")
def _order(crows: Array, cols: Array, values: Array, shape: Sizes) -> tuple[Array, ...]:
    if all(threads.over_cuts(_rows_ascend, threads.ragged_cuts(crows, len(cols)), crows, cols)):
        return crows, cols, values
    return in_ops("cpu", order_as_coo, crows, cols, values, shape)


@kernel
def _rows_ascend(crows: Array, cols: Array, start: int, stop: int) -> bool:
    """Whether the columns fail to rise only where a row starts."""
    first, last, falls = np.int64(crows[start]), np.int64(crows[stop]), 0
    for i in range(first + 1, last):
        falls += cols[np.uint64(i)] <= cols[np.uint64(i - 1)]
    for row in range(start, stop):
        at = np.int64(crows[np.uint64(row)])
        if first < at < crows[np.uint64(row + 1)]:
            falls -= cols[np.uint64(at)] <= cols[np.uint64(at - 1)]
    return falls == 0


@ALIGN.kernel("cpu")
def _align(*arguments: Array) -> tuple[Array, ...]:
    x_crows, x_cols, x_values, y_crows, y_cols, y_values, _ = arguments
    if x_values.itemsize > 8:
        return in_ops("cpu", align_as_coo, *arguments)
    crows, word = np.add(x_crows, y_crows, dtype=np.int64), f"i{x_values.itemsize}"
    cuts = threads.ragged_cuts(crows, 4 * int(crows[-1]))
    sides = x_crows, x_cols, x_values.view(word), y_crows, y_cols, y_values.view(word)
    threads.over_cuts(_merger(False), cuts, *sides, crows, x_cols, sides[2], sides[2])
    nnz = int(crows.cumsum(out=crows)[-1])
    check_fits("sparse.add", "entries", nnz, x_cols.dtype)
    cols, first, second = (memory.empty((nnz,), x.dtype) for x in (x_cols, x_values, y_values))
    threads.over_cuts(_merger(True), cuts, *sides, crows, cols, first.view(word), second.view(word))
    return crows.astype(x_crows.dtype, copy=False), cols, first, second


@functools.cache
def _merger(fills: bool) -> Callable[..., None]:
    """A kernel that puts each row's count of merged entries after its pointer, or that fills them.

    Each entry finds its place by comparing itself with a block of the other side. Unlike the steps
    of a two-finger merge, those comparisons do not wait for one another.
    """

    @helper
    def place(
        own: Array,
        values: Array,
        at: Any,
        count: int,
        other: Any,
        real: int,
        to: int,
        cols: Array,
        out: Array,
    ) -> int:
        shared = 0
        for i in range(count):
            col = own[np.uint64(at + i)]
            if fills:
                slot = np.uint64(to + i + simd.count_bits(simd.bits_of(other < col)) - shared)
                cols[slot], out[slot] = col, values[np.uint64(at + i)]
            shared += simd.bits_of(other == col) & (1 << real) - 1 != 0
        return shared

    @kernel
    def merge_rows(
        x_crows: Array, x_cols: Array, x_values: Array, y_crows: Array, y_cols: Array,
        y_values: Array, crows: Array, cols: Array, first: Array, second: Array,
        start: int, stop: int,
    ) -> None:  # fmt: skip
        i, j, top = np.int64(x_crows[start]), np.int64(y_crows[start]), simd.highest(x_cols)
        blank, zeros = simd.splat(x_cols, top, BLOCK), simd.splat(first, 0, BOTH_BLOCKS)
        for row in range(start, stop):
            x_end, y_end, to = x_crows[row + 1], y_crows[row + 1], crows[row] if fills else 0
            while (i < x_end) | (j < y_end):
                xs = simd.load_first(x_cols, i, x_end - i, blank)
                ys = simd.load_first(y_cols, j, y_end - j, blank)
                last = min(
                    x_cols[i + BLOCK - 1] if x_end - i > BLOCK else top,
                    y_cols[j + BLOCK - 1] if y_end - j > BLOCK else top,
                )
                m = min(x_end - i, simd.count_bits(simd.bits_of(xs <= last)))
                n = min(y_end - j, simd.count_bits(simd.bits_of(ys <= last)))
                if fills:
                    simd.store_first(first, to, crows[row + 1] - to, zeros)
                    simd.store_first(second, to, crows[row + 1] - to, zeros)
                    place(y_cols, y_values, j, n, xs, m, to, cols, second)
                to += m + n - place(x_cols, x_values, i, m, ys, n, to, cols, first)
                i, j = i + m, j + n
            if not fills:
                crows[row + 1] = to

    return merge_rows
