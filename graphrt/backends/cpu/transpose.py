"""Swapping two axes of an array, in squares that fit the vector registers."""

from typing import Any

import numpy as np
from numba import types

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core.dtypes import Array

TILE = 64  # the side of the piece that is finished at once: its lines must stay in the L1 cache


@simd.instruction
def _transpose_square(source: Any, _a: Any, _b: Any, target: Any, *_: Any) -> simd.Lowering:
    side = simd.register_lanes(source.dtype.bitwidth // 8)
    vector, half = simd.VectorType(source.dtype, side), side // 2

    def emit(e: simd.Emitter, src: Any, at: Any, step: Any, dst: Any, to: Any, hop: Any) -> None:
        src, dst, b = e.data(src, source), e.data(dst, target), e.builder
        rows = [e.load(src, b.add(at, b.mul(step, step.type(i))), vector) for i in range(side)]
        for _ in range(side.bit_length() - 1):  # this many perfect shuffles are a transposition
            rows = [row for i in range(half) for row in e.interleave(rows[i], rows[i + half])]
        for i, row in enumerate(rows):
            e.store(dst, b.add(to, b.mul(hop, hop.type(i))), vector, row)

    return types.void, emit


@helper
def transpose_block(
    source: Array, at: int, step: int, target: Array, to: int, hop: int, rows: int, columns: int
) -> None:
    """Set `target[to + j * hop + i] = source[at + i * step + j]` for each row i and column j."""
    side = simd.lanes_of(source)
    whole_rows, whole_columns = rows & -side, columns & -side
    for i in range(0, whole_rows, side):
        for j in range(0, whole_columns, side):
            _transpose_square(source, at + i * step + j, step, target, to + j * hop + i, hop)
    for j in range(whole_columns, columns):
        for i in range(whole_rows):
            target[np.uint64(to + j * hop + i)] = source[np.uint64(at + i * step + j)]
    for i in range(whole_rows, rows):
        for j in range(columns):
            target[np.uint64(to + j * hop + i)] = source[np.uint64(at + i * step + j)]


@kernel
def _transpose_tiles(
    source: Array, target: Array, rows: int, columns: int, start: int, stop: int
) -> None:
    down, across = -(-rows // TILE), -(-columns // TILE)
    for tile in range(start, stop):
        base = tile // (down * across) * rows * columns
        i, j = tile % down * TILE, tile // down % across * TILE
        at, to = base + i * columns + j, base + j * rows + i
        height, width = min(TILE, rows - i), min(TILE, columns - j)
        transpose_block(source, at, columns, target, to, rows, height, width)


def swap_last_axes(x: Array) -> Array:
    """A contiguous `[outer, columns, rows]` from a contiguous `[outer, rows, columns]`."""
    outer, rows, columns = x.shape
    if rows == 1 or columns == 1:
        return x.reshape(outer, columns, rows)
    if x.nbytes < memory.MIN_RECYCLED_BYTES or x.itemsize > 8 or x.dtype.kind == "T":
        return memory.copy(x.swapaxes(1, 2))
    result, bits = memory.empty((outer, columns, rows), x.dtype), f"i{x.itemsize}"
    tiles = outer * -(-rows // TILE) * -(-columns // TILE)
    source, target = x.reshape(-1).view(bits), result.reshape(-1).view(bits)
    threads.over_range(_transpose_tiles, tiles, x.size, source, target, rows, columns)
    return result
