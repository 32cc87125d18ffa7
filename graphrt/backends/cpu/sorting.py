"""Sorting int32 and int64 words, to which every other ordering is reduced."""

import numpy as np

from graphrt.backends.cpu import memory, networks, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.core.dtypes import Array

SORT_COST = 8  # the work of sorting an element, in elements streamed
# A network does more comparisons than NumPy's quicksort, and wins while its tile is near the core.
MAX_NETWORK_LENGTH = 2048
MIN_NETWORK_ROWS = 6  # fewer would leave most lanes empty


def sort_rows(words: Array, n: int) -> Array:
    """Sort each run of `n` in a flat array. The result may or may not be `words` itself."""
    rows = len(words) // n if n > 1 else 0
    if n <= MAX_NETWORK_LENGTH and rows >= MIN_NETWORK_ROWS:
        threads.over_range(_by_network, rows, len(words) * SORT_COST, words, n)
    elif rows == 1:
        return _sort_long_row(words)
    elif rows:
        threads.over_range(_by_numpy, rows, len(words) * SORT_COST, words.reshape(rows, n))
    return words


def _by_network(words: Array, n: int, start: int, stop: int) -> None:
    vectors = max(8, 1 << (n - 1).bit_length()) + 2
    room = np.empty(vectors * simd.REGISTER_BYTES // words.itemsize, words.dtype)
    networks.sort_short_rows(words, n, room, start, stop)


def _by_numpy(words: Array, start: int, stop: int) -> None:
    words[start:stop].sort()  # vectorised, and without the GIL


@kernel
def is_sorted(words: Array) -> bool:
    for at in range(0, len(words) - 1, 16):
        count, same = len(words) - 1 - at, simd.splat(words, 0, 16)
        falls = simd.load_first(words, at, count, same) > simd.load_first(
            words, at + 1, count, same
        )
        if simd.bits_of(falls):
            return False
    return True


def _sort_long_row(words: Array) -> Array:
    """Sort a run in each thread, then merge neighbouring runs with all threads."""
    if is_sorted(words):
        return words
    runs = threads.count_threads(len(words) * SORT_COST)
    cuts = threads.even_cuts(len(words), runs)
    threads.over_cuts(_by_numpy, cuts, words)
    while len(cuts) > 2:
        cuts += cuts[-1:] * (len(cuts) % 2 == 0)  # an odd run out merges with an empty one
        words, cuts = _merge_pairs(words, cuts), cuts[::2]
    return words


def _merge_pairs(words: Array, cuts: list[int]) -> Array:
    merged, pairs = memory.empty(words.shape, words.dtype), len(cuts) // 2
    shares = -(-threads.available() // pairs)

    def merge_share(task: int) -> None:
        pair, share = divmod(task, shares)
        start, middle, stop = cuts[2 * pair : 2 * pair + 3]
        bounds = ((stop - start) * edge // shares for edge in (share, share + 1))
        networks.merge(words[start:stop], middle - start, merged[start:stop], *bounds)

    threads.run_tasks(merge_share, pairs * shares)
    return merged
