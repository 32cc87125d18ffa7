"""The CPU kernel of searchsorted: many branch-free searches in step, so that loads overlap."""

import math

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.ops.searching import SEARCH

IN_STEP = 64  # searches
MAX_UNCOMPILED = 64  # values that NumPy finds before a kernel has started


@SEARCH.kernel("cpu")
def _searchsorted(sequence: Array, values: Array, right: bool, dtype: DType) -> Array:
    out, n, rows = (
        memory.empty(values.shape, dtype),
        sequence.shape[-1],
        math.prod(sequence.shape[:-1]),
    )
    if not n * out.size:
        return memory.full(values.shape, 0, dtype)
    sequence, values, flat = (
        sequence.reshape(rows, n),
        values.reshape(rows, -1),
        out.reshape(rows, -1),
    )
    if values.dtype == dtypes.string:  # as Python's strings: NumPy's own comparison stops at a NUL
        sequence, values = sequence.astype(object), values.astype(object)
    if values.dtype == object or (rows == 1 and out.size <= MAX_UNCOMPILED):
        for row in range(rows):
            flat[row] = sequence[row].searchsorted(values[row], "right" if right else "left")
        return out
    wide = dtypes.accumulator(values.dtype)
    sequence, values = (each.astype(wide, copy=False) for each in (sequence, values))

    def search(start: int, stop: int) -> None:
        _search(sequence, values, right, flat, np.empty(IN_STEP, np.int64), start, stop)

    threads.over_range(search, out.size, out.size * n.bit_length())
    return out


@kernel
def _search(
    sequences: Array, values: Array, right: bool, out: Array, lows: Array, start: int, stop: int
) -> None:
    while start < stop:
        row, first = divmod(start, values.shape[1])
        count = min(IN_STEP, values.shape[1] - first, stop - start)
        sequence, wanted, left = sequences[row], values[row, first:], sequences.shape[1]
        lows[:count] = 0
        while left:
            half = max(left >> 1, 1)
            left -= half
            for i in range(count):
                seen, value = sequence[np.uint64(lows[i] + half - 1)], wanted[i]
                if right:
                    passes = (seen <= value) | (value != value)
                else:
                    passes = (seen < value) | (value != value) & (seen == seen)
                lows[i] += half * passes
                simd.prefetch(sequence, lows[i] + (left >> 1) - 1)
        for i in range(count):
            out[row, first + i] = lows[i]
        start += count
