"""The CUDA kernels of the sparse reshapes."""

from typing import Any

import numpy as np

from graphrt.backends.cuda.array import DeviceArray, constant
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.layouts.coordinates.cuda import relocate
from graphrt.layouts.shaping import RELOCATE, RESHAPE, new_shape_of, sparse_dims


@RESHAPE.kernel("cuda", staged=True)
def _reshape(outs: tuple[TensorType, ...], indices: TensorType, *attrs: Any) -> Launch:
    shape, before, after = sparse_dims(indices, outs[0], *attrs)
    op, dtype = "sparse.reshape", outs[0].dtype
    return lambda indices: (relocate(op, indices, before, after, dtype, axis=0), constant(shape))


@RELOCATE.kernel("cuda")
def _relocate(indices: DeviceArray, old: DeviceArray, new: DeviceArray) -> tuple[DeviceArray, ...]:
    before, wanted = (tuple(np.asarray(shape).tolist()) for shape in (old, new))
    after = new_shape_of(before, wanted, new.dtype)
    moved = relocate("sparse_reshape", indices, before, after, indices.dtype, axis=1, strict=False)
    return moved, constant(np.array(after, new.dtype))
