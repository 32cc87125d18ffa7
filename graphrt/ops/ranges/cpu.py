"""The CPU kernels that count, and then fill."""

import itertools

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.ops.ranges import NONZERO, RANGES, RUN_NUMBERS, refuse_lengths

MIN_COMPILED = 1 << 13  # NumPy finds the positions among fewer flags
ELEMENTS_AHEAD = 48  # how far prefetching runs ahead
RUN_LANES = 32  # numbers written at once; most runs then take one store and no loop


@NONZERO.kernel("cpu")
def _nonzero(flags: Array) -> Array:
    flags = flags.reshape(-1)
    if len(flags) < MIN_COMPILED:
        return flags.nonzero()[0].copy()
    cuts = threads.even_cuts(len(flags), threads.count_parts(len(flags)))
    counts = threads.over_cuts(lambda start, stop: np.count_nonzero(flags[start:stop]), cuts)
    ends = [0, *map(int, itertools.accumulate(counts))]
    out = memory.empty((ends[-1],), dtypes.int64)

    def fill(part: int) -> None:
        _positions(flags.view(np.int8), out[ends[part] : ends[part + 1]], *cuts[part : part + 2])

    threads.run_tasks(fill, len(counts))
    return out


@kernel
def _positions(flags: Array, out: Array, start: int, stop: int) -> None:
    """It stays within `out` even if memory that the user shares changes under the op."""
    zero, count = simd.splat(flags, 0, 64), 0
    for at in range(start, stop, 64):
        found = simd.bits_of(simd.load_first(flags, at, stop - at, zero) == 0) ^ -1
        while found and count < len(out):
            out[np.uint64(count)] = at + simd.lowest_bit(found)
            count, found = count + 1, found & found - 1
    out[count:] = 0


@RANGES.kernel("cpu")
def _ranges(starts: Array, lengths: Array, step: int, op: str) -> tuple[Array, Array]:
    pointers = memory.empty((len(lengths) + 1,), dtypes.int64)
    if not _add_up(lengths, pointers):
        raise refuse_lengths(op, lengths.min())
    out = memory.empty((int(pointers[-1]),), starts.dtype)
    cuts = threads.ragged_cuts(pointers, len(out) + 4 * len(lengths))
    word = f"i{starts.itemsize}"
    threads.over_cuts(_count_runs, cuts, starts.view(word), pointers, step, out.view(word))
    return out, pointers


@kernel
def _add_up(lengths: Array, pointers: Array) -> bool:
    total = signs = pointers[0] = 0
    for i in range(len(lengths)):
        total += lengths[i]
        signs |= total | lengths[i]
        pointers[i + 1] = total
    return signs >= 0


@kernel
def _count_runs(
    starts: Array, pointers: Array, step: int, out: Array, start: int, stop: int
) -> None:
    steps, end = simd.lane_numbers(out, RUN_LANES) & -step, pointers[stop]
    for run in range(start, stop):
        first = pointers[np.uint64(run)]
        for at in range(
            first, pointers[np.uint64(run + 1)], RUN_LANES
        ):  # the next mends any excess
            simd.store_first(
                out, at, end - at, steps + (starts[np.uint64(run)] + (at - first) * step)
            )


@RUN_NUMBERS.kernel("cpu")
def _run_numbers(order: Array, starts: Array) -> Array:
    out = memory.empty(order.shape, order.dtype)

    def number(start: int, stop: int) -> None:
        _number(order, starts, out, int(starts.searchsorted(start)), start, stop)

    threads.over_range(number, len(order), 2 * len(order))
    return out


@kernel
def _number(order: Array, starts: Array, out: Array, begun: int, start: int, stop: int) -> None:
    for i in range(start, stop):
        simd.prefetch(out, order[np.uint64(min(i + ELEMENTS_AHEAD, stop - 1))])
        begun += starts[np.uint64(min(begun, len(starts) - 1))] == i
        out[np.uint64(order[np.uint64(i)])] = begun - 1
