"""The first k of each row, at close to the cost of reading it.

A row is cut into groups. Of their least keys, the k-th bounds the row's k-th key, and only the
groups within that bound are read again. Unlike a running threshold, this is as good on ordered
input as on random.
"""

import math

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.ops.sort import keys, short
from graphrt.ops.sort.keys import (
    ASCENDING_INTEGERS,
    LANES,
    Order,
    key_at,
    lanes_below,
    load_keys,
    prefetch_ahead,
)
from graphrt.ops.sort.rows import argsort_into

MAX_SORTED_LENGTH = 256  # rows up to this long are sorted whole
MIN_SELECTED_RATIO = 4  # and so are rows shorter than this many times k
GROUPS_AHEAD = 256  # how far prefetching runs ahead among the groups that are read again
MAX_PREFETCHED = 256  # elements of each; the hardware takes over from there
MIN_GROUPED_RATIO = 32  # with fewer elements for each of k, nearly every group would be read again


def select_into(bits: Array, n: int, order: Order, values: Array, positions: Array) -> None:
    """Fill two `[rows, k]` matrices with the bits and positions of each row's best, best first."""
    rows, k = positions.shape
    if short.suits(rows, n, k):
        short.select_into(bits, n, order, values, positions)
        return
    if n < MIN_SELECTED_RATIO * k or n <= MAX_SORTED_LENGTH:
        ranked = memory.empty((len(bits),), dtypes.int64)
        argsort_into(bits, n, order, ranked)
        positions[...] = ranked.reshape(rows, n)[:, :k]
    else:
        found, found_keys = _candidates(bits, n, order, k)
        best_keys, ranks = (memory.empty((rows, k), x.dtype) for x in (found_keys, found))
        select_into(found_keys.ravel(), found_keys.shape[1], ASCENDING_INTEGERS, best_keys, ranks)
        threads.over_range(_take, ranks.size, 4 * ranks.size, found, ranks, positions)
    threads.over_range(
        _take, values.size, 4 * values.size, bits.reshape(rows, n), positions, values
    )


def _candidates(bits: Array, n: int, order: Order, k: int) -> tuple[Array, Array]:
    """The positions, in order, and the keys of some elements of each row, its best k among them."""
    size, rows = len(bits), len(bits) // n
    wide = keys.word_dtype(bits)
    if n < MIN_GROUPED_RATIO * k:
        group, room = n, 2 * k + LANES
        floors = np.full((rows, 1), np.iinfo(wide).min, wide)
        bounds = memory.empty((rows, n), wide)
        threads.over_range(keys.encode, size, size, bits, *order, bounds.reshape(-1))
    else:
        group = LANES * max(1, math.isqrt(n // k) // 8)  # balances the two readings
        room = k * (group + 1) + LANES
        floors = memory.empty((rows, -(-n // group)), wide)
        threads.over_range(_floors, floors.size, size, bits, *order, n, group, floors)
        bounds = memory.copy(floors)
    bounds.partition(k - 1)
    found, counts = memory.empty((rows, room), dtypes.int64), np.empty(rows, np.int64)
    _collect(bits, *order, n, group, floors, bounds, k, found, counts)
    found_keys = memory.empty((rows, int(counts.max())), wide)
    _keys_found(bits, *order, n, found, counts, found_keys)
    return found, found_keys


@kernel
def _floors(
    bits: Array, infinity: int, flip: int, n: int, group: int, floors: Array, start: int, stop: int
) -> None:
    """Find the least key of each group in a range."""
    row, column = divmod(start, floors.shape[1])
    for _ in range(start, stop):
        begin = row * n + column * group
        end = min(begin + group, row * n + n)
        least = simd.splat(bits, simd.highest(bits), LANES)
        for at in range(begin, end, LANES):
            prefetch_ahead(bits, at, LANES)
            least = simd.minimum(least, load_keys(bits, at, end - at, infinity, flip))
        floors[row, column] = simd.least(least)
        row, column = (row + 1, 0) if column + 1 == floors.shape[1] else (row, column + 1)


@helper
def _groups_within(floors: Array, row: int, column: int, bound: int, or_equal: bool) -> int:
    """A mask of the groups, from `column` on, that hold a key within the bound."""
    left = max(floors.shape[1] - column, 0)
    some = simd.load_first(floors[row], column, left, simd.splat(floors, 0, LANES))
    return simd.bits_of(some <= bound if or_equal else some < bound) & lanes_below(left)


@helper
def _prefetch_groups(bits: Array, base: int, group: int, column: int, within: int) -> None:
    while within:
        begin, within = base + (column + simd.lowest_bit(within)) * group, within & within - 1
        for at in range(begin, begin + min(group, MAX_PREFETCHED), simd.per_line(bits)):
            simd.prefetch(bits, at)


@kernel
def _collect(
    bits: Array,
    infinity: int,
    flip: int,
    n: int,
    group: int,
    floors: Array,
    bounds: Array,
    k: int,
    found: Array,
    counts: Array,
) -> None:
    """List the positions whose keys are within the row's bound, but no more ties than can win."""
    for row in range(len(found)):
        bound, count, groups = bounds[row, k - 1], 0, floors.shape[1]
        for column in range(-GROUPS_AHEAD, groups, LANES):
            ahead = column + GROUPS_AHEAD
            coming = _groups_within(floors, row, ahead, bound, count < k)
            _prefetch_groups(bits, row * n, group, ahead, coming)
            within = _groups_within(floors, row, column, bound, count < k) if column >= 0 else 0
            while within:
                begin = (column + simd.lowest_bit(within)) * group
                end, within = min(begin + group, n), within & within - 1
                for at in range(begin, end, LANES):
                    v = load_keys(bits, row * n + at, end - at, infinity, flip)
                    hits = simd.bits_of(v <= bound if count < k else v < bound)
                    hits &= lanes_below(end - at)
                    while hits and count < found.shape[1]:
                        found[row, np.uint64(count)] = at + simd.lowest_bit(hits)
                        count += 1
                        hits &= hits - 1
        # Only memory that changes under the op leaves a row short. Even then, stay inside it.
        found[row, count:k] = 0
        counts[row] = max(count, k)


@kernel
def _keys_found(
    bits: Array, infinity: int, flip: int, n: int, found: Array, counts: Array, out: Array
) -> None:
    """Short rows are padded with keys that come last, as they are largest and stand last."""
    for row in range(len(out)):
        for i in range(counts[row]):
            out[row, i] = key_at(bits, row * n + found[row, i], infinity, flip)
        out[row, counts[row] :] = simd.highest(out)


@kernel
def _take(source: Array, picks: Array, out: Array, start: int, stop: int) -> None:
    """Set a flat range of `out[i, j]` to `source[i, picks[i, j]]`."""
    width = out.shape[1]
    for row in range(start // width, -(-stop // width)):
        for j in range(max(start - row * width, 0), min(stop - row * width, width)):
            out[row, np.uint64(j)] = source[row, np.uint64(picks[row, np.uint64(j)])]
