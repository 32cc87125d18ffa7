"""Elements as integer keys, whose ascending order is the one that is wanted."""

from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.jit import helper
from graphrt.core import dtypes
from graphrt.core.dtypes import DType


class Order(NamedTuple):
    """How the bits of an element give a key, which is below `lowest + 2**bits`."""

    magnitude: int  # the bits of a float but for its sign; 0 for an integer
    infinity: int
    nan: int  # the key of every NaN
    flip: int  # -1 for descending order
    lowest: int
    bits: int


def order_of(dtype: DType, descending: bool, *, nan_is_least: bool = False) -> Order:
    bits = 8 * dtype.itemsize
    magnitude = (1 << bits - 1) - 1 if dtype.kind == "f" else 0
    infinity = magnitude and int(np.array(np.inf, dtype).view(f"i{dtype.itemsize}"))
    lowest = -256 * descending if dtype.kind in "bu" else -1 << bits - 1
    nan = -magnitude if nan_is_least else magnitude
    return Order(magnitude, infinity, nan, -descending, lowest, bits)


def order_below(limit: int) -> Order:
    """For integers from 0 to below `limit`, which take fewer passes."""
    return Order(0, 0, 0, 0, 0, max(limit - 1, 1).bit_length())


def key_dtype(limit: int) -> DType:
    return dtypes.int32 if limit - 1 <= dtypes.INT32_MAX else dtypes.int64


def keys_dtype(x: DeviceArray) -> DType:
    return dtypes.int64 if x.dtype.itemsize == 8 else dtypes.int32


def bits_of(x: DeviceArray) -> DeviceArray:
    """`x` as the integers that `key_of` takes."""
    return x.view(x.shape, np.dtype(f"{'u' if x.dtype.kind in 'bu' else 'i'}{x.dtype.itemsize}"))


@helper
def key_of(bits: Any, order: Any) -> int:
    key = np.int64(bits)
    if order[0]:
        size = key & order[0]
        key = order[2] if size > order[1] else -size if key < 0 else size
    return key ^ order[3]
