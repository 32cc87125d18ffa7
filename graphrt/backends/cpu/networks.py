"""Bitonic networks on int32 and int64: sorting many short rows, and merging two long ones."""

from collections.abc import Callable
from typing import Any

from numba import types

from graphrt.backends.cpu import simd
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.backends.cpu.transpose import transpose_block
from graphrt.core.dtypes import Array

# Lanes merged in a step. Each step waits for the last, so several registers' worth hide latency.
MERGE_LANES = simd.REGISTER_BYTES // 2


def _network(comparators: str) -> Callable[..., Any]:
    """An instruction that orders eight vectors of a tile, lane by lane, in registers.

    Vector k lies at `low + k * step` for k below 4, and at `high + k * step` for the rest.
    """

    def define(tile: Any, *_: Any) -> simd.Lowering:
        vector = simd.VectorType(tile.dtype, simd.register_lanes(tile.dtype.bitwidth // 8))

        def emit(e: simd.Emitter, array: Any, low: Any, high: Any, step: Any) -> None:
            data, b = e.data(array, tile), e.builder
            places = [b.add(low if k < 4 else high, b.mul(step, step.type(k))) for k in range(8)]
            held = [e.load(data, at, vector) for at in places]
            for i, j in (map(int, pair) for pair in comparators.split()):
                held[i], held[j] = (e.extreme(w, vector, held[i], held[j]) for w in ("min", "max"))
            for at, value in zip(places, held):
                e.store(data, at, vector, value)

        return types.void, emit

    return simd.instruction(define)


_sort_eight = _network("02 13 46 57 04 15 26 37 01 23 45 67 24 35 14 36 12 34 56")
_merge_sorted = _network("07 16 25 34 02 13 46 57 01 23 45 67")
_merge_bitonic = _network("04 15 26 37 02 13 46 57 01 23 45 67")


@helper
def _sort_columns(tile: Array, used: int) -> None:
    """Sort each lane of a tile whose vectors from element `used` on hold the largest integer."""
    lanes = simd.lanes_of(tile)
    for at in range(0, used, 8 * lanes):
        _sort_eight(tile, at, at, lanes)
    run = 8 * lanes
    while run < used:
        step = run >> 2
        end = 0  # of the last pair of runs; a run with only padding after it is finished
        while end + run < used:
            for i in range(0, step, lanes):
                _merge_sorted(tile, end + i, end + step - lanes - i, step)
            end += 2 * run
        while step > lanes:
            step = max(step >> 3, lanes)
            for block in range(0, min(end, used), 8 * step):
                for at in range(block, block + step, lanes):
                    _merge_bitonic(tile, at, at, step)
        run *= 2


@kernel
def sort_short_rows(words: Array, n: int, room: Array, start: int, stop: int) -> None:
    """Sort rows of length `n`, as many at once as a register has lanes.

    `room` holds a vector for each of `n` rounded up to a power of two and to 8, and one to spare.
    """
    lanes = simd.lanes_of(words)
    tile = room[simd.first_aligned(room) :]
    tile[:] = simd.highest(tile)
    for row in range(start, stop, lanes):
        rows = min(lanes, stop - row)
        transpose_block(words, row * n, n, tile, 0, lanes, rows, n)
        _sort_columns(tile, n * lanes)
        transpose_block(tile, 0, lanes, words, row * n, n, n, rows)


@simd.instruction
def _merge_vectors(a: Any, b: Any) -> simd.Lowering:
    """The lower and the upper half of the lanes of two sorted vectors, each sorted."""

    def emit(e: simd.Emitter, low: Any, high: Any) -> Any:
        high = e.shuffle(high, high, list(reversed(range(a.lanes))))
        for _ in range(a.lanes.bit_length()):
            low, high = e.interleave(e.extreme("min", a, low, high), e.extreme("max", a, low, high))
        return e.context.make_tuple(e.builder, types.UniTuple(a, 2), [low, high])

    return types.UniTuple(a, 2), emit


@helper
def _taken_from_first(a: Array, b: Array, count: int) -> int:
    """How many of the `count` smallest elements of two sorted arrays are in the first."""
    low, high = max(0, count - len(b)), min(count, len(a))
    while low < high:
        middle = (low + high) >> 1
        if a[middle] <= b[count - middle - 1]:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def merge(words: Array, middle: int, out: Array, start: int, stop: int) -> None:
    """Fill `out[start:stop]` with that part of the merger of two sorted runs of `words`."""
    top = simd.highest(words)
    padding = simd.splat(words, top, MERGE_LANES)
    i = _taken_from_first(words[:middle], words[middle:], start)
    j, end = middle + start - i, len(words)
    held = simd.load_first(words, i, middle - i, padding)
    i += MERGE_LANES
    for at in range(start, stop, MERGE_LANES):
        first = (words[i] if i < middle else top) < (words[j] if j < end else top)
        source, left = (i, middle - i) if first else (j, end - j)
        i += MERGE_LANES * first
        j += MERGE_LANES * (not first)
        ready, held = _merge_vectors(simd.load_first(words, source, left, padding), held)
        simd.store_first(out, at, stop - at, ready)
