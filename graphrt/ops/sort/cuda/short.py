"""Sorting rows that fit in shared memory, several to a block.

Runs are merged in pairs. Each element finds its place by a binary search of the other run, and ties
go to the left one, so the sort is stable.
"""

from collections.abc import Callable
from typing import Any

from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.jit import Family, Pointer, cuda
from graphrt.backends.cuda.tiles import BLOCK, TILE
from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.ops.sort.cuda.keys import Order, key_of, keys_dtype

BOTH_SIDES = 2 * TILE  # each merge reads one side and writes the other
PLACE = dtypes.int16


def sort_short(x: DeviceArray, order: Order, values: DeviceArray, positions: DeviceArray) -> None:
    """Fill the outputs with the first elements of each sorted row. Either may have no columns."""
    (rows, n), counts = x.shape, (values.shape[1], positions.shape[1])
    shift = (n - 1).bit_length()  # rows lie a power of two apart
    blocks = -(-rows // (TILE >> shift))
    _sorter(keys_dtype(x))(blocks, x, order, values, positions, rows, n, shift, counts)


@Family
def _sorter(dtype: DType) -> Callable[..., None]:
    def sort_tiles(
        x: Pointer, order: Any, values: Pointer, positions: Pointer,
        rows: int, n: int, shift: int, counts: Any,
    ) -> None:  # fmt: skip
        keys = cuda.shared.array(BOTH_SIDES, dtype)
        places = cuda.shared.array(BOTH_SIDES, PLACE)
        height, mask = TILE >> shift, (1 << shift) - 1
        for top in range(cuda.blockIdx.x * height, rows, cuda.gridDim.x * height):
            own = range(cuda.threadIdx.x, min(height, rows - top) << shift, BLOCK)
            for i in own:
                if i & mask < n:
                    keys[i] = key_of(x[(top + (i >> shift)) * n + (i & mask)], order)
                    places[i] = i & mask
            cuda.syncthreads()
            side, run = 0, 1
            while run < n:
                for i in own:
                    j = i & mask
                    if j < n:
                        key, row, other = keys[side + i], side + i - j, (j ^ run) & -run
                        low, high = other, min(other + run, n)
                        while low < high:
                            middle = low + high >> 1
                            if keys[row + middle] < key or (j & run and keys[row + middle] == key):
                                low = middle + 1
                            else:
                                high = middle
                        to = (row ^ TILE) + (j & ~run) + low - other
                        keys[to], places[to] = key, places[side + i]
                cuda.syncthreads()
                side, run = side ^ TILE, run * 2
            for i in own:
                row, j = top + (i >> shift), i & mask
                if j < counts[0]:
                    values[row * counts[0] + j] = x[row * n + places[side + i]]
                if j < counts[1]:
                    positions[row * counts[1] + j] = places[side + i]
            cuda.syncthreads()

    return sort_tiles
