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

    return lambda *inputs: in_slabs(compute, out, inputs)


def cast(x: Array, dtype: DType) -> Array:
    if x.nbytes < memory.MIN_RECYCLED_BYTES:
        return arrays.convert(x, dtype)
    x = x.real if dtype.kind not in "cb" else x
    return in_slabs(_assign, TensorType(x.shape, dtype), [x])


def _assign(result: Array, x: Array) -> None:
    result[...] = x


def in_slabs(compute: Callable[..., None], out: TensorType, inputs: Sequence[Array]) -> Array:
    """Fill an array by `compute(result, *inputs)`, on threads."""
    result = memory.empty(out.sizes, out.dtype)
    if result.size < 2 * threads.GRAIN or out.dtype.kind == "T":
        quiet().run(compute, result, *inputs)
    else:
        across(
            None, compute, result, *(np.broadcast_to(x, out.sizes) if x.ndim else x for x in inputs)
        )
    return result


def across(whole: int | None, compute: Callable[..., Any], *arrays: Array) -> None:
    """`compute(*arrays)`, on slabs that the threads share, with the axis `whole` uncut."""
    shape, parts = arrays[0].shape, threads.count_parts(max(x.size for x in arrays))
    axes = [axis for axis in range(len(shape)) if axis != whole]
    if parts == 1 or not axes:
        quiet().run(compute, *arrays)
        return
    axis = max(axes, key=lambda axis: min(shape[axis], 4 * parts))

    def slab(start: int, stop: int) -> None:
        at = (slice(None),) * axis + (slice(start, stop),)
        quiet().run(compute, *(x[at] if x.ndim else x for x in arrays))

    threads.over_cuts(slab, threads.even_cuts(shape[axis], parts))
