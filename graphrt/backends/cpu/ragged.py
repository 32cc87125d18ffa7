"""From ascending row numbers to the places where the rows start."""

import numpy as np

from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core.dtypes import Array


@helper
def _first_at_least(ascending: Array, bound: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < bound else (low, middle)
    return low


@kernel
def row_pointers(indices: Array, crows: Array, start: int, stop: int) -> None:
    """Fill the pointers of a range of rows, from the row numbers `indices[0]`.

    Each entry says where its row ends, with no branch; empty rows then copy the one before.
    """
    rows, ends = indices[0], crows[1:]
    end = _first_at_least(rows, start)
    crows[0], ends[start:stop] = 0, 0
    for i in range(end, _first_at_least(rows, stop)):
        ends[np.uint64(rows[np.uint64(i)])] = i + 1
    for row in range(start, stop):
        end = max(end, ends[np.uint64(row)])
        ends[np.uint64(row)] = end
