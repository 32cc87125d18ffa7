"""The positions of one long row with few distinct keys, by a counting sort."""

import numpy as np

from graphrt.backends.cpu import simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.core.dtypes import Array
from graphrt.ops.sort.keys import Order, Spread, key_at

MAX_BUCKETS = 1 << 16  # more cursors, and the lines that they write to, overflow the caches
MIN_PER_BUCKET = 16  # on average; with fewer, the counters cost more than the elements


def suits(n: int, spread: Spread) -> bool:
    return _buckets(spread) <= min(MAX_BUCKETS, n // MIN_PER_BUCKET)


def argsort_into(bits: Array, order: Order, spread: Spread, out: Array) -> None:
    n, scale = len(bits), (spread.low, spread.fixed_bits)
    cuts = threads.even_cuts(n, threads.count_threads(4 * n))
    counts = np.zeros((len(cuts) - 1, _buckets(spread)), np.int64)

    def count(part: int) -> None:
        _count(bits, *order, *scale, counts[part], cuts[part], cuts[part + 1])

    def distribute(part: int) -> None:
        _distribute(bits, *order, *scale, cursors[part], out, cuts[part], cuts[part + 1])

    threads.run_tasks(count, len(counts))
    cursors = counts.T.cumsum().reshape(counts.T.shape).T.copy()
    cursors -= counts
    threads.run_tasks(distribute, len(counts))


def _buckets(spread: Spread) -> int:
    return (spread.high - spread.low >> spread.fixed_bits) + 1


# Both kernels clamp what they write to, in case memory that the user shares changes under the op.


@kernel
def _count(
    bits: Array,
    infinity: int,
    flip: int,
    low: int,
    shift: int,
    counts: Array,
    start: int,
    stop: int,
) -> None:
    for at in range(start, stop):
        bucket = np.uint64(key_at(bits, at, infinity, flip) - low) >> np.uint64(shift)
        counts[min(bucket, np.uint64(len(counts) - 1))] += 1


@kernel
def _distribute(
    bits: Array,
    infinity: int,
    flip: int,
    low: int,
    shift: int,
    cursors: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for at in range(start, stop):
        bucket = np.uint64(key_at(bits, at, infinity, flip) - low) >> np.uint64(shift)
        bucket = min(bucket, np.uint64(len(cursors) - 1))
        to = min(cursors[bucket], len(out) - 1)
        out[np.uint64(to)], cursors[bucket] = at, to + 1
        simd.prefetch(out, to + simd.per_line(out))
