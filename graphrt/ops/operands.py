"""Reading the arguments of public functions that may be tensors."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphrt.backends.cpu import memory, threads
from graphrt.backends.cuda.array import constant
from graphrt.core import arrays, dims, dtypes
from graphrt.core.arguments import as_int
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import Array, DType
from graphrt.core.graph import sources_of
from graphrt.core.registry import DEVICES, register_op
from graphrt.core.shape import UnknownSize
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, mode, stray
from graphrt.tensor import Tensor, following, wrap

TensorLike: TypeAlias = Any  # a dense tensor, or anything that `to_tensor` makes one of
SizeLike: TypeAlias = int | np.integer[Any] | UnknownSize | Tensor
Pulls: TypeAlias = Sequence[Callable[[Any], Any] | None]  # what a gradient rule returns
SizesLike: TypeAlias = Any  # a sequence of `SizeLike`, or a 1-d integer tensor


def as_tensor(
    op: str, name: str, data: TensorLike, dtype: DType | None = None, *, exact: bool = False
) -> Tensor:
    """`data` if it is a dense tensor; otherwise a copy of it in one, of `dtype` if given."""
    if isinstance(data, Tensor):
        if data.is_sparse():
            raise TypeError(f"{op}: {name} must be dense; got a sparse tensor (see to_dense)")
        return data
    if _holds_unknown_size(data):
        sizes = (
            as_sizes(op, name, data) if isinstance(data, list | tuple) else as_size(op, name, data)
        )
        return apply(SIZES, (), sizes, dtypes.int64 if dtype is None else dtype, op)
    array = arrays.as_array(f"{op}: {name}", data, dtype, exact=exact)
    is_own = isinstance(data, list | tuple | int | float)
    return following(wrap(array if is_own else memory.copy(array)))


def as_indices(op: str, name: str, data: TensorLike) -> Tensor:
    """As `as_tensor`, but a list with no elements holds integers."""
    tensor = as_tensor(op, name, data)
    if isinstance(data, list | tuple | range) and tensor.size == 0:
        return following(wrap(tensor._data.astype(dtypes.int64)))
    return tensor


def check_indices(op: str, name: str, indices: TensorType) -> None:
    if indices.dtype not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"{op}: {name} must be int32 or int64; got {dtypes.name_of(indices.dtype)}")


def unsigned_limit(indices: Array) -> int:
    """One more than the largest of a vector of indices, of which a negative one reads as vast."""
    if not len(indices):
        return 0
    unsigned = indices.view(f"u{indices.itemsize}")
    peaks = threads.over_range(lambda a, b: unsigned[a:b].max(), len(indices), len(indices))
    return int(max(peaks)) + 1


def first_outside(coordinates: Array, size: int) -> int | None:
    """Where the first of some indices is that is negative, or not below `size`."""
    size = min(size, 1 << 8 * coordinates.itemsize - 1)
    if unsigned_limit(coordinates) <= size:
        return None
    return int(((coordinates < 0) | (coordinates >= size)).argmax())


def check_numeric(op: str, name: str, x: TensorType) -> None:
    if x.dtype == dtypes.string:
        raise TypeError(f"{op}: {name} must be numeric; got strings")


def check_ordered(op: str, dtype: DType) -> None:
    if dtype.kind == "c":
        raise TypeError(f"{op}: x must have an ordered dtype; got {dtype}")


def as_size(op: str, name: str, size: SizeLike) -> Dim:
    """An int, an entry of a symbolic shape, or the element of an integer tensor, as a dim."""
    if isinstance(size, UnknownSize):
        return _recordable(op, size.dim)
    if not isinstance(size, Tensor):
        return as_int(op, name, size)
    if size.dtype not in dtypes.INTEGERS or size.is_sparse():
        raise TypeError(f"{op}: {name} must be an integer; got a tensor of {size._type}")
    return _elements(op, as_scalar(op, name, size))[0]


def as_scalar(op: str, name: str, x: Tensor) -> Tensor:
    """A tensor of one element, as a 0-d one."""
    return apply(SCALAR, (x,), op, name) if x.ndim else x


def as_sizes(op: str, name: str, sizes: SizesLike) -> Dims:
    """A list of sizes, or a 1-d integer tensor of known length, as dims."""
    if isinstance(sizes, Tensor):
        shape = sizes._type.shape
        if sizes.dtype not in dtypes.INTEGERS or len(shape) != 1 or not dims.known(shape):
            raise TypeError(
                f"{op}: {name} must be a 1-d integer tensor of known length; got {sizes._type}"
            )
    elif not isinstance(sizes, (list, tuple)) and getattr(sizes, "ndim", None) != 1:
        raise TypeError(f"{op}: {name} must be a list of sizes; got {sizes!r}")
    if len(sizes) > arrays.MAX_RANK:
        raise ValueError(f"{op}: {name} must have at most {arrays.MAX_RANK} dims; got {len(sizes)}")
    if isinstance(sizes, Tensor):
        return _elements(op, as_tensor(op, name, sizes))
    return tuple([size if type(size) is int else as_size(op, name, size) for size in sizes])


def check_sizes(op: str, name: str, sizes: Dims) -> None:
    if any(isinstance(size, int) and not 0 <= size <= dtypes.INT64_MAX for size in sizes):
        raise ValueError(f"{op}: the sizes in {name} must be in [0, 2**63); got {list(sizes)}")


def _holds_unknown_size(data: Any) -> bool:
    if isinstance(data, list | tuple) and len(data) <= arrays.MAX_RANK:
        return any(isinstance(item, UnknownSize) for item in data)
    return isinstance(data, UnknownSize)


def _elements(op: str, tensor: Tensor) -> Dims:
    return tuple([_recordable(op, size) for size in tensor._elements()])


def _recordable(op: str, dim: Dim) -> Dim:
    if mode.block is None and not isinstance(dim, int):
        raise stray(op, next(sources_of(dim)))
    return dim


@register_op("scalar", aliases=True)
def SCALAR(x: TensorType, op: str, name: str) -> TensorType:
    if any(dims.differ(size, 1) for size in x.shape):
        raise ValueError(f"{op}: {name} must have one element; got shape {list(x.shape)}")
    return TensorType((), x.dtype)


@SCALAR.gradient
def _(out: Tensor, x: Tensor, *_: str) -> Pulls:
    ndim = x.ndim
    return (lambda g: g[(None,) * ndim],)


@SCALAR.kernel(*DEVICES)
def _scalar(x: Array, op: str, name: str) -> Array:
    return x.reshape(())


@register_op("sizes")
def SIZES(sizes: Dim | Dims, dtype: DType, op: str) -> TensorType:
    return TensorType((len(sizes),) if isinstance(sizes, tuple) else (), dtype)


SIZES.assumes(lambda sizes, dtype, _: dtype != dtypes.string)


@SIZES.kernel("cpu")
def _sizes(sizes: int | tuple[int, ...], dtype: DType, op: str) -> Array:
    return arrays.as_array(f"{op}: a size", sizes, dtype)


SIZES.kernel("cuda")(lambda *attrs: constant(_sizes(*attrs)))
