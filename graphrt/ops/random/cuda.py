"""The CUDA kernels of the random ops.

Each call takes a seed from the host's generator. Element i comes from SplitMix64's i-th output.
"""

import math
from typing import Any

import numpy as np

from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Each, Pointer, helper
from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.core.types import Sizes
from graphrt.ops.on_gpu import cast
from graphrt.ops.random import FLOATS, INTEGERS, PERMUTATION, generator
from graphrt.ops.sort.cuda.keys import order_of
from graphrt.ops.sort.cuda.rows import sort_rows

_GOLDEN, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def _key() -> int:
    return int(generator().integers(dtypes.INT64_MAX))


@helper
def _bits(key: int, i: int) -> Any:
    z = np.uint64(key) + np.uint64(i) * _GOLDEN
    z = (z ^ z >> np.uint64(30)) * _FIRST
    z = (z ^ z >> np.uint64(27)) * _SECOND
    return z ^ z >> np.uint64(31)


@helper
def _fraction(key: int, i: int, digits: int) -> Any:
    """A number in [0, 1) that a float of so many binary digits holds exactly."""
    return np.float64(_bits(key, i) >> np.uint64(64 - digits)) / (1 << digits)


@FLOATS.kernel("cuda")
def _floats(distribution: str, shape: Sizes, dtype: DType) -> DeviceArray:
    drawn = empty(shape, dtypes.accumulator(dtype))
    if distribution == "uniform":
        _uniform(drawn.size, drawn, _key(), np.finfo(dtype).nmant + 1)
    else:
        _normal(drawn.size, drawn, _key())
    return cast(drawn, dtype)


@Each
def _uniform(i: int, out: Pointer, key: int, digits: int) -> None:
    out[i] = _fraction(key, i, digits)


@Each
def _normal(i: int, out: Pointer, key: int) -> None:
    """By Box and Muller's transform."""
    radius = math.sqrt(-2 * math.log(1 - _fraction(key, 2 * i, 53)))
    out[i] = radius * math.cos(2 * math.pi * _fraction(key, 2 * i + 1, 53))


@INTEGERS.kernel("cuda")
def _integers(low: int, high: int, shape: Sizes, dtype: DType) -> DeviceArray:
    drawn = empty(shape, dtypes.int64)
    mask = (1 << (high - 1 - low).bit_length()) - 1
    _within(drawn.size, drawn, _key(), drawn.size, low, high - 1, mask - (mask >> 63 << 64))
    return cast(drawn, dtype)


@Each
def _within(i: int, out: Pointer, key: int, count: int, low: int, last: int, mask: int) -> None:
    """A draw past the range is made again, which leaves no bias."""
    number, most = i, np.uint64(last) - np.uint64(low)
    while _bits(key, number) & np.uint64(mask) > most:
        number += count
    out[i] = np.int64((_bits(key, number) & np.uint64(mask)) + np.uint64(low))


@PERMUTATION.kernel("cuda")
def _permutation(n: int, dtype: DType) -> DeviceArray:
    keys = _integers(-(2**63), 2**63, (1, n), dtypes.int64)  # no two are equal
    return cast(sort_rows(keys, order_of(keys.dtype, False), n)[1], dtype).view((n,))
