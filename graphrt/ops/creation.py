"""Tensors filled with one value."""

from graphrt.backends.cpu import memory
from graphrt.core import dtypes
from graphrt.core.dims import Dims
from graphrt.core.dtypes import Array, DTypeLike
from graphrt.core.registry import register_op
from graphrt.core.shape import UnknownSize
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import SizesLike, TensorLike, as_scalar, as_sizes, as_tensor, check_sizes
from graphrt.tensor import Tensor


def full(shape: SizesLike, fill_value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with `fill_value` everywhere; a real number gives float32 unless `dtype` is given.

    >>> gr.full([2], 7, "int32")
    Tensor([7, 7], int32[2])
    """
    return _fill("full", shape, fill_value, dtype)


def zeros(shape: SizesLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of zeros, float32 unless `dtype` is given.

    >>> gr.zeros([2])
    Tensor([0., 0.], float32[2])
    """
    return _fill("zeros", shape, 0, dtype)


def ones(shape: SizesLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of ones, float32 unless `dtype` is given.

    >>> gr.ones([2], "int64")
    Tensor([1, 1], int64[2])
    """
    return _fill("ones", shape, 1, dtype)


def _fill(op: str, shape: SizesLike, value: TensorLike, dtype: DTypeLike | None) -> Tensor:
    if (
        dtype is None
        and isinstance(value, int | float | UnknownSize)
        and not isinstance(value, bool)
    ):
        dtype = dtypes.float32
    wanted = None if dtype is None else dtypes.as_dtype(op, dtype)
    value = as_scalar(op, "fill_value", as_tensor(op, "fill_value", value, wanted))
    value = value if wanted is None else cast(value, wanted)
    sizes = as_sizes(op, "shape", [shape] if isinstance(shape, int | UnknownSize) else shape)
    check_sizes(op, "shape", sizes)
    return apply(FULL, (value,), sizes)


@register_op("full")
def FULL(value: TensorType, shape: Dims) -> TensorType:
    check_sizes("full", "shape", shape)
    return TensorType(shape, value.dtype)


@FULL.kernel("cpu")
def _full(value: Array, shape: tuple[int, ...]) -> Array:
    return memory.full(shape, value, value.dtype)
