"""Values as kernels add them up: in few dtypes, so that few kernels are compiled."""

import math

from graphrt.backends.cpu import ufuncs
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType

_SAME_SUMS = {
    dtypes.uint8: dtypes.int8,
    dtypes.complex64: dtypes.float32,
    dtypes.complex128: dtypes.float64,
}


def as_addends(values: Array) -> Array:
    """`[n, ...]` values as a real `[n, width]` matrix; of float32 if they are float16."""
    if values.dtype == dtypes.float16:
        values = ufuncs.cast(values, dtypes.float32)
    values = values.reshape(len(values), math.prod(values.shape[1:]))
    return values.view(_SAME_SUMS[values.dtype]) if values.dtype in _SAME_SUMS else values


def from_addends(sums: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    """Undo `as_addends`."""
    return (ufuncs.cast(sums, dtype) if dtype == dtypes.float16 else sums.view(dtype)).reshape(
        shape
    )
