"""The CPU kernels of the sparse reshapes."""

import functools
from typing import cast

import numpy as np

from graphrt.core import arrays
from graphrt.core.dtypes import Array, DType
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.ops.layout import resolve_shape
from graphrt.ops.operands import check_sizes
from graphrt.sparse.coordinates import Sizes, relocate
from graphrt.sparse.shaping import RELOCATE, RESHAPE


@RESHAPE.kernel("cpu", staged=True)
def _reshape(outs: tuple[TensorType, ...], indices: TensorType, old: Sizes, new: Sizes) -> Launch:
    op, dtype = "sparse.reshape", outs[0].dtype
    shape = np.array(resolve_shape(op, old, new), np.int64)
    before, after = old[: indices.sizes[0]], tuple(shape[: outs[0].sizes[0]].tolist())
    return lambda indices: (relocate(op, indices, before, after, dtype, axis=0), shape.copy())


@RELOCATE.kernel("cpu")
def _relocate(indices: Array, old: Array, new: Array) -> tuple[Array, Array]:
    before = tuple(old.tolist())
    after = _resolved(before, tuple(new.tolist()), new.dtype)
    moved = relocate("sparse_reshape", indices, before, after, indices.dtype, axis=1, strict=False)
    return moved, np.array(after, new.dtype)


@functools.lru_cache(maxsize=256)
def _resolved(old: Sizes, new: Sizes, dtype: DType) -> Sizes:
    check_sizes("sparse_reshape", "prev_shape", old)
    shape = resolve_shape("sparse_reshape", old, new, zero_keeps=False)
    arrays.as_array("sparse_reshape: the new shape", shape, dtype)  # refuses what does not fit
    return cast(Sizes, shape)
