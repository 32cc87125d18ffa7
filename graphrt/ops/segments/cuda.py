"""The CUDA kernels that group rows into segments."""

import numpy as np

from graphrt.backends.cuda import calls, strided
from graphrt.backends.cuda.array import DeviceArray, constant, empty
from graphrt.backends.cuda.faults import Check, guarded
from graphrt.backends.cuda.ragged import checked_pointers, row_pointers
from graphrt.backends.cuda.ranges import copy_within
from graphrt.core import dtypes
from graphrt.ops.on_gpu import cast, on_cpu
from graphrt.ops.reduction import MAX
from graphrt.ops.segments import BAGS, SEGMENTS
from graphrt.ops.sort.cuda.keys import key_dtype
from graphrt.ops.sort.cuda.rows import in_order


@SEGMENTS.kernel("cuda")
def _segments(ids: DeviceArray, count: int | None, op: str) -> tuple[DeviceArray, DeviceArray]:
    check = Check(on_cpu(SEGMENTS, count, op), ids)
    if count is None:
        count = max(calls.run(MAX, [ids], (None, False)).item() + 1, 0) if ids.size else 0
    safe = empty(ids.shape, key_dtype(count))
    copy_within(safe, ids, count, check)
    ascending, order = in_order(safe, count)
    return guarded(row_pointers(ascending, count, dtypes.int64), [check]), order


@BAGS.kernel("cuda")
def _bags(starts: DeviceArray, items: DeviceArray, op: str) -> DeviceArray:
    count, end = len(items), constant(np.array([len(items)], np.int64))
    if not starts.size:
        return strided.copy(end)
    check = Check(lambda starts: BAGS.run([starts, np.broadcast_to(0, count)], (op,)), starts)
    given = strided.joined([cast(starts, dtypes.int64), end], 0).view((1, len(starts) + 1))
    return guarded(checked_pointers(given, count, dtypes.int64, check), [check])
