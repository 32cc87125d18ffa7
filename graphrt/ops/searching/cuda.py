"""The CUDA kernel of searchsorted: a thread for each value."""

import math
from typing import Any

from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Each, Pointer, split
from graphrt.core.dtypes import DType
from graphrt.ops.searching import SEARCH
from graphrt.ops.sort.cuda.keys import bits_of, key_of, order_of


@SEARCH.kernel("cuda")
def _searchsorted(
    sequence: DeviceArray, values: DeviceArray, right: bool, dtype: DType
) -> DeviceArray:
    out, order = empty(values.shape, dtype), order_of(values.dtype, False)
    width = values.size // max(math.prod(sequence.shape[:-1]), 1)
    _search(
        out.size, out, bits_of(sequence), bits_of(values), order, sequence.shape[-1], width, right
    )
    return out


@Each
def _search(
    i: int,
    out: Pointer,
    sequence: Pointer,
    values: Pointer,
    order: Any,
    n: int,
    width: int,
    right: int,
) -> None:
    wanted, first, low, high = key_of(values[i], order), split(i, width)[0] * n, 0, n
    while low < high:
        middle = low + high >> 1
        seen = key_of(sequence[first + middle], order)
        if seen < wanted or (right and seen == wanted):
            low = middle + 1
        else:
            high = middle
    out[i] = low
