"""The CPU kernels that group rows into segments."""

import numpy as np

from graphrt.backends.cpu import buckets, memory, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.backends.cpu.ragged import row_pointers
from graphrt.backends.cpu.sorting import is_sorted
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.ops.gather import GATHER
from graphrt.ops.operands import unsigned_limit
from graphrt.ops.segments import BAGS, SEGMENTS
from graphrt.ops.sort import ARGSORT


@SEGMENTS.kernel("cpu")
def _segments(ids: Array, count: int | None, op: str) -> tuple[Array, Array]:
    limit = unsigned_limit(ids)
    if limit > min(1 << 8 * ids.itemsize - 1, dtypes.INT64_MAX if count is None else count):
        at = ids.argmin() if ids.min() < 0 else len(ids) - 1 - ids[::-1].argmax()
        bound = "" if count is None else f" and below {count}"
        name = "dst_index" if op.startswith("send") else "segment_ids"
        raise IndexError(f"{op}: {name}[{at}] is {ids[at]}, but must be at least 0{bound}")
    count = limit if count is None else count
    if is_sorted(ids):
        order, ascending = _in_order(len(ids)), ids
    elif count <= 2 * len(ids):
        return _by_counting(ids, count)
    else:
        order = ARGSORT.run([ids], (0, False, dtypes.int64))
        ascending = GATHER.run([ids, order], (0, 0, "gather"))
    offsets = memory.empty((count + 1,), dtypes.int64)
    threads.over_range(row_pointers, count, count + len(ids), ascending[None], offsets)
    return offsets, order


def _by_counting(ids: Array, count: int) -> tuple[Array, Array]:
    cuts = threads.even_cuts(len(ids), buckets.count_parts(len(ids), count))
    offsets, cursors = buckets.cursors_for(ids, count, cuts)
    order = memory.empty(ids.shape, dtypes.int64)
    threads.run_tasks(lambda i: _distribute(ids, cursors[i], order, *cuts[i : i + 2]), len(cursors))
    return offsets, order


@kernel
def _distribute(ids: Array, cursors: Array, order: Array, start: int, stop: int) -> None:
    for at in range(start, stop):
        slot, coming = buckets.take_slot(ids, at, cursors)
        simd.prefetch(order, coming)
        order[slot] = at


@BAGS.kernel("cpu")
def _bags(starts: Array, items: Array, op: str) -> Array:
    offsets = np.append(starts, len(items)).astype(np.int64, copy=False)
    if len(starts) and (offsets[0] != 0 or not is_sorted(offsets)):
        raise ValueError(f"{op}: offsets must rise from 0 to at most {len(items)}; got {starts}")
    return offsets


def _in_order(count: int) -> Array:
    order = memory.empty((count,), dtypes.int64)
    threads.over_range(_count_up, count, count, order)
    return order


@kernel
def _count_up(order: Array, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        order[i] = i
