"""Products of a few rows. They read y once, in its own order, and treat its columns alike.

The arguments are as for `gemm.multiply`.
"""

import functools
from collections.abc import Callable

import numpy as np

from graphrt.backends.cpu import simd
from graphrt.backends.cpu.jit import kernel
from graphrt.core.dtypes import Array

# Up to so many terms add in one chain, so that no layout or cut changes a bit. More would drift,
# and add in runs of DEPTH: that of a packed panel, which stays near the L1 cache.
MAX_CHAIN, DEPTH = 2048, 256
STREAMS = 8  # rows of y that are read side by side


@functools.cache
def by_rows(lanes: int) -> Callable[..., None]:
    """Its sums are those of `gemm`, bit for bit."""

    @kernel
    def add_rows(
        xs: Array, ys: Array, inner: int, y_row: int,
        outs: Array, out_row: int, rows: int, columns: int, starts: Array,
    ) -> None:  # fmt: skip
        zero, is_chain = simd.splat(outs, 0, lanes), inner <= MAX_CHAIN
        most = STREAMS if is_chain else DEPTH
        for i in range(len(starts)):
            x, y, out = xs[starts[i, 0] :], ys[starts[i, 1] :], outs[starts[i, 2] :]
            for deep in range(0, inner, most):
                for left in range(0, columns, lanes):
                    width = min(lanes, columns - left)
                    for row in range(rows):
                        to = row * out_row + left
                        before = simd.load_first(out, to, width if deep else 0, zero)
                        total = before if is_chain else zero
                        for k in range(deep, min(deep + most, inner)):
                            terms = simd.load_first(y, k * y_row + left, width, zero)
                            total = simd.multiply_add(terms, x[np.uint64(row * inner + k)], total)
                        if deep and not is_chain:
                            total = simd.multiply_add(before, 1, total)
                        simd.store_first(out, to, width, total)

    return add_rows


@functools.partial(kernel, fastmath={"reassoc", "contract"})
def by_dots(
    xs: Array, ys: Array, inner: int, _: int,
    outs: Array, out_row: int, rows: int, columns: int, starts: Array,
) -> None:  # fmt: skip
    """For a transposed y. The compiler chooses one order of the terms for all the sums."""
    for i in range(len(starts)):
        x, y, out = xs[starts[i, 0] :], ys[starts[i, 1] :], outs[starts[i, 2] :]
        for column in range(columns):
            for row in range(rows):
                total = out.dtype.type(0)
                for k in range(inner):
                    total += x[np.uint64(row * inner + k)] * y[np.uint64(column * inner + k)]
                out[np.uint64(row * out_row + column)] = total
