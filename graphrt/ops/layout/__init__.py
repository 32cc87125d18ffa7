"""The same elements in another shape or order."""

from collections.abc import Sequence

from graphrt.backends.cpu import memory
from graphrt.core import arrays, dims, dtypes
from graphrt.core.arguments import are_axes, as_axis
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import Array
from graphrt.core.graph import note_sizes_read
from graphrt.core.loading import imported
from graphrt.core.registry import DEVICES, Launch, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.loops import ir
from graphrt.ops.operands import (
    SIZES,
    Pulls,
    SizeLike,
    SizesLike,
    TensorLike,
    as_sizes,
    as_tensor,
    check_sizes,
)
from graphrt.tensor import Tensor, following, method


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


def _reversed(x: Tensor) -> Tensor:
    """`x` with its axes in reverse order."""
    return transpose(x, list(range(x.ndim))[::-1])


@method
def t(input: TensorLike) -> Tensor:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
    x = as_tensor("t", "input", input)
    if x.ndim > 2:
        raise ValueError(f"t: input must have at most two dims; got {x._type}")
    return _reversed(x)


Tensor.T = property(_reversed)  # type: ignore[attr-defined]


@method
def unsqueeze(x: TensorLike, axis: int | Sequence[int]) -> Tensor:
    """`x` with a new dim of 1 at `axis`. Several are inserted one after the other.

    >>> gr.unsqueeze(gr.zeros([2]), [0, -1]).shape
    [1, 2, 1]
    """
    x = as_tensor("unsqueeze", "x", x)
    sources: list[int | None] = list(range(x.ndim))
    for each in axis if isinstance(axis, list | tuple) else [axis]:
        sources.insert(as_axis("unsqueeze", each, len(sources) + 1), None)
    return apply(UNIT_DIMS, (x,), tuple(sources))


@method
def squeeze(x: TensorLike, axis: int | Sequence[int] | None = None) -> Tensor:
    """`x` without those of the named dims that are 1; by default, without any dim of 1.

    In static mode a named dim of unknown size must turn out to be 1.

    >>> gr.squeeze(gr.zeros([1, 2, 1])).shape
    [2]
    """
    x = as_tensor("squeeze", "x", x)
    listed = axis if isinstance(axis, list | tuple) else [] if axis is None else [axis]
    axes = [as_axis("squeeze", each, x.ndim) for each in listed] or range(x.ndim)
    shape = x._type.shape
    if not dims.known(shape[i] for i in axes if shape):
        note_sizes_read(shape)
        if not listed:
            raise ValueError(f"squeeze: name the axes, as the rank would depend on {x._type}")
    kept = (i for i, size in enumerate(shape) if i not in axes or dims.differ(size, 1))
    return apply(UNIT_DIMS, (x,), tuple(kept))


@method
def flatten(x: TensorLike, start_axis: int = 0, stop_axis: int = -1) -> Tensor:
    """`x` with the axes from `start_axis` to `stop_axis`, inclusive, joined into one.

    >>> gr.flatten(gr.zeros([2, 3, 4]), 1).shape
    [2, 12]
    """
    x = as_tensor("flatten", "x", x)
    start, stop = (as_axis("flatten", axis, x.ndim) for axis in (start_axis, stop_axis))
    if start > stop:
        raise ValueError(f"flatten: start_axis must not follow stop_axis; got {start} and {stop}")
    return apply(FLATTEN, (x,), start, stop + 1)


def shape(input: TensorLike) -> Tensor:
    """The shape of a tensor, as an int64 tensor."""
    x = input if isinstance(input, Tensor) else as_tensor("shape", "input", input)
    return following(apply(SIZES, (), x._type.shape, dtypes.int64, "shape"))


@method
def numel(x: TensorLike) -> Tensor:
    """The number of elements, as an int64 tensor."""
    x = x if isinstance(x, Tensor) else as_tensor("numel", "x", x)
    return following(apply(SIZES, (), dims.product(x._type.shape), dtypes.int64, "numel"))


@method
def clone(x: TensorLike) -> Tensor:
    """A tensor of the same value, which updates of `x` leave alone."""
    return (x if isinstance(x, Tensor) else as_tensor("clone", "x", x))._handle()


def reshaped(x: Tensor, shape: Dims) -> Tensor:
    """As `reshape`, to sizes that stand for themselves: a 0 is a 0."""
    return x if x._type.shape == shape else apply(AS_SHAPE, (x,), shape)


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


@register_op("as_shape", aliases=True)
def AS_SHAPE(x: TensorType, shape: Dims) -> TensorType:
    check_sizes("reshape", "shape", shape)
    if dims.differ(dims.product(x.shape), dims.product(shape)):
        raise ValueError(f"reshape: cannot turn the shape {list(x.shape)} into {list(shape)}")
    return TensorType(shape, x.dtype)


@register_op("flatten", aliases=True)
def FLATTEN(x: TensorType, start: int, stop: int) -> TensorType:
    return TensorType(
        (*x.shape[:start], dims.product(x.shape[start:stop]), *x.shape[stop:]), x.dtype
    )


FLATTEN.assumes(lambda x, start, stop: 0 <= start <= stop <= max(x.ndim, 1))


@register_op("unit_dims", aliases=True)
def UNIT_DIMS(x: TensorType, sources: tuple[int | None, ...]) -> TensorType:
    """Each output axis is one of `x`, in order, or a new 1. Those left out must be 1."""
    if any(dims.differ(size, 1) for axis, size in enumerate(x.shape) if axis not in sources):
        raise ValueError(f"squeeze: a named dim whose size was unknown must be 1; got {x}")
    if len(sources) > arrays.MAX_RANK:
        raise ValueError(
            f"unsqueeze: the result may have {arrays.MAX_RANK} dims; got {len(sources)}"
        )
    return TensorType(tuple(1 if axis is None else x.shape[axis] for axis in sources), x.dtype)


UNIT_DIMS.assumes(lambda x, sources: are_axes([i for i in sources if i is not None], x.ndim))


@UNIT_DIMS.loop(reads_whole=(0,), is_cheap=lambda *_: True)
def _unit_dims_element(out: ir.Element, x: ir.Operand, sources: tuple[int | None, ...]) -> ir.Expr:
    at = dict(zip(sources, out.index))
    return x[tuple(at.get(axis, ir.ZERO) for axis in range(x.ndim))]


@UNIT_DIMS.gradient
def _(out: Tensor, x: Tensor, sources: tuple[int | None, ...]) -> Pulls:
    back = tuple(sources.index(axis) if axis in sources else None for axis in range(x.ndim))
    return (lambda g: apply(UNIT_DIMS, (g,), back),)


@RESHAPE.gradient
@FLATTEN.gradient
@AS_SHAPE.gradient
def _(out: Tensor, x: Tensor, *_: object) -> Pulls:
    shape = x._type.shape
    return (lambda g: reshaped(g, shape),)


@AS_SHAPE.kernel(*DEVICES, staged=True)
@RESHAPE.kernel(*DEVICES, staged=True)
@FLATTEN.kernel(*DEVICES, staged=True)
@UNIT_DIMS.kernel(*DEVICES, staged=True)
def _reshape(out: TensorType, *_: object) -> Launch:
    sizes = out.sizes
    return lambda x: x.reshape(sizes)


@register_op("transpose", aliases=True, package=__name__)
def TRANSPOSE(x: TensorType, perm: tuple[int, ...]) -> TensorType:
    if sorted(perm) != list(range(x.ndim)):
        raise ValueError(f"transpose: perm must name each of {x.ndim} axes once; got {list(perm)}")
    return TensorType(tuple(x.shape[axis] for axis in perm), x.dtype)


@TRANSPOSE.gradient
def _(out: Tensor, x: Tensor, perm: tuple[int, ...]) -> Pulls:
    return (lambda g: transpose(g, [perm.index(axis) for axis in range(len(perm))]),)


@TRANSPOSE.kernel("cpu")
def _transpose(x: Array, perm: tuple[int, ...]) -> Array:
    if x.nbytes >= memory.MIN_RECYCLED_BYTES and perm == (
        *range(x.ndim - 2),
        x.ndim - 1,
        x.ndim - 2,
    ):
        swap_last_axes = imported("graphrt.backends.cpu.transpose").swap_last_axes
        return swap_last_axes(x.reshape(-1, *x.shape[-2:])).reshape(x.transpose(perm).shape)
    return memory.copy(x.transpose(perm))
