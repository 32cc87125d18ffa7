"""The CUDA kernels that count, and then fill."""

import numpy as np

from graphrt.backends.cuda import calls, scan, strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Each, Pointer
from graphrt.backends.cuda.ragged import row_of
from graphrt.core import dtypes
from graphrt.ops.ranges import NONZERO, RANGES, RUN_NUMBERS, refuse_lengths
from graphrt.ops.reduction import MIN

NONZERO.kernel("cuda")(scan.nonzero)


@RANGES.kernel("cuda")
def _ranges(
    starts: DeviceArray, lengths: DeviceArray, step: int, op: str
) -> tuple[DeviceArray, ...]:
    ends = scan.cumsum(lengths.view((1, lengths.size, 1)), dtypes.int64, dtypes.int64)
    pointers = strided.joined([strided.full((1,), 0, dtypes.int64), ends.view(lengths.shape)], 0)
    least, lowest = (
        calls.run(MIN, [x], (None, False)).item() if x.size else 0 for x in (lengths, pointers)
    )
    if min(least, lowest) < 0:
        raise refuse_lengths(op, least)
    out = empty((pointers.item(lengths.size),), starts.dtype)
    target, source = (x.view(x.shape, np.dtype(f"i{x.dtype.itemsize}")) for x in (out, starts))
    _count_in_run(out.size, target, source, pointers, lengths.size, step)
    return out, pointers


@Each
def _count_in_run(
    i: int, out: Pointer, starts: Pointer, pointers: Pointer, runs: int, step: int
) -> None:
    run = row_of(pointers, runs, i)
    out[i] = starts[run] + (i - pointers[run]) * step


@RUN_NUMBERS.kernel("cuda")
def _run_numbers(order: DeviceArray, starts: DeviceArray) -> DeviceArray:
    out = empty(order.shape, order.dtype)
    _number(out.size, out, order, starts, starts.size)
    return out


@Each
def _number(i: int, out: Pointer, order: Pointer, starts: Pointer, runs: int) -> None:
    out[order[i]] = row_of(starts, runs, i)
