"""Moving between sorted row numbers and the pointers to where each row starts."""

from typing import Any

import numpy as np

from graphrt.backends.cuda import scan, strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.faults import Check
from graphrt.backends.cuda.jit import Each, Pointer, helper, split
from graphrt.core import dtypes
from graphrt.core.dtypes import DType


@helper
def count_below(ascending: Pointer, length: int, value: Any) -> int:
    low, high = 0, length
    while low < high:
        middle = low + high >> 1
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def row_of(pointers: Pointer, rows: int, entry: int) -> int:
    return count_below(pointers, rows, entry + 1) - 1


def row_pointers(ascending: DeviceArray, rows: int, dtype: DType) -> DeviceArray:
    pointers = empty((rows + 1,), dtype)
    _point(rows + 1, pointers, ascending, ascending.size)
    return pointers


@Each
def _point(row: int, pointers: Pointer, ascending: Pointer, length: int) -> None:
    pointers[row] = count_below(ascending, length, row)


def checked_pointers(given: DeviceArray, entries: int, dtype: DType, check: Check) -> DeviceArray:
    """The pointers of each of a batch of matrices, joined into those of one tall matrix.

    If they do not rise from 0 to `entries` in all, the check fails, and the result is still sound.
    """
    matrices, rows = len(given), given.shape[1] - 1
    lengths = strided.full((1, matrices * rows + 1, 1), 0, dtypes.int64)
    _measure_rows(given.size, lengths, given, rows, entries, check.flag)
    sums, pointers = scan.cumsum(lengths, dtypes.int64, dtypes.int64), empty((lengths.size,), dtype)
    _keep_if_sound(pointers.size, pointers, sums, pointers.size - 1, entries, check.flag)
    if entries and pointers.size == 1:  # no row could hold them
        check.settle()
    return pointers


@Each
def _measure_rows(
    i: int, lengths: Pointer, given: Pointer, rows: int, entries: int, flag: Pointer
) -> None:
    matrix, row = split(i, rows + 1)
    end = np.int64(given[i])
    start = np.int64(given[i - 1]) if row else 0
    if not start <= end <= (entries if row else 0):
        flag[0] = 1
    elif row:
        lengths[i - matrix] = end - start


@Each
def _keep_if_sound(
    row: int, pointers: Pointer, sums: Pointer, rows: int, entries: int, flag: Pointer
) -> None:
    if flag[0] or sums[rows] != entries:
        flag[0], pointers[row] = 1, entries if row == rows else 0
    else:
        pointers[row] = sums[row]
