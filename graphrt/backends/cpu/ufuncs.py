"""NumPy's ufuncs as kernels: they need no compiling, and release the GIL on large inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory, threads
from graphrt.core import arrays
from graphrt.core.dtypes import Array, DType
from graphrt.core.quiet import quiet
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType


def prepare(ufunc: Any, out: TensorType, operands: Sequence[TensorType], dtype: DType) -> Launch:
    """A launch that computes `ufunc` of the operands, each read as `dtype`."""
    if dtype.kind == "T":  # as Python's strings: NumPy's own comparison stops at a NUL
        return lambda x, y: ufunc(x.astype(object), y.astype(object), out=...)
    uniform = all(x.dtype == dtype for x in operands)
    if uniform and out.shape and out.nbytes < memory.MIN_RECYCLED_BYTES:
        if ufunc.nin == 1:
            return lambda x: quiet().run(ufunc, x)
        return lambda x, y: quiet().run(ufunc, x, y)
    signature = (type(dtype),) * ufunc.nin + (None,)

    def compute(result: Array, *inputs: Array) -> None:
        ufunc(*inputs, out=result, signature=signature, casting="unsafe")

    return lambda *inputs: _in_slabs(compute, memory.empty(out.sizes, out.dtype), inputs)


def cast(x: Array, dtype: DType) -> Array:
    if x.nbytes < memory.MIN_RECYCLED_BYTES:
        return arrays.convert(x, dtype)
    x = x.real if dtype.kind not in "cb" else x
    return _in_slabs(_assign, memory.empty(x.shape, dtype), [x])


def _assign(result: Array, x: Array) -> None:
    result[...] = x


def _in_slabs(compute: Callable[..., None], result: Array, inputs: Sequence[Array]) -> Array:
    """Fill `result` by `compute(result, *inputs)`, cut along one axis among the threads."""
    parts = threads.count_parts(result.size)
    if parts == 1:
        quiet().run(compute, result, *inputs)
        return result
    axis = max(range(result.ndim), key=lambda axis: min(result.shape[axis], 4 * parts))
    whole = [result, *(np.broadcast_to(x, result.shape) for x in inputs)]

    def slab(start: int, stop: int) -> None:
        at = (slice(None),) * axis + (slice(start, stop),)
        quiet().run(compute, *(x[at] for x in whole))

    threads.over_cuts(slab, threads.even_cuts(result.shape[axis], parts))
    return result
