"""The first k of each row's order, without sorting the row.

Both methods narrow a row down to candidates that stay in their order, so that a stable sort of
those breaks ties rightly.
"""

import math
from typing import Any

import numpy as np

from graphrt.backends.cuda import strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Each, Kernel, Pointer, cuda, helper, split
from graphrt.backends.cuda.scan import Scan
from graphrt.backends.cuda.teams import minimum, team_total
from graphrt.backends.cuda.tiles import (
    BLOCK,
    DIGIT_BITS,
    DIGITS,
    FULL,
    ITEMS,
    TILE,
    WARP,
    power_of_two,
)
from graphrt.core import dtypes
from graphrt.core.dtypes import INT64_MAX
from graphrt.ops.sort.cuda.keys import Order, bits_of, key_of, keys_dtype, order_below, order_of
from graphrt.ops.sort.cuda.radix import count_digits
from graphrt.ops.sort.cuda.rows import always, sort_rows

MIN_GROUPED_RATIO = 32  # of a row to k; below it, the groups would leave too many candidates
MIN_SELECTED_RATIO = 4  # below it, sorting the whole row costs about as much
TIE_BITS = 33  # one running sum counts the keys before the k-th above the ties with it


def select(x: DeviceArray, order: Order, k: int) -> tuple[DeviceArray, DeviceArray]:
    """As `sort_rows`."""
    rows, n = x.shape
    # One launch that sorts a few short rows takes less time than the several that select.
    most_sorted = TILE if x.size < 4 * FULL else BLOCK
    if rows * k and n > max(most_sorted, MIN_GROUPED_RATIO * k):
        positions = _by_groups(bits_of(x), order, k)
        return strided.take(x, positions), positions
    if rows * k and n > max(TILE, MIN_SELECTED_RATIO * k):
        chosen = _by_digits(bits_of(x), order, k)
        values, ranks = sort_rows(strided.take(x, chosen), order, k)
        return values, strided.take(chosen, ranks)
    return sort_rows(x, order, k)


def _by_groups(x: DeviceArray, order: Order, k: int) -> DeviceArray:
    """The best k lie within the k groups of neighbours that have the best minima: one pass."""
    (rows, n), dtype = x.shape, keys_dtype(x)
    group, plain = power_of_two(math.isqrt(n // k)), order_of(dtype, False)
    minima = empty((rows, -(-n // group)), dtype)
    depth = min(max(group // ITEMS, WARP // 4, 1), group, BLOCK)
    _minima(
        -(-minima.size * depth // BLOCK), x, order, minima, rows, n, minima.shape[1], group, depth
    )
    best = select(minima, plain, k)[1]
    best, _ = sort_rows(best, order_below(minima.shape[1]), k, with_positions=False)
    candidates = empty((rows, k * group), dtype)
    _members(candidates.size, candidates, x, order, best, n, k, group, np.iinfo(dtype).max)
    positions = select(candidates, plain, k)[1]
    _in_row(positions.size, positions, best, k, group)
    return positions


@Kernel
def _minima(
    x: Pointer, order: Any, out: Pointer, rows: int, n: int, groups: int, group: int, depth: int
) -> None:
    room, teams = cuda.shared.array(BLOCK, np.int64), BLOCK // depth
    team, slot = split(cuda.threadIdx.x, depth)
    for base in range(cuda.blockIdx.x * teams, rows * groups, cuda.gridDim.x * teams):
        row, number = split(base + team, groups)
        least = INT64_MAX
        for i in range(
            number * group + slot, min(number * group + group, n) if row < rows else 0, depth
        ):
            least = min(least, key_of(x[row * n + i], order))
        least = team_total(minimum, least, room, slot, depth, 1)
        if slot == 0 and row < rows:
            out[base + team] = least


@Each
def _members(
    i: int,
    out: Pointer,
    x: Pointer,
    order: Any,
    best: Pointer,
    n: int,
    k: int,
    group: int,
    worst: int,
) -> None:
    """A last group may be short. What fills it comes last, and so loses every tie."""
    chosen, member = split(i, group)
    at = best[chosen] * group + member
    out[i] = key_of(x[split(chosen, k)[0] * n + at], order) if at < n else worst


@Each
def _in_row(i: int, positions: Pointer, best: Pointer, k: int, group: int) -> None:
    chosen, member = split(positions[i], group)
    positions[i] = best[split(i, k)[0] * k + chosen] * group + member


def _by_digits(x: DeviceArray, order: Order, k: int) -> DeviceArray:
    """Find the k-th key a digit at a time, from the highest; then the positions up to it."""
    rows, n = x.shape
    # For each row, the least key that the k-th may be, and how many are wanted from there on.
    lows, wanted = (strided.full((rows,), value, dtypes.int64) for value in (order.lowest, k))
    for shift in reversed(range(0, order.bits, DIGIT_BITS)):
        ends = count_digits(_digit_above, (order, shift, lows), x, always())
        _narrow(rows, lows, wanted, ends, ends.shape[1] // DIGITS, shift)
    chosen, source = empty((rows, k), dtypes.int64), (x, order, lows)
    Scan(_mark, source, rows, n).into(_choose, (chosen, wanted, n, k, *source))
    return chosen


@helper
def _digit_above(bits: Any, row: int, order: Any, shift: int, lows: Pointer) -> int:
    digit = (key_of(bits, order) >> shift) - (lows[row] >> shift)
    return digit if 0 <= digit < DIGITS else -1


@Each
def _narrow(
    row: int, lows: Pointer, wanted: Pointer, ends: Pointer, tiles: int, shift: int
) -> None:
    low, high, first = 0, DIGITS - 1, row * DIGITS * tiles
    while low < high:
        middle = low + high >> 1
        if ends[first + (middle + 1) * tiles - 1] < wanted[row]:
            low = middle + 1
        else:
            high = middle
    if low:
        wanted[row] -= ends[first + low * tiles - 1]
        lows[row] += np.int64(low) << shift


@helper
def _mark(at: int, row: int, x: Pointer, order: Any, kth: Pointer) -> int:
    key = key_of(x[at], order)
    return 1 << TIE_BITS if key < kth[row] else 1 if key == kth[row] else 0


@helper
def _choose(
    at: int, row: int, marks: int, chosen: Pointer, wanted: Pointer, n: int, k: int,
    x: Pointer, order: Any, kth: Pointer,
) -> None:  # fmt: skip
    mark, ties = _mark(at, row, x, order, kth), marks & (1 << TIE_BITS) - 1
    if mark > 1 or (mark and ties <= wanted[row]):
        chosen[row * k + (marks >> TIE_BITS) + min(ties, wanted[row]) - 1] = at - row * n
