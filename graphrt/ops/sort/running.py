"""The best k of rows that arrive a tile of columns at a time."""

import numpy as np

from graphrt.backends.cpu import memory, simd
from graphrt.backends.cpu.jit import kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.ops.sort.keys import ASCENDING_INTEGERS, key_at, keys_of, order_of
from graphrt.ops.sort.select import select_into
from graphrt.ops.sort.short import STRIP


class RunningBest:
    """Keeps what beats each row's k-th so far, and now and then drops all but the best k."""

    def __init__(self, rows: int, k: int, width: int, dtype: DType, largest: bool) -> None:
        self._k, self._dtype, self._limit = k, dtype, 2 * k + STRIP
        self._bits, self._order = order_of(dtype, largest)
        shape = rows, self._limit + width
        self._keys, self._values = memory.empty(shape, self._bits), memory.empty(shape, self._bits)
        self._positions, self._counts = memory.empty(shape, dtypes.int64), np.zeros(rows, np.int64)
        self._is_bounded = False  # column k - 1 of the keys holds each row's k-th

    def add(self, tile: Array, left: int) -> None:
        kept = self._keys, self._values, self._positions, self._counts
        if (
            _keep(tile.view(self._bits), *self._order, left, self._k, self._is_bounded, *kept)
            > self._limit
        ):
            self._drop()

    def result(self) -> tuple[Array, Array]:
        self._drop()
        return self._values[:, : self._k].view(self._dtype), self._positions[:, : self._k]

    def _drop(self) -> None:
        rows, k, width = len(self._counts), self._k, int(self._counts.max())
        is_kept = np.arange(width) < self._counts[:, None]  # the padding is largest and stands last
        keys = np.where(is_kept, self._keys[:, :width], np.iinfo(self._bits).max)
        best, ranks = np.empty((rows, k), self._bits), np.empty((rows, k), np.int64)
        select_into(keys.ravel(), width, ASCENDING_INTEGERS, best, ranks)
        for kept in self._keys, self._values, self._positions:
            kept[:, :k] = np.take_along_axis(kept, ranks, 1)
        self._counts[:], self._is_bounded = k, True


@kernel
def _keep(
    tile: Array,
    infinity: int,
    flip: int,
    left: int,
    k: int,
    is_bounded: bool,
    keys: Array,
    values: Array,
    positions: Array,
    counts: Array,
) -> int:
    """Append what beats each row's bound, and return the longest count."""
    width, longest, zero = tile.shape[1], 0, simd.splat(tile, 0, STRIP)
    for row in range(len(tile)):
        bits, count = tile[row], counts[row]
        for at in range(0, width, STRIP):
            some = keys_of(bits, simd.load_first(bits, at, width - at, zero), infinity, flip)
            hits = simd.bits_of(some < keys[row, k - 1]) if is_bounded else -1
            if width - at < STRIP:
                hits &= (1 << width - at) - 1
            while hits:
                place = at + simd.lowest_bit(hits)
                keys[row, count] = key_at(bits, place, infinity, flip)
                values[row, count], positions[row, count] = bits[place], left + place
                count, hits = count + 1, hits & hits - 1
        counts[row], longest = count, max(longest, count)
    return longest
