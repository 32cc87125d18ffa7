"""Sorting the rows of a matrix, whatever their length."""

import functools

import numpy as np

from graphrt.backends.cuda import faults
from graphrt.backends.cuda.array import DeviceArray, constant, empty
from graphrt.backends.cuda.jit import Each, Pointer
from graphrt.backends.cuda.strided import View
from graphrt.backends.cuda.tiles import TILE
from graphrt.core import dtypes
from graphrt.ops.sort.cuda.keys import Order, bits_of, order_below
from graphrt.ops.sort.cuda.radix import sort_long
from graphrt.ops.sort.cuda.short import sort_short


@functools.cache
def always() -> DeviceArray:
    return constant(np.ones(1, np.int32))


def sort_rows(
    x: DeviceArray, order: Order, k: int, *, with_positions: bool = True
) -> tuple[DeviceArray, DeviceArray]:
    """The first `k` elements of each sorted row, and their positions."""
    rows, n = x.shape
    if n <= TILE or not rows * k:
        values = empty((rows, k), x.dtype)
        positions = empty((rows, k * with_positions), dtypes.int64)
        if values.size:
            sort_short(bits_of(x), order, bits_of(values), positions)
        return values, positions
    values, positions = sort_long(bits_of(x), order, with_positions, always())
    if k < n:
        values, positions = (
            View.of(each).sliced(1, slice(k)).packed() for each in (values, positions)
        )
    return values.view(values.shape, x.dtype), positions


def in_order(keys: DeviceArray, limit: int) -> tuple[DeviceArray, DeviceArray]:
    """Sort a vector of integers in [0, limit). If it is in order, the passes do nothing."""
    row, order = keys.view((1, keys.size)), order_below(limit)
    if keys.size <= TILE:
        ascending, positions = sort_rows(row, order, keys.size)
    else:
        needed = faults.clear_flag()
        _flag_descents(keys.size - 1, keys, needed)
        ascending, positions = sort_long(row, order, True, needed)
        _keep_unless(keys.size, needed, keys, ascending, positions)
    return ascending.view(keys.shape), positions.view(keys.shape)


@Each
def _flag_descents(i: int, keys: Pointer, flag: Pointer) -> None:
    if keys[i] > keys[i + 1] and not flag[0]:
        flag[0] = 1


@Each
def _keep_unless(
    i: int, flag: Pointer, keys: Pointer, ascending: Pointer, positions: Pointer
) -> None:
    if not flag[0]:
        ascending[i], positions[i] = keys[i], i
