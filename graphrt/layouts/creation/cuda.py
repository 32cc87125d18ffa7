"""The CUDA kernels that check the components of a sparse tensor.

Later kernels trust the indices, so those of a failed check are replaced by sound ones.
"""

import numpy as np

from graphrt.backends.cuda import calls, strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.faults import Check, guarded
from graphrt.backends.cuda.ragged import checked_pointers
from graphrt.backends.cuda.ranges import copy_within
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.types import Sizes
from graphrt.layouts.creation import CHECK_COO, CHECK_CSR, EXTENT, check_coo_sizes, check_csr_sizes
from graphrt.ops.on_gpu import cast, with_number
from graphrt.ops.reduction import MAX


@EXTENT.kernel("cuda")
def _extent(indices: DeviceArray) -> DeviceArray:
    if not indices.size:
        return strided.full(indices.shape[:1], 0, dtypes.int64)
    largest = cast(calls.run(MAX, [indices], ((1,), False)), dtypes.int64)
    return with_number("add", with_number("maximum", largest, -1), 1)


def _blank(shape: Sizes) -> Array:
    """Values for the CPU's check, which looks only at their shape."""
    return np.broadcast_to(0, shape)


@CHECK_COO.kernel("cuda")
def _check_coo(indices: DeviceArray, values: DeviceArray, shape: Sizes) -> tuple[DeviceArray, ...]:
    check_coo_sizes(indices.shape, entries := values.shape, shape)
    check = Check(lambda indices: CHECK_COO.run([indices, _blank(entries)], (shape,)), indices)
    sound = empty(indices.shape, indices.dtype)
    for dim, size in enumerate(shape[: len(indices)]):
        copy_within(sound.row(dim), indices.row(dim), size, check)
    return guarded(sound, [check]), guarded(values, [check])


@CHECK_CSR.kernel("cuda")
def _check_csr(
    crows: DeviceArray, cols: DeviceArray, values: DeviceArray, shape: Sizes
) -> tuple[DeviceArray, ...]:
    by_matrix = check_csr_sizes(crows.shape, cols.shape, entries := values.shape, shape)
    check = Check(lambda *parts: CHECK_CSR.run([*parts, _blank(entries)], (shape,)), crows, cols)
    sound = empty(cols.shape, dtypes.promote(crows.dtype, cols.dtype))
    copy_within(sound, cols, shape[-1], check)
    pointers = checked_pointers(crows.view(by_matrix), cols.size, sound.dtype, check)
    return tuple(guarded(part, [check]) for part in (pointers, sound, values))
