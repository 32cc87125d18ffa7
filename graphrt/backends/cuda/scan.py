"""Running sums, and the stream compaction that is built on them.

Each tile is summed, those sums are scanned in turn, and each tile is then scanned from its start.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda import strided
from graphrt.backends.cuda.array import DeviceArray, constant, empty
from graphrt.backends.cuda.jit import Each, Family, Pointer, cuda, helper, split
from graphrt.backends.cuda.teams import add, sum_before, team_total
from graphrt.backends.cuda.tiles import BLOCK, FULL, ITEMS, TILE, WARP
from graphrt.core import dtypes
from graphrt.core.dtypes import DType


class Scan(NamedTuple):
    """The running sums of `read(at, row, *source)` along each of `rows` rows of `n` elements."""

    read: Callable[..., Any]
    source: tuple[Any, ...]
    rows: int
    n: int
    carrier: DType = dtypes.int64

    @property
    def tiles(self) -> int:
        return -(-self.n // TILE)

    def ends(self) -> DeviceArray:
        """The running sum at the end of each tile."""
        totals = empty((self.rows, self.tiles, 1), self.carrier)
        _summer(self.read, self.carrier)(totals.size, self.source, totals, *self._sizes())
        return cumsum(totals, self.carrier, self.carrier) if self.tiles > 1 else totals

    def into(
        self, write: Callable[..., None], target: tuple[Any, ...], ends: DeviceArray | None = None
    ) -> None:
        """Call `write(at, row, running sum, *target)` for each element."""
        if ends is None:
            ends = self.ends() if self.tiles > 1 else _zero(self.carrier)
        scanner = _scanner(self.read, write, self.carrier)
        scanner(self.rows * self.tiles, self.source, target, ends, *self._sizes())

    def _sizes(self) -> tuple[Any, ...]:
        return self.rows, self.n, self.tiles, _zero(self.carrier)


@functools.cache
def _zero(carrier: DType) -> DeviceArray:
    return constant(-np.zeros(1, carrier))  # adding -0.0 changes nothing, even -0.0


@Family
def _summer(read: Callable[..., Any], carrier: DType) -> Callable[..., None]:
    def sum_tiles(
        source: Any, totals: Pointer, rows: int, n: int, tiles: int, zero: Pointer
    ) -> None:
        room, t = cuda.shared.array(BLOCK, carrier), cuda.threadIdx.x
        for tile in range(cuda.blockIdx.x, rows * tiles, cuda.gridDim.x):
            row, part = split(tile, tiles)
            total = zero[0]
            for i in range(part * TILE + t, min(part * TILE + TILE, n), BLOCK):
                total += read(row * n + i, row, *source)
            total = team_total(add, total, room, t, BLOCK, 1)
            if t == 0:
                totals[tile] = total

    return sum_tiles


@Family
def _scanner(
    read: Callable[..., Any], write: Callable[..., None], carrier: DType
) -> Callable[..., None]:
    padded = TILE + BLOCK  # a gap after each thread's run puts the runs in different banks

    def scan_tiles(
        source: Any, target: Any, ends: Pointer, rows: int, n: int, tiles: int, zero: Pointer
    ) -> None:
        items = cuda.shared.array(padded, carrier)
        room, t = cuda.shared.array(BLOCK, carrier), cuda.threadIdx.x
        for tile in range(cuda.blockIdx.x, rows * tiles, cuda.gridDim.x):
            row, part = split(tile, tiles)
            first, length = row * n + part * TILE, min(TILE, n - part * TILE)
            for i in range(t, length, BLOCK):
                items[i + i // ITEMS] = read(first + i, row, *source)
            cuda.syncthreads()
            total, own = zero[0], range(t * ITEMS + t, min(t * ITEMS + ITEMS, length) + t)
            for i in own:
                total += items[i]
            total = sum_before(total, room, zero[0]) + (ends[tile - 1] if part else zero[0])
            for i in own:
                total += items[i]
                items[i] = total
            cuda.syncthreads()
            for i in range(t, length, BLOCK):
                write(first + i, row, items[i + i // ITEMS], *target)
            cuda.syncthreads()

    return scan_tiles


@helper
def _element(at: int, row: int, x: Pointer) -> Any:
    return x[at]


@helper
def _store(at: int, row: int, total: Any, out: Pointer) -> None:
    out[at] = total


def cumsum(x: DeviceArray, carrier: DType, dtype: DType) -> DeviceArray:
    """The running sums along the middle one of three axes."""
    (outer, n, inner), out = x.shape, empty(x.shape, dtype)
    if inner == 1 and n > WARP:
        Scan(_element, (x,), outer, n, carrier).into(_store, (out,))
    elif x.size:  # a thread takes a run of one column, beside the threads of the next columns
        run = n if outer * inner >= FULL else WARP
        runs, ends = -(-n // run), _zero(carrier)
        sizes = n, inner, run, runs, ends
        if runs > 1:
            totals = empty((outer, runs, inner), carrier)
            _sum_runs(totals.size, x, totals, *sizes)
            ends = cumsum(totals, carrier, carrier)
        _scan_runs(outer * runs * inner, x, out, ends, *sizes)
    return out


@helper
def _run(i: int, n: int, inner: int, run: int, runs: int) -> tuple[int, int, int]:
    """Its number in its column, its first position, and the one past its last."""
    rest, column = split(i, inner)
    outer, number = split(rest, runs)
    first = (outer * n + number * run) * inner + column
    return number, first, first + min(run, n - number * run) * inner


@Each
def _sum_runs(
    i: int, x: Pointer, totals: Pointer, n: int, inner: int, run: int, runs: int, zero: Pointer
) -> None:
    _, first, stop = _run(i, n, inner, run, runs)
    total = zero[0]
    for at in range(first, stop, inner):
        total += x[at]
    totals[i] = total


@Each
def _scan_runs(
    i: int, x: Pointer, out: Pointer, ends: Pointer,
    n: int, inner: int, run: int, runs: int, zero: Pointer,
) -> None:  # fmt: skip
    number, first, stop = _run(i, n, inner, run, runs)
    total = ends[i - inner] if number else zero[0]
    for at in range(first, stop, inner):
        total += x[at]
        out[at] = total


@helper
def _note_position(at: int, row: int, count: int, flags: Pointer, out: Pointer) -> None:
    if flags[at]:
        out[count - 1] = at


def nonzero(flags: DeviceArray, *, padded: bool = False) -> DeviceArray:
    """The flat positions of the true flags, for whose count the host waits.

    Args:
        padded: do not wait, and give one for each flag: the spare ones are the last position.
    """
    scan = Scan(_element, (flags,), 1, flags.size)
    if padded or not flags.size:
        ends, out = None, strided.full((flags.size,), flags.size - 1, dtypes.int64)
    else:
        ends = scan.ends()
        out = empty((ends.item(ends.size - 1),), dtypes.int64)
    scan.into(_note_position, (flags, out), ends)
    return out
