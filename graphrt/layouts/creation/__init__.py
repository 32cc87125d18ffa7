"""Building sparse tensors from their components.

Lengths and ranges are checked by the kernels and not by inference: Paddle's programs declare
placeholders of the wrong shape for components that they never use.
"""

import numpy as np

from graphrt.backends.cpu import memory
from graphrt.backends.places import PlaceLike, as_place
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dims
from graphrt.core.dtypes import Array, DTypeLike
from graphrt.core.registry import register_op
from graphrt.core.types import Sizes, TensorType
from graphrt.dispatch import apply, common_place
from graphrt.layouts.handles import Coo, Csr
from graphrt.ops.creation import FULL, zeros
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import (
    SizesLike,
    TensorLike,
    as_indices,
    as_sizes,
    as_tensor,
    check_indices,
    check_numeric,
    check_sizes,
    first_outside,
)
from graphrt.tensor import Tensor, following

_COO, _CSR = "sparse_coo_tensor", "sparse_csr_tensor"


def sparse_coo_tensor(
    indices: TensorLike,
    values: TensorLike,
    shape: SizesLike | None = None,
    dtype: DTypeLike | None = None,
    place: PlaceLike = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A sparse tensor with `values[i]` at the coordinates `indices[:, i]`, in any order.

    Args:
        indices: `[sparse_dim, nnz]`. One outside the shape is an IndexError.
        values: `[nnz, *shape[sparse_dim:]]`.
        shape: by default, the smallest that holds the entries.

    >>> gr.sparse.sparse_coo_tensor([[0, 1, 1], [1, 0, 0]], [5, 1, 2]).to_dense().tolist()
    [[0, 5], [3, 0]]
    """
    is_blank = isinstance(values, list | tuple) and not values  # says nothing of dense dims
    indices, values = _as_component(_COO, "indices", indices), _as_values(_COO, values, dtype)
    indices, values = _placed(_COO, place, indices, values)
    if shape is None:
        sizes = as_sizes(_COO, "shape", apply(EXTENT, (indices,))) + values._type.shape[1:]
    else:
        sizes = as_sizes(_COO, "shape", shape)
    if is_blank and indices.ndim == 2 and dims.known(indices._type.shape[:1]):
        check_sizes(_COO, "shape", sizes)
        values = following(apply(FULL, (zeros([], values.dtype),), (0, *sizes[len(indices) :])))
    indices, values = apply(CHECK_COO, (indices, values), sizes)
    result = Coo(indices, values, sizes, coalesced=False)
    return _tracked(result, stop_gradient)


def sparse_csr_tensor(
    crows: TensorLike,
    cols: TensorLike,
    values: TensorLike,
    shape: SizesLike,
    dtype: DTypeLike | None = None,
    place: PlaceLike = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A sparse matrix whose row i holds the entries from `crows[i]` up to `crows[i + 1]`.

    Args:
        crows: for a 3-d shape, the pointers of each matrix in turn, each starting at 0.
        cols: may be unsorted and repeat. One outside the shape is an IndexError.

    >>> gr.sparse.sparse_csr_tensor([0, 1, 2], [1, 0], [5, 3], [2, 2]).to_dense().tolist()
    [[0, 5], [3, 0]]
    """
    crows, cols = _as_component(_CSR, "crows", crows), _as_component(_CSR, "cols", cols)
    values, sizes = _as_values(_CSR, values, dtype), as_sizes(_CSR, "shape", shape)
    crows, cols, values = apply(CHECK_CSR, _placed(_CSR, place, crows, cols, values), sizes)
    result = Csr(crows, cols, values, sizes, unique=False, ordered=False)
    return _tracked(result, stop_gradient)


def _tracked(x: Tensor, stop_gradient: bool) -> Tensor:
    """Values that want a gradient get theirs, whatever the argument says."""
    if not stop_gradient:
        x.stop_gradient = False
        x.retain_grads()
    return x


def _placed(op: str, place: PlaceLike, *components: Tensor) -> list[Tensor]:
    """On `place`; by default, where those are that are tensors."""
    found = common_place(op, components) if place is None else as_place(op, place)
    return [x if x.place == found and not x._follows else x._to(found) for x in components]


def _as_component(op: str, name: str, data: TensorLike) -> Tensor:
    tensor = as_indices(op, name, data)
    return cast(tensor, dtypes.int64) if tensor.dtype in dtypes.INTEGERS[:3] else tensor


def _as_values(op: str, values: TensorLike, dtype: DTypeLike | None) -> Tensor:
    if dtype is None:
        return as_tensor(op, "values", values)
    dtype = dtypes.as_dtype(op, dtype)
    return cast(as_tensor(op, "values", values, dtype), dtype)


def _check_coordinates(indices: TensorType) -> None:
    check_indices(_COO, "indices", indices)
    if indices.ndim != 2 or indices.shape[0] == 0:
        raise ValueError(f"{_COO}: indices must be [sparse_dim, nnz]; got {indices}")


@register_op("sparse.extent", package=__name__)
def EXTENT(indices: TensorType) -> TensorType:
    _check_coordinates(indices)
    if not dims.known(indices.shape[:1]):
        raise ValueError(f"{_COO}: give a shape, as indices {indices} do not show the rank")
    return TensorType(indices.shape[:1], dtypes.int64)


@EXTENT.kernel("cpu")
def _extent(indices: Array) -> Array:
    return indices.max(axis=1, initial=-1).astype(np.int64) + 1


@register_op("sparse.coo", aliases=True, package=__name__)
def CHECK_COO(indices: TensorType, values: TensorType, shape: Dims) -> tuple[TensorType, ...]:
    _check_coordinates(indices)
    check_numeric(_COO, "values", values)
    check_sizes(_COO, "shape", shape)
    sparse_dim, nnz = indices.shape
    if not isinstance(sparse_dim, int):
        sparse_dim = len(shape) + 1 - values.ndim
    if not 1 <= sparse_dim <= len(shape):
        raise ValueError(f"{_COO}: indices {indices} do not suit the shape {list(shape)}")
    entries = TensorType((nnz, *shape[sparse_dim:]), values.dtype)
    return TensorType((sparse_dim, nnz), indices.dtype), entries


def check_coo_sizes(indices: Sizes, values: Sizes, shape: Sizes) -> None:
    expected = (indices[1], *shape[indices[0] :])
    if values != expected:
        raise ValueError(
            f"{_COO}: values must have the shape {list(expected)}, for indices of shape "
            f"{list(indices)} in a tensor of shape {list(shape)}; got {list(values)}"
        )


@CHECK_COO.kernel("cpu")
def _check_coo(indices: Array, values: Array, shape: Sizes) -> tuple[Array, Array]:
    check_coo_sizes(indices.shape, values.shape, shape)
    indices = memory.copy(indices)  # the original may be shared with code that writes to it
    for coordinates, size in zip(indices, shape):
        if (entry := first_outside(coordinates, size)) is not None:
            raise IndexError(
                f"{_COO}: entry {entry} is at {indices[:, entry].tolist()}, "
                f"outside the shape {list(shape)}"
            )
    return indices, values


@register_op("sparse.csr", aliases=True, package=__name__)
def CHECK_CSR(
    crows: TensorType, cols: TensorType, values: TensorType, shape: Dims
) -> tuple[TensorType, ...]:
    check_indices(_CSR, "crows", crows)
    check_indices(_CSR, "cols", cols)
    check_numeric(_CSR, "values", values)
    check_sizes(_CSR, "shape", shape)
    if len(shape) not in (2, 3):
        raise ValueError(f"{_CSR}: shape must have 2 or 3 dims; got {list(shape)}")
    index, nnz = dtypes.promote(crows.dtype, cols.dtype), dims.product(cols.shape)
    pointers = TensorType((dims.product(shape[:-1]) + 1,), index)
    return pointers, TensorType((nnz,), index), TensorType((nnz,), values.dtype)


def check_csr_sizes(crows: Sizes, cols: Sizes, values: Sizes, shape: Sizes) -> Sizes:
    """Returns the shape of the pointers with a row for each matrix."""
    matrices, rows = shape[0] if len(shape) == 3 else 1, shape[-2]
    if crows != (matrices * (rows + 1),):
        raise ValueError(
            f"{_CSR}: crows must have the shape [{matrices * (rows + 1)}], "
            f"for a tensor of shape {list(shape)}; got {list(crows)}"
        )
    if len(cols) != 1 or values != cols:
        raise ValueError(
            f"{_CSR}: cols and values must be 1-d and of one length; "
            f"got shapes {list(cols)} and {list(values)}"
        )
    return matrices, rows + 1


@CHECK_CSR.kernel("cpu")
def _check_csr(crows: Array, cols: Array, values: Array, shape: Sizes) -> tuple[Array, ...]:
    by_matrix = check_csr_sizes(crows.shape, cols.shape, values.shape, shape)
    index = np.promote_types(crows.dtype, cols.dtype)
    crows, cols = (memory.copy(part.astype(index, copy=False)) for part in (crows, cols))
    crows = _joined_pointers(crows.reshape(by_matrix), len(cols))
    if (entry := first_outside(cols, shape[-1])) is not None:
        raise IndexError(f"{_CSR}: cols[{entry}] is {cols[entry]}, outside the shape {list(shape)}")
    return crows, cols, values


def _joined_pointers(crows: Array, nnz: int) -> Array:
    """Check the row pointers of each matrix, and join them into those of one tall matrix."""
    wrong = np.hstack([crows[:, :1] != 0, crows[:, 1:] < crows[:, :-1]]) | (crows > nnz)
    if wrong.any():
        at = wrong.argmax()
        raise ValueError(
            f"{_CSR}: crows must rise from 0 to the number of values, {nnz}; "
            f"crows[{at}] is {crows.flat[at]}"
        )
    if (total := crows[:, -1].sum()) != nnz:
        raise ValueError(f"{_CSR}: crows must end at the number of values, {nnz}; got {total}")
    if len(crows) == 1:
        return crows[0]
    return np.cumulative_sum(np.diff(crows).ravel(), dtype=crows.dtype, include_initial=True)


CHECK_COO.passes_gradient(1)
CHECK_CSR.passes_gradient(2)
