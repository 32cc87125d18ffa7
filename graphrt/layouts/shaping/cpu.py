"""The CPU kernels of the sparse reshapes."""

from typing import Any

import numpy as np

from graphrt.core.dtypes import Array
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.layouts.coordinates.cpu import relocate
from graphrt.layouts.shaping import RELOCATE, RESHAPE, new_shape_of, sparse_dims


@RESHAPE.kernel("cpu", staged=True)
def _reshape(outs: tuple[TensorType, ...], indices: TensorType, *attrs: Any) -> Launch:
    shape, before, after = sparse_dims(indices, outs[0], *attrs)
    op, dtype = "sparse.reshape", outs[0].dtype
    return lambda indices: (relocate(op, indices, before, after, dtype, axis=0), shape.copy())


@RELOCATE.kernel("cpu")
def _relocate(indices: Array, old: Array, new: Array) -> tuple[Array, Array]:
    before = tuple(old.tolist())
    after = new_shape_of(before, tuple(new.tolist()), new.dtype)
    moved = relocate("sparse_reshape", indices, before, after, indices.dtype, axis=1, strict=False)
    return moved, np.array(after, new.dtype)
