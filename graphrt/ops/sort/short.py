"""The first few of each short row, in one kernel that works in the registers and the L1 cache.

The least key that each lane of a vector sees is one of the row's, so the k-th of those bounds the
row's k-th key. A second reading lists the few keys within the bound, and counting ranks them.
"""

import functools
from collections.abc import Callable

import numpy as np

from graphrt.backends.cpu import simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core.dtypes import Array
from graphrt.ops.sort.keys import Order, keys_of, prefetch_ahead, word_dtype

MAX_K = 32  # ranking takes time in k squared
MAX_LENGTH = 6000  # a row's keys should stay in the L1 cache
STRIP = 64  # elements scanned at once: their mask is one integer


def suits(rows: int, n: int, k: int) -> bool:
    """Many rows that are hardly longer than k are sorted sooner by a network."""
    return k <= MAX_K and n <= MAX_LENGTH and (n > 32 + 6 * k or rows * k <= 512)


def select_into(bits: Array, n: int, order: Order, values: Array, positions: Array) -> None:
    rows, k = positions.shape
    threads.over_range(_run, rows, len(bits) + 64 * rows * k, bits, n, order, values, positions)


def _run(
    bits: Array, n: int, order: Order, values: Array, positions: Array, start: int, stop: int
) -> None:
    k = positions.shape[1]
    select = _selector(16 if k <= 8 else 32 if k <= 16 else 64)  # 2k lanes make a tight bound
    select(
        bits, *order, n, values, positions, np.empty(n + 7 * STRIP, word_dtype(bits)), start, stop
    )


@helper
def _encode_row(
    bits: Array, base: int, n: int, infinity: int, flip: int, keys: Array, least: Array
) -> None:
    """Write a row's keys, padded to whole strips with the largest, and the least of each lane."""
    low = top = simd.splat(keys, simd.highest(keys), STRIP)
    for at in range(0, n, STRIP):
        prefetch_ahead(bits, base + at, STRIP)
        v = simd.load_first(bits, base + at, n - at, simd.splat(bits, 0, STRIP))
        some = simd.convert(keys_of(bits, v, infinity, flip), keys)
        if n - at < STRIP:
            some = simd.where(simd.lane_numbers(keys, STRIP) < n - at, some, top)
        simd.store(keys, at, some)
        low = simd.minimum(low, some)
    simd.store(least, 0, low)


@functools.cache
def _selector(lanes: int) -> Callable[..., None]:
    @helper
    def kth_least(least: Array, k: int) -> int:
        """The k-th of a strip's keys, once it is folded into `lanes` of them."""
        folded, reached = simd.load(least, 0, lanes), simd.splat(least, 0, lanes)
        for at in range(lanes, STRIP, lanes):
            folded = simd.minimum(folded, simd.load(least, at, lanes))
        simd.store(least, 0, folded)
        for i in range(lanes):
            reached = simd.where(folded >= least[i], reached + 1, reached)
        return simd.least(simd.where(reached < k, simd.highest(least), folded))

    @helper
    def order_found(found: Array, places: Array, count: int, ranks: Array, best: Array) -> None:
        """List in `best` the first `count` places, in the stable order of their keys `found`."""
        held, lane = simd.load(found, 0, lanes), simd.lane_numbers(found, lanes)
        before = simd.splat(found, 0, lanes)
        for i in range(count):
            precedes = (held > found[i]) | (held == found[i]) & (lane > i)
            before = simd.where(precedes, before + 1, before)
        simd.store(ranks, 0, before)
        for i in range(count):
            best[np.uint64(ranks[i])] = places[i]

    @kernel
    def select_short(
        bits: Array,
        infinity: int,
        flip: int,
        n: int,
        values: Array,
        positions: Array,
        room: Array,
        start: int,
        stop: int,
    ) -> None:
        k, found = positions.shape[1], room[simd.first_aligned(room) :]
        places, ranks, best, keys = (
            found[STRIP:],
            found[2 * STRIP :],
            found[3 * STRIP :],
            found[4 * STRIP :],
        )
        for row in range(start, stop):
            _encode_row(bits, row * n, n, infinity, flip, keys, found)
            bound, count = kth_least(found, k), 0
            for at in range(0, n, STRIP):
                some = simd.load(keys, at, STRIP)  # once k are found, a tie with the bound loses
                hits = simd.bits_of(some <= bound if count < k else some < bound)
                if n - at < STRIP:
                    hits &= (1 << n - at) - 1
                while hits:
                    if count == lanes:
                        order_found(found, places, count, ranks, best)
                        for i in range(k):
                            places[i], found[i] = best[i], keys[np.uint64(best[i])]
                        bound, count = found[k - 1], k
                    place = np.uint64(at + simd.lowest_bit(hits))
                    places[np.uint64(count)], found[np.uint64(count)] = place, keys[place]
                    count += 1
                    hits &= hits - 1
            order_found(found, places, count, ranks, best)
            for j in range(k):
                positions[row, j], values[row, j] = best[j], bits[np.uint64(row * n + best[j])]

    return select_short
