"""The same elements in another shape or order."""

from collections.abc import Sequence

from graphrt.backends.cpu import memory
from graphrt.core import dims
from graphrt.core.arguments import as_axis
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import Array
from graphrt.core.registry import Launch, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.operands import SizeLike, SizesLike, TensorLike, as_sizes, as_tensor, check_sizes
from graphrt.tensor import Tensor, method


@method
def reshape(x: TensorLike, shape: SizesLike, *more: SizeLike) -> Tensor:
    """`x` in another shape, in which one -1 takes what is left and a 0 keeps that dim of `x`.

    >>> gr.reshape(gr.to_tensor([1, 2, 3, 4]), [-1, 2]).shape
    [2, 2]
    """
    x = x if type(x) is Tensor else as_tensor("reshape", "x", x)
    shape = (shape, *more) if more or type(shape) is int else shape
    return apply(RESHAPE, (x,), as_sizes("reshape", "shape", shape))


@method
def transpose(x: TensorLike, perm: Sequence[int]) -> Tensor:
    """`x` with its axes in the order `perm`.

    >>> gr.transpose(gr.zeros([2, 3, 4]), [2, 0, 1]).shape
    [4, 2, 3]
    """
    x = as_tensor("transpose", "x", x)
    if not isinstance(perm, list | tuple):
        raise TypeError(f"transpose: perm must be a list of axes; got {perm!r}")
    return apply(TRANSPOSE, (x,), tuple([as_axis("transpose", axis, x.ndim) for axis in perm]))


def resolve_shape(op: str, old: Dims, new: Dims, *, zero_keeps: bool = True) -> Dims:
    """`new` with its -1 worked out, and each 0 taken from `old` unless only a real 0 fits."""
    if new.count(-1) > 1 or any(dims.exceeds(-1, size) for size in new):
        raise ValueError(f"{op}: shape must hold sizes and at most one -1; got {list(new)}")
    total = dims.product(old)
    kept = tuple(old[i] if size == 0 and i < len(old) else size for i, size in enumerate(new))
    if not dims.known(old + new):
        # An unknown entry may turn out to be -1 or 0, and a 0 may turn out to be meant as one.
        zeros_hold = -1 in new or dims.product(kept) == total
        is_sure = [
            (zeros_hold or size != 0) if isinstance(size, int) else (size,) == old[i : i + 1]
            for i, size in enumerate(new)
        ]
        if not all(is_sure):
            return tuple(n if sure and n != -1 else dims.fresh() for n, sure in zip(kept, is_sure))
    for shape in (kept, new) if zero_keeps else (new,):
        rest = dims.product(size for size in shape if size != -1)
        missing = _quotient(total, rest) if -1 in shape else None if dims.differ(rest, total) else 1
        if missing is not None:
            resolved = tuple(missing if size == -1 else size for size in shape)
            check_sizes(op, "shape", resolved)
            return resolved
    raise ValueError(f"{op}: cannot turn the shape {list(old)} into {list(new)}")


def _quotient(total: Dim, part: Dim) -> Dim | None:
    """`total / part`, or None where that is sure not to be one whole number."""
    exact = dims.divide(total, part)
    return dims.fresh() if exact is None and not dims.known((total, part)) else exact


@register_op("reshape", aliases=True)
def RESHAPE(x: TensorType, shape: Dims) -> TensorType:
    return TensorType(resolve_shape("reshape", x.shape, shape), x.dtype)


@RESHAPE.kernel("cpu", staged=True)
def _reshape(out: TensorType, x: TensorType, shape: Dims) -> Launch:
    sizes = out.sizes
    return lambda x: x.reshape(sizes)


@register_op("transpose")
def TRANSPOSE(x: TensorType, perm: tuple[int, ...]) -> TensorType:
    if sorted(perm) != list(range(x.ndim)):
        raise ValueError(f"transpose: perm must name each of {x.ndim} axes once; got {list(perm)}")
    return TensorType(tuple(x.shape[axis] for axis in perm), x.dtype)


@TRANSPOSE.kernel("cpu")
def _transpose(x: Array, perm: tuple[int, ...]) -> Array:
    return memory.copy(x.transpose(perm))
