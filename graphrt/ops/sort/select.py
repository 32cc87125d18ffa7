"""The first k of each row, at close to the cost of reading it.

A row is cut into groups. Of their least keys, the k-th bounds the row's k-th key, and only the
groups within that bound are read again. Unlike a running threshold, this is as good on ordered
input as on random.
"""

import math

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.ops.sort import keys
from graphrt.ops.sort.keys import LANES, Order, key_at, lanes_below, load_keys
from graphrt.ops.sort.rows import argsort_into

MAX_SORTED_LENGTH = 128  # rows up to this long are sorted whole
MIN_SELECTED_RATIO = 4  # and so are rows shorter than this many times k
MIN_GROUPED_RATIO = 32  # with fewer elements for each of k, nearly every group would be read again
PREFETCH_BYTES = 2048


def select(bits: Array, n: int, order: Order, k: int) -> Array:
    """The positions of each row's best elements, best first, in a matrix of at least k columns."""
    rows = len(bits) // n
    if n <= MAX_SORTED_LENGTH or n < MIN_SELECTED_RATIO * k:
        positions = memory.empty((len(bits),), dtypes.int64)
        argsort_into(bits, n, order, positions)
        return positions.reshape(rows, n)
    found, found_keys = _candidates(bits, n, order, k)
    ranks = select(found_keys.reshape(-1), found_keys.shape[1], keys.ASCENDING_INTEGERS, k)
    return take(found, ranks, memory.empty((rows, k), dtypes.int64))


def take(source: Array, picks: Array, out: Array) -> Array:
    """Set `out[i, j] = source[i, picks[i, j]]`."""
    threads.over_range(_take, out.size, 4 * out.size, source, picks, out)
    return out


def _candidates(bits: Array, n: int, order: Order, k: int) -> tuple[Array, Array]:
    """The positions, in order, and the keys of some elements of each row, its best k among them."""
    size, rows = len(bits), len(bits) // n
    wide = dtypes.int64 if bits.itemsize == 8 else dtypes.int32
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
            simd.prefetch(bits, at + PREFETCH_BYTES // bits.itemsize)
            least = simd.minimum(least, load_keys(bits, at, end - at, infinity, flip))
        floors[row, column] = simd.least(least)
        row, column = (row + 1, 0) if column + 1 == floors.shape[1] else (row, column + 1)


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
        bound, count = bounds[row, k - 1], 0
        for column in range(floors.shape[1]):
            floor = floors[row, np.uint64(column)]
            if floor > bound or (floor == bound and count >= k):
                continue
            end = min(column * group + group, n)
            for at in range(column * group, end, LANES):
                v = load_keys(bits, row * n + at, end - at, infinity, flip)
                hits = simd.bits_of(v <= bound if count < k else v < bound) & lanes_below(end - at)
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
    width = out.shape[1]
    for row in range(start // width, -(-stop // width)):
        for j in range(max(start - row * width, 0), min(stop - row * width, width)):
            out[row, np.uint64(j)] = source[row, np.uint64(picks[row, np.uint64(j)])]
