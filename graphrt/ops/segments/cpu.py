"""The CPU kernels that group rows into segments."""

import numpy as np

from graphrt.backends.cpu import memory, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.backends.cpu.ragged import row_pointers
from graphrt.backends.cpu.sorting import is_sorted
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.ops.gather import GATHER
from graphrt.ops.segments import BAGS, SEGMENTS
from graphrt.ops.sort import ARGSORT


@SEGMENTS.kernel("cpu")
def _segments(ids: Array, count: int | None, op: str) -> tuple[Array, Array]:
    if is_sorted(ids):
        order, ascending = _in_order(len(ids)), ids
    else:
        order = ARGSORT.run([ids], (0, False, dtypes.int64))
        ascending = GATHER.run([ids, order], (0, 0, "gather"))
    low, high = (int(ascending[0]), int(ascending[-1])) if len(ids) else (0, -1)
    if low < 0 or (count is not None and high >= count):
        at, limit = order[0 if low < 0 else -1], "" if count is None else f" and below {count}"
        raise IndexError(f"{op}: segment_ids[{at}] is {ids[at]}, but must be at least 0{limit}")
    count = high + 1 if count is None else count
    offsets = memory.empty((count + 1,), dtypes.int64)
    threads.over_range(row_pointers, count, count + len(ids), ascending[None], offsets)
    return offsets, order


@BAGS.kernel("cpu")
def _bags(starts: Array, items: Array, op: str) -> tuple[Array, Array]:
    offsets = np.append(starts, len(items)).astype(np.int64, copy=False)
    if len(starts) and (offsets[0] != 0 or not is_sorted(offsets)):
        raise ValueError(f"{op}: offsets must rise from 0 to at most {len(items)}; got {starts}")
    return offsets, _in_order(len(items))


def _in_order(count: int) -> Array:
    order = memory.empty((count,), dtypes.int64)
    threads.over_range(_count_up, count, count, order)
    return order


@kernel
def _count_up(order: Array, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        order[i] = i
