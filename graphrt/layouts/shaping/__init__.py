"""Reshaping sparse tensors, and bare coordinates."""

import functools
from typing import cast

import numpy as np

from graphrt.core import arrays, dims, dtypes
from graphrt.core.dims import Dims
from graphrt.core.dtypes import Array, DType
from graphrt.core.registry import register_op
from graphrt.core.types import Sizes, TensorType
from graphrt.dispatch import apply
from graphrt.layouts.formats import as_coo, to_sparse_csr
from graphrt.layouts.handles import Coo, SparseTensor, expect
from graphrt.ops import claims
from graphrt.ops.creation import zeros
from graphrt.ops.layout import resolve_shape
from graphrt.ops.operands import (
    SizesLike,
    TensorLike,
    as_indices,
    as_sizes,
    check_indices,
    check_sizes,
)
from graphrt.tensor import Tensor, following, method_of


def reshape(x: Tensor, shape: SizesLike) -> Tensor:
    """A sparse tensor in another shape, in which one -1 takes what is left and a 0 keeps a dim.

    The layout stays, and so must the dense dims of a hybrid tensor. The new indices are int64.

    >>> x = gr.sparse.sparse_coo_tensor([[1], [2]], [7.0], [2, 3])
    >>> gr.sparse.reshape(x, [3, -1]).indices().tolist()
    [[2], [1]]
    """
    op = "sparse.reshape"
    return in_shape(expect(op, x, SparseTensor), as_sizes(op, "shape", shape), zero_keeps=True)


def in_shape(x: SparseTensor, wanted: Dims, *, zero_keeps: bool) -> Tensor:
    coo = as_coo(x)
    if x is not coo and len(wanted) not in (2, 3):
        raise ValueError(f"sparse.reshape: a CSR shape must have 2 or 3 dims; got {list(wanted)}")
    indices, found = apply(RESHAPE, (coo._indices,), coo._shape, wanted, zero_keeps)
    sizes = found._elements() if zero_keeps else wanted
    if zero_keeps and not dims.known(sizes):
        sizes = tuple(map(dims.merge, sizes, resolve_shape("sparse.reshape", coo._shape, wanted)))
    result = Coo(indices, coo._values, sizes, coo._coalesced)
    return result if x is coo else to_sparse_csr(result)


method_of(SparseTensor, reshape=reshape)


def sparse_reshape(
    indices: TensorLike, prev_shape: SizesLike, new_shape: SizesLike
) -> tuple[Tensor, Tensor]:
    """The coordinates `[nnz, rank]` of the same entries in `new_shape`, and that shape.

    One entry of `new_shape` may be -1. Entries move by their row-major offset, so a coordinate may
    pass its own dim; it is an IndexError if it is negative or the offset is outside the tensor.

    >>> indices, shape = gr.sparse_reshape([[1, 2]], [2, 3], [3, -1])
    >>> indices.tolist(), shape.tolist()
    ([[2, 1]], [3, 2])
    """
    op = "sparse_reshape"
    old, new = as_indices(op, "prev_shape", prev_shape), as_indices(op, "new_shape", new_shape)
    if isinstance(indices, list | tuple) and not indices:
        indices = following(zeros([0, *old.shape], dtypes.int64))
    return apply(RELOCATE, (as_indices(op, "indices", indices), old, new))


@register_op("sparse.reshape", package=__name__)
def RESHAPE(
    indices: TensorType, old: Dims, new: Dims, zero_keeps: bool
) -> tuple[TensorType, TensorType]:
    op, (sparse_dim, nnz) = "sparse.reshape", indices.shape
    assert isinstance(sparse_dim, int)
    shape, dense = resolve_shape(op, old, new, zero_keeps=zero_keeps), old[sparse_dim:]
    count = len(shape) - len(dense)
    if count < 1 or any(map(dims.differ, shape[count:], dense)):
        raise ValueError(
            f"{op}: shape must be at least one sparse dim and then the dense dims, {list(dense)}; "
            f"got {list(shape)}"
        )
    return TensorType((count, nnz), dtypes.int64), TensorType((len(shape),), dtypes.int64)


RESHAPE.trusts(lambda indices, old, *_: claims.coo((indices, None), old)[:1])


@register_op("sparse_reshape", package=__name__)
def RELOCATE(indices: TensorType, old: TensorType, new: TensorType) -> tuple[TensorType, ...]:
    op = "sparse_reshape"
    check_indices(op, "indices", indices)
    for name, shape in {"prev_shape": old, "new_shape": new}.items():
        check_indices(op, name, shape)
        if shape.ndim != 1 or dims.exceeds(shape.shape[0], arrays.MAX_RANK):
            raise ValueError(f"{op}: {name} must list up to {arrays.MAX_RANK} sizes; got {shape}")
    if indices.ndim != 2 or dims.differ(indices.shape[1], old.shape[0]):
        raise ValueError(f"{op}: indices must be [nnz, {old.shape[0]}]; got {indices}")
    return TensorType((indices.shape[0], *new.shape), indices.dtype), new


def sparse_dims(
    indices: TensorType, out: TensorType, old: Sizes, new: Sizes, zero_keeps: bool
) -> tuple[Array, Sizes, Sizes]:
    """For `RESHAPE`: the new shape, and the dims that have coordinates before and after."""
    shape = np.array(resolve_shape("sparse.reshape", old, new, zero_keeps=zero_keeps), np.int64)
    return shape, old[: indices.sizes[0]], tuple(shape[: out.sizes[0]].tolist())


@functools.lru_cache(maxsize=256)
def new_shape_of(old: Sizes, new: Sizes, dtype: DType) -> Sizes:
    check_sizes("sparse_reshape", "prev_shape", old)
    shape = resolve_shape("sparse_reshape", old, new, zero_keeps=False)
    arrays.as_array("sparse_reshape: the new shape", shape, dtype)  # refuses what does not fit
    return cast(Sizes, shape)
