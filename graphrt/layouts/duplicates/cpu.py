"""The CPU kernel of coalesce.

Each entry becomes a word with its coordinates above its position. Sorting the words brings
duplicates together in their stored order, and one pass then adds up each run.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.backends.cpu.sorting import sort_rows
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.layouts.addends import as_addends, from_addends
from graphrt.layouts.duplicates import COALESCE
from graphrt.ops.gather import GATHER
from graphrt.ops.sort import ARGSORT

WORD_BITS = 63  # words stay positive
PIECE = 1024  # entries that stay in the L1 cache while one dim after another is read
VALUES_AHEAD = 48  # how far prefetching runs ahead: enough to cover the latency of memory


@COALESCE.kernel("cpu")
def _coalesce(indices: Array, values: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    sparse_dim, nnz = indices.shape
    head = min(nnz, PIECE)  # most unsorted input shows it here, before any thread is woken
    if _ascend(indices, 0, head) and all(threads.over_range(_ascend, nnz, indices.size, indices)):
        return indices, values
    widths = [(size - 1).bit_length() for size in shape[:sparse_dim]]
    place_bits = (nnz - 1).bit_length()
    fits = sum(widths) + place_bits <= WORD_BITS
    if fits:
        words = sort_rows(_packed(indices, widths, place_bits), nnz)
    else:
        words = _ranked(indices, widths, place_bits)

    cuts = threads.even_cuts(nnz, threads.count_parts(4 * nnz))
    ends = list(itertools.accumulate(threads.over_cuts(_count_runs, cuts, words, place_bits)))
    addends, fields = as_addends(values), np.array(widths)
    merged = memory.empty((sparse_dim, ends[-1]), indices.dtype)
    sums = memory.empty((ends[-1], addends.shape[1]), addends.dtype)

    def merge(part: int) -> None:
        span = ends[part - 1] if part else 0, cuts[part], cuts[part + 1]
        _add_runs(words, place_bits, addends, sums, *span)
        if fits:
            _unpack_runs(words, place_bits, fields, merged, *span)
        else:
            _copy_heads(words, place_bits, indices, merged, *span)

    threads.run_tasks(merge, len(ends))
    return merged, from_addends(sums, (ends[-1], *values.shape[1:]), values.dtype)


def _packed(indices: Array, widths: Sequence[int], place_bits: int) -> Array:
    nnz = indices.shape[1]
    words = memory.empty((nnz,), dtypes.int64)
    threads.over_range(_pack, nnz, indices.size, indices, np.array(widths), place_bits, words)
    return words


def _ranked(indices: Array, widths: Sequence[int], place_bits: int) -> Array:
    """Sorted words for coordinates too wide to pack, with a rank in their place.

    Dims are sorted from the last to the first, as many at a time as fit in a word.
    """
    keys, stop = [], len(widths)
    while stop:
        start = next(i for i in range(stop) if sum(widths[i:stop]) <= WORD_BITS)
        keys.append(_packed(indices[start:stop], widths[start:stop], 0))
        stop = start
    order = ARGSORT.run([keys[0]], (0, False, dtypes.int64))
    for key in keys[1:]:
        order = _take(order, ARGSORT.run([_take(key, order)], (0, False, dtypes.int64)))
    changes = np.zeros(len(order), bool)
    for key in keys:
        key = _take(key, order)
        changes[1:] |= key[1:] != key[:-1]
    ranks = np.cumsum(changes)
    ranks <<= place_bits
    return np.bitwise_or(ranks, order, out=ranks)


def _take(x: Array, index: Array) -> Array:
    return GATHER.run([x, index], (0, 0, "gather"))


@kernel
def _ascend(indices: Array, start: int, stop: int) -> bool:
    """Whether each entry of a range comes strictly after the one before it."""
    zero = simd.splat(indices, 0, 16)
    for at in range(max(start, 1), stop, 16):
        later = zero < 0
        for dim in range(len(indices) - 1, -1, -1):
            entries = simd.load_first(indices, dim * indices.shape[1] + at, stop - at, zero + 1)
            before = simd.load_first(indices, dim * indices.shape[1] + at - 1, stop - at, zero)
            later = (entries > before) | (entries == before) & later
        if simd.bits_of(later) != 0xFFFF:
            return False
    return True


@kernel
def _pack(
    indices: Array, widths: Array, place_bits: int, words: Array, start: int, stop: int
) -> None:
    mask = (1 << place_bits) - 1
    for begin in range(start, stop, PIECE):
        piece, shift = words[begin : min(begin + PIECE, stop)], place_bits
        for i in range(len(piece)):
            piece[i] = begin + i & mask
        for dim in range(len(indices) - 1, -1, -1):
            coordinates = indices[dim, begin:]
            for i in range(len(piece)):
                piece[i] |= np.int64(coordinates[i]) << shift
            shift += widths[dim]


@helper
def _begins_run(words: Array, place_bits: int, i: int) -> bool:
    return i == 0 or (words[np.uint64(i)] ^ words[np.uint64(i - 1)]) >> place_bits != 0


@kernel
def _count_runs(words: Array, place_bits: int, start: int, stop: int) -> int:
    count = int(start == 0)
    for i in range(max(start, 1), stop):
        count += (words[np.uint64(i)] ^ words[np.uint64(i - 1)]) >> place_bits != 0
    return count


@helper
def _whole_runs(words: Array, place_bits: int, start: int, stop: int) -> tuple[int, int]:
    """The span of the runs that begin in a range."""
    while start < stop and not _begins_run(words, place_bits, start):
        start += 1
    while start < stop < len(words) and not _begins_run(words, place_bits, stop):
        stop += 1
    return start, stop


@kernel
def _add_runs(
    words: Array, place_bits: int, values: Array, sums: Array, first: int, start: int, stop: int
) -> None:
    """Add up the runs that begin in a range, into `sums` from row `first` on."""
    start, stop = _whole_runs(words, place_bits, start, stop)
    mask, width, run = (1 << place_bits) - 1, values.shape[1], first - 1
    for i in range(start, stop):
        simd.prefetch(values, (words[np.uint64(min(i + VALUES_AHEAD, stop - 1))] & mask) * width)
        begins = _begins_run(words, place_bits, i)
        run += begins
        to, at = np.uint64(run), np.uint64(words[np.uint64(i)] & mask)
        if width == 1:
            sums[to, 0] = values[at, 0] if begins else sums[to, 0] + values[at, 0]
        else:
            for j in range(width):
                sums[to, j] = values[at, j] if begins else sums[to, j] + values[at, j]


@kernel
def _unpack_runs(
    words: Array, place_bits: int, widths: Array, out: Array, first: int, start: int, stop: int
) -> None:
    start, stop = _whole_runs(words, place_bits, start, stop)
    shift = place_bits
    for dim in range(len(out) - 1, -1, -1):
        coordinates, mask, run = out[dim], (1 << widths[dim]) - 1, first - 1
        for i in range(start, stop):
            run += _begins_run(words, place_bits, i)
            coordinates[np.uint64(run)] = words[np.uint64(i)] >> shift & mask
        shift += widths[dim]


@kernel
def _copy_heads(
    words: Array, place_bits: int, indices: Array, out: Array, first: int, start: int, stop: int
) -> None:
    mask = (1 << place_bits) - 1
    for i in range(start, stop):
        ahead = words[min(i + VALUES_AHEAD, stop - 1)] & mask
        if _begins_run(words, place_bits, i):
            for dim in range(len(out)):
                simd.prefetch(indices, dim * indices.shape[1] + ahead)
                out[dim, first] = indices[dim, words[i] & mask]
            first += 1
