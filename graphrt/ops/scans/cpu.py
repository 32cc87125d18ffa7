"""The CPU kernel of cumsum, whose running totals are carried in the widest dtype of their kind."""

import math

import numpy as np

from graphrt.backends.cpu import memory, threads, ufuncs
from graphrt.backends.cpu.jit import kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.quiet import quiet
from graphrt.ops.reduction import summed
from graphrt.ops.scans import CUMSUM

COLUMNS = 512  # that are summed side by side, with their totals in the L1 cache
MIN_COMPILED = 1 << 12  # NumPy sums fewer elements


@CUMSUM.kernel("cpu")
def _cumsum(x: Array, axis: int) -> Array:
    dtype = summed(x.dtype)
    carrier = np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype
    if x.size < MIN_COMPILED:
        return ufuncs.cast(quiet().run(x.cumsum, axis, carrier).reshape(x.shape), dtype)
    if dtype == dtypes.float16:
        return ufuncs.cast(_cumsum(ufuncs.cast(x, dtypes.float32), axis), dtype)
    totals, shape = (
        memory.empty(x.shape, dtype),
        (-1, x.shape[axis], math.prod(x.shape[axis + 1 :])),
    )
    source, target = x.reshape(shape), totals.reshape(shape)

    def strips(start: int, stop: int) -> None:
        _run_along(source, target, np.empty(COLUMNS, carrier), start, stop)

    threads.over_range(strips, len(source) * -(-shape[2] // COLUMNS), x.size)
    return totals


@kernel
def _run_along(x: Array, out: Array, totals: Array, start: int, stop: int) -> None:
    _, n, inner = x.shape
    if inner == 1:
        totals[0] = 0
        for outer in range(start, stop):
            total = totals[0]
            for i in range(n):
                total += x[outer, i, 0]
                out[outer, i, 0] = total
        return
    for strip in range(start, stop):
        outer, left = divmod(strip, -(-inner // COLUMNS))
        totals[:inner] = 0
        for i in range(n):
            source, target = x[outer, i, left * COLUMNS :], out[outer, i, left * COLUMNS :]
            for j in range(min(COLUMNS, len(source))):
                totals[j] += source[j]
                target[j] = totals[j]
