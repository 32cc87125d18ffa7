"""A stable radix sort of long rows, from the lowest digit up.

A pass counts the digits of each tile and scans the counts. It then ranks each tile in shared
memory, so that elements with one digit are written side by side. Elements move as they are, and
their keys are worked out afresh in each pass.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cuda import scan
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Family, Kernel, Pointer, cuda, helper, int64, split, sync_warp
from graphrt.backends.cuda.teams import sum_before
from graphrt.backends.cuda.tiles import BLOCK, DIGIT_BITS, DIGITS, ITEMS, TILE, WARP
from graphrt.core import dtypes
from graphrt.ops.sort.cuda.keys import Order, key_dtype, key_of

WARPS = BLOCK // WARP
COUNTERS = WARPS * DIGITS  # one for each digit in each warp
OWN_DIGITS = -(-DIGITS // BLOCK)  # that each thread adds up
NO_POSITIONS, OWN_POSITIONS, GIVEN_POSITIONS = range(3)


def sort_long(
    x: DeviceArray, order: Order, with_positions: bool, needed: DeviceArray
) -> tuple[DeviceArray, DeviceArray]:
    """The sorted rows, and where their elements were. Both are junk if the flag `needed` is 0."""
    (rows, n), shifts = x.shape, range(0, order.bits, DIGIT_BITS)
    tiles, shape = -(-n // TILE), (rows, n * with_positions)
    positions = empty((0,), key_dtype(n))
    for shift in shifts:
        digit = order, shift
        ends = count_digits(_digit, digit, x, needed)
        moved = (
            empty(x.shape, x.dtype),
            empty(shape, dtypes.int64 if shift == shifts[-1] else key_dtype(n)),
        )
        mode = (GIVEN_POSITIONS if shift else OWN_POSITIONS) if with_positions else NO_POSITIONS
        _scatter(rows * tiles, x, positions, *moved, mode, ends, digit, rows, n, tiles, needed)
        x, positions = moved
    return x, positions


@helper
def _digit(bits: Any, row: int, order: Any, shift: int) -> int:
    return (key_of(bits, order) >> shift) - (order[4] >> shift) & DIGITS - 1


def count_digits(
    digit_of: Callable[..., int], arguments: tuple[Any, ...], x: DeviceArray, needed: DeviceArray
) -> DeviceArray:
    """For each row, digit and tile, how many elements have a lower digit, or that one up to there.

    `digit_of(bits, row, *arguments)` may give -1, to leave an element out.
    """
    rows, n = x.shape
    counts = empty((rows, DIGITS * -(-n // TILE), 1), dtypes.int32)
    _counter(digit_of)(counts.size // DIGITS, x, arguments, counts, rows, n, -(-n // TILE), needed)
    return scan.cumsum(counts, dtypes.int64, dtypes.int64)


@Family
def _counter(digit_of: Callable[..., int]) -> Callable[..., None]:
    def count_tiles(
        x: Pointer, arguments: Any, counts: Pointer, rows: int, n: int, tiles: int, needed: Pointer
    ) -> None:
        found, t = cuda.shared.array(DIGITS, np.int32), cuda.threadIdx.x
        for tile in range(cuda.blockIdx.x, rows * tiles if needed[0] else 0, cuda.gridDim.x):
            row, part = split(tile, tiles)
            for digit in range(t, DIGITS, BLOCK):
                found[digit] = 0
            cuda.syncthreads()
            for i in range(part * TILE + t, min(part * TILE + TILE, n), BLOCK):
                digit = digit_of(x[row * n + i], row, *arguments)
                if digit >= 0:
                    cuda.atomic.add(found, digit, 1)
            cuda.syncthreads()
            for digit in range(t, DIGITS, BLOCK):
                counts[(row * DIGITS + digit) * tiles + part] = found[digit]

    return count_tiles


@helper
def _rank_in_warps(digits: Pointer, length: int, ranks: Pointer, seen: Pointer) -> None:
    """Rank each element among those with its digit in its warp's run of the tile, and count them.

    The lanes that hold one digit find each other by setting their bits in that digit's word.
    """
    peers = cuda.shared.array(COUNTERS, np.uint32)
    warp, lane = split(cuda.threadIdx.x, WARP)
    for at in range(cuda.threadIdx.x, COUNTERS, BLOCK):
        peers[at] = seen[at] = 0
    cuda.syncthreads()
    for step in range(min(ITEMS, (length + WARP - 1) // WARP)):
        i = (warp * ITEMS + step) * WARP + lane
        at = warp * DIGITS + (digits[i] if i < length else 0)
        if i < length:
            cuda.atomic.or_(peers, at, np.uint32(1 << lane))
        sync_warp()
        same, before = np.int64(peers[at]), seen[at]
        sync_warp()
        if i < length:
            ahead = cuda.popc(same & (1 << lane) - 1)
            ranks[i] = before + ahead
            if ahead == 0:
                peers[at], seen[at] = 0, before + cuda.popc(same)
        sync_warp()
    cuda.syncthreads()


@Kernel
def _scatter(
    x: Pointer, positions: Pointer, out: Pointer, out_positions: Pointer, mode: int,
    ends: Pointer, arguments: Any, rows: int, n: int, tiles: int, needed: Pointer,
) -> None:  # fmt: skip
    digits = cuda.shared.array(TILE, np.int16)
    ranks = cuda.shared.array(TILE, np.int16)
    sources = cuda.shared.array(TILE, np.int16)
    seen = cuda.shared.array(COUNTERS, np.int16)
    targets = cuda.shared.array(DIGITS, np.int64)  # where a digit goes, less its start in the tile
    room, t = cuda.shared.array(BLOCK, np.int32), cuda.threadIdx.x
    own_digits = range(t * OWN_DIGITS, min(t * OWN_DIGITS + OWN_DIGITS, DIGITS))
    for tile in range(cuda.blockIdx.x, rows * tiles if needed[0] else 0, cuda.gridDim.x):
        row, part = split(tile, tiles)
        first, length = row * n + part * TILE, min(TILE, n - part * TILE)
        for i in range(t, length, BLOCK):
            digits[i] = _digit(x[first + i], row, *arguments)
        _rank_in_warps(digits, length, ranks, seen)

        start = 0
        for digit in own_digits:
            for at in range(digit, COUNTERS, DIGITS):
                start += seen[at]
        start = sum_before(start, room, 0)
        for digit in own_digits:
            for at in range(digit, COUNTERS, DIGITS):
                seen[at], start = start, start + seen[at]
            targets[digit] = row * n + ends[(row * DIGITS + digit) * tiles + part] - start
        cuda.syncthreads()

        for i in range(t, length, BLOCK):
            sources[seen[i // (ITEMS * WARP) * DIGITS + digits[i]] + ranks[i]] = i
        cuda.syncthreads()
        for rank in range(t, length, BLOCK):
            i = int64(sources[rank])
            to = targets[digits[i]] + rank
            out[to] = x[first + i]
            if mode != NO_POSITIONS:
                out_positions[to] = (
                    part * TILE + i if mode == OWN_POSITIONS else positions[first + i]
                )
        cuda.syncthreads()
