"""The first half of a counting sort: where each thread puts the items of each bucket."""

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array

ITEMS_AHEAD = 24  # how far prefetching runs ahead


def count_parts(items: int, buckets: int) -> int:
    """Each part has a cursor for every bucket, which must not cost more than its items."""
    return max(1, min(threads.count_threads(4 * items), items // max(buckets, 1)))


def cursors_for(ids: Array, buckets: int, cuts: list[int]) -> tuple[Array, Array]:
    """Where each bucket starts, and where the items between two cuts start in it.

    The ids are in range, but for memory that the user changes meanwhile: `take_slot` clamps those.
    """
    cursors = memory.full((len(cuts) - 1, buckets), 0, dtypes.int64)
    threads.run_tasks(lambda i: _count(ids[cuts[i] : cuts[i + 1]], cursors[i]), len(cursors))
    starts = memory.empty((buckets + 1,), dtypes.int64)
    _add_up(cursors, starts)
    return starts, cursors


@helper
def _bucket(ids: Array, at: int, counts: Array) -> np.uint64:
    return min(np.uint64(ids[np.uint64(at)]), np.uint64(len(counts) - 1))


@kernel
def _count(ids: Array, counts: Array) -> None:
    for at in range(len(ids)):
        counts[_bucket(ids, at, counts)] += 1


@kernel
def _add_up(counts: Array, starts: Array) -> None:
    total = 0
    for bucket in range(counts.shape[1]):
        starts[bucket] = total
        for part in range(len(counts)):
            counts[part, bucket], total = total, total + counts[part, bucket]
    starts[counts.shape[1]] = total


@helper
def take_slot(ids: Array, at: int, cursors: Array) -> tuple[np.uint64, int]:
    """The place of item `at`, and about that of a later one, to prefetch."""
    bucket, last = _bucket(ids, at, cursors), len(ids) - 1
    simd.prefetch(cursors, ids[np.uint64(min(at + 2 * ITEMS_AHEAD, last))])
    slot = cursors[bucket]
    cursors[bucket] = slot + 1
    return np.uint64(min(slot, last)), cursors[_bucket(ids, min(at + ITEMS_AHEAD, last), cursors)]
