"""The CUDA kernel of gather: its loop form, on slices as words that are as wide as they can be."""

import math
from typing import Any

import numpy as np

from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.faults import guarded
from graphrt.backends.cuda.ranges import check_range
from graphrt.core import dtypes
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.loops.group import kernel_from_loop
from graphrt.ops.gather import GATHER, IDS, resolve_axes, verify
from graphrt.ops.on_gpu import on_cpu

_looped = kernel_from_loop(GATHER, "cuda")


@GATHER.kernel("cuda", staged=True)
def _gather(
    out: TensorType, x: TensorType, index: TensorType, axis: int | None, batch_dims: int, op: str
) -> Launch:
    along, batch = resolve_axes(x, index, axis, batch_dims)
    n, width = x.sizes[along], math.prod(x.sizes[along + 1 :]) * x.dtype.itemsize

    def nothing(_: DeviceArray, index: DeviceArray) -> DeviceArray:
        check = check_range(index, -n, n - 1, lambda index: verify(x, index, along, batch, op))
        return guarded(empty(out.sizes, out.dtype), [check])

    if not out.nbytes * n:
        return nothing
    launches: dict[int, Any] = {}

    def in_words(size: int) -> Launch:
        word, tail = np.dtype(f"i{size}"), (width // size,) * (width > size)
        source = TensorType((*x.sizes[: along + 1], *tail), word)
        result = TensorType((*out.sizes[: along + index.ndim - batch], *tail), word)
        launch = _looped(result, source, index, along, batch, op)
        return lambda x, index: launch(x.view(source.sizes, word), index).view(out.sizes, out.dtype)

    def launch(x: DeviceArray, index: DeviceArray) -> DeviceArray:
        size = math.gcd(width, x.address, 8)
        return (launches.get(size) or launches.setdefault(size, in_words(size)))(x, index)

    return launch


@IDS.kernel("cuda")
def _ids(x: DeviceArray, count: int, op: str) -> DeviceArray:
    last = min(count - 1, dtypes.INT64_MAX)
    return guarded(x, [check_range(x, 0, max(last, -1), on_cpu(IDS, count, op))])
