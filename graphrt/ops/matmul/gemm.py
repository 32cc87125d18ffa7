"""A product of float matrices on graphrt's own threads.

OpenBLAS is as fast, but its threads keep spinning after a call and slow the kernel that follows,
and limiting them would change the user's own NumPy too.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphrt.backends.cpu import simd
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.backends.cpu.transpose import transpose_block
from graphrt.core.dtypes import Array, DType
from graphrt.ops.matmul import thin
from graphrt.ops.matmul.thin import DEPTH, MAX_CHAIN

# Six rows of this many bytes of running sums fill three quarters of the registers.
PANEL_BYTES = simd.REGISTER_BYTES * (4 if simd.REGISTER_BYTES == 64 else 2)
ROWS = 6 * simd.REGISTER_BYTES  # that share one packing of a panel, and stay in the L2 cache
# With so few rows the time goes into reading y, and a shallow panel reads few of its rows at once.
FEW_ROWS, SHALLOW = 36, 64
STARTS, CONTINUES, ADDS = range(3)  # what a panel does with the sums of the earlier ones
MIN_TILED_ROWS = 4
_ALONE = np.zeros((1, 3), np.int64)


class Layout(NamedTuple):
    """The inner size, and the distances between the elements of x and y in memory."""

    inner: int
    x_row: int
    x_inner: int
    y_inner: int
    y_column: int
    depth: int
    is_thin: bool  # x has too few rows to fill a tile


def layout_of(rows: int, inner: int, columns: int, transpose_x: bool, transpose_y: bool) -> Layout:
    return Layout(
        inner,
        *((1, rows) if transpose_x else (inner, 1)),
        *((1, inner) if transpose_y else (columns, 1)),
        SHALLOW if rows <= FEW_ROWS and inner <= MAX_CHAIN and not transpose_y else DEPTH,
        rows < MIN_TILED_ROWS and not transpose_x,
    )


def panel_width(dtype: DType) -> int:
    return PANEL_BYTES // dtype.itemsize


def multiply(
    x: Array, y: Array, layout: Layout, out: Array, out_row: int, rows: int, columns: int,
    starts: Array = _ALONE,
) -> None:  # fmt: skip
    """Fill a block of a product, or of each of several.

    Args:
        x, y, out: flat, and starting at the block's corner.
        starts: for each product, how much further on its three matrices are.
    """
    lanes = panel_width(out.dtype)
    if layout.is_thin:
        own = thin.by_dots if layout.y_column != 1 else thin.by_rows(lanes)
        own(x, y, layout.inner, layout.y_inner, out, out_row, rows, columns, starts)
    else:
        room = np.zeros((min(layout.depth, layout.inner) + 1) * lanes, out.dtype)
        _multiplier(lanes)(x, y, *layout[:-1], out, out_row, rows, columns, room, starts)


@functools.cache
def _multiplier(lanes: int) -> Callable[..., None]:
    @helper
    def six_rows(
        x: Array, at: int, x_row: int, x_inner: int, panel: Array, depth: int,
        out: Array, to: int, out_row: int, rows: int, width: int, resumes: int,
        y: Array, coming: int, jump: int, hop: int, shift: int,
    ) -> None:  # fmt: skip
        """Rows past the last repeat it. Unless `coming` is -1, each step prefetches a line of y."""
        zero, last = simd.splat(out, 0, lanes), rows - 1
        r1, r2, r3, r4, r5 = min(1, last), min(2, last), min(3, last), min(4, last), min(5, last)
        n = width * (resumes == CONTINUES)
        s0, s1 = simd.load_first(out, to, n, zero), simd.load_first(out, to + r1 * out_row, n, zero)
        s2 = simd.load_first(out, to + r2 * out_row, n, zero)
        s3 = simd.load_first(out, to + r3 * out_row, n, zero)
        s4 = simd.load_first(out, to + r4 * out_row, n, zero)
        s5 = simd.load_first(out, to + r5 * out_row, n, zero)
        for k in range(depth):
            row, a = simd.load(panel, k * lanes, lanes), at + k * x_inner
            if coming >= 0:
                simd.prefetch(y, coming + (k >> shift) * jump + (k & (1 << shift) - 1) * hop)
            s0 = simd.multiply_add(row, x[np.uint64(a)], s0)
            s1 = simd.multiply_add(row, x[np.uint64(a + r1 * x_row)], s1)
            s2 = simd.multiply_add(row, x[np.uint64(a + r2 * x_row)], s2)
            s3 = simd.multiply_add(row, x[np.uint64(a + r3 * x_row)], s3)
            s4 = simd.multiply_add(row, x[np.uint64(a + r4 * x_row)], s4)
            s5 = simd.multiply_add(row, x[np.uint64(a + r5 * x_row)], s5)
        for r, total in enumerate((s0, s1, s2, s3, s4, s5)):
            if r < rows:
                if resumes == ADDS:
                    total = simd.multiply_add(
                        simd.load_first(out, to + r * out_row, width, zero), 1, total
                    )
                simd.store_first(out, to + r * out_row, width, total)

    @helper
    def multiply_block(
        x: Array, y: Array, inner: int, x_row: int, x_inner: int, y_inner: int, y_column: int,
        most: int, out: Array, out_row: int, rows: int, columns: int, room: Array,
    ) -> None:  # fmt: skip
        panel, zero = room[simd.first_aligned(room) :], simd.splat(out, 0, lanes)
        line = simd.per_line(y)
        shift = int(np.log2(lanes // line if most < DEPTH else DEPTH // line))
        if most < DEPTH:  # a pass takes whole rows of the panel, where others take a line of each
            share, jump, hop = (most >> shift) * y_inner, y_inner, line
        elif y_column == 1:
            share, jump, hop = line, y_inner << shift, y_inner
        else:
            share, jump, hop = line * y_column, y_column, line
        for top in range(0, rows, ROWS):
            bottom = min(top + ROWS, rows)
            for deep in range(0, inner, most):
                depth = min(most, inner - deep)
                resumes = STARTS if not deep else CONTINUES if inner <= MAX_CHAIN else ADDS
                for left in range(0, columns, lanes):
                    width, at = min(lanes, columns - left), deep * y_inner + left * y_column
                    if y_column == 1:
                        for k in range(depth):
                            simd.store(
                                panel, k * lanes, simd.load_first(y, at + k * y_inner, width, zero)
                            )
                    else:
                        transpose_block(y, at, y_column, panel, 0, lanes, width, depth)
                    coming = at + lanes * y_column
                    for row in range(top, bottom, 6):
                        to, turn = row * out_row + left, (row - top) // 6
                        for i in range(0, 6 * lanes, line):
                            simd.prefetch(out, to + i // lanes * out_row + i % lanes)
                        six_rows(
                            x, row * x_row + deep * x_inner, x_row, x_inner, panel, depth,
                            out, to, out_row, bottom - row, width, resumes,
                            y, coming + turn * share if turn < lanes // line else -1,
                            jump, hop, shift,
                        )  # fmt: skip

    @kernel
    def multiply_blocks(
        x: Array, y: Array, inner: int, x_row: int, x_inner: int, y_inner: int, y_column: int,
        most: int, out: Array, out_row: int, rows: int, columns: int, room: Array, starts: Array,
    ) -> None:  # fmt: skip
        for i in range(len(starts)):
            multiply_block(
                x[starts[i, 0] :], y[starts[i, 1] :], inner, x_row, x_inner, y_inner, y_column,
                most, out[starts[i, 2] :], out_row, rows, columns, room,
            )  # fmt: skip

    return multiply_blocks
