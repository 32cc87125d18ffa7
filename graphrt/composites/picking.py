"""Picking elements by indices, masks and counts."""

from typing import Any

from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_axis, as_flag
from graphrt.core.dims import Dims
from graphrt.core.registry import register_op
from graphrt.core.shape import public
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, beside
from graphrt.jit import fused
from graphrt.layouts.shaping import sparse_reshape
from graphrt.ops.checks import shaped
from graphrt.ops.composite import written_in_ops
from graphrt.ops.creation import arange
from graphrt.ops.elementwise import as_update, broadcast, cast
from graphrt.ops.gather import GATHER
from graphrt.ops.joining import EXPAND
from graphrt.ops.layout import FLATTEN, UNIT_DIMS, flatten, numel, shape
from graphrt.ops.logic import where
from graphrt.ops.operands import Pulls, TensorLike, as_indices, as_tensor, check_numeric
from graphrt.ops.ranges import NONZERO, RANGES
from graphrt.ops.scatter import RAVEL
from graphrt.ops.segments import over_spans
from graphrt.tensor import Tensor, method


@method
def index_select(x: TensorLike, index: TensorLike, axis: int = 0) -> Tensor:
    """The slices of `x` along `axis` at a vector of indices.

    >>> gr.index_select(gr.to_tensor([[1, 2], [3, 4]]), [1], axis=1).tolist()
    [[2], [4]]
    """
    op = "index_select"
    x = as_tensor(op, "x", x)
    return apply(GATHER, (x, as_vector(op, index)), as_axis(op, axis, x.ndim), 0, op)


def as_vector(op: str, index: TensorLike) -> Tensor:
    """Indices that are a vector, a single one, or as in Paddle a column."""
    index = as_indices(op, "index", index)
    if index.ndim > 1:
        index = shaped(op, "index", index, "be", (index._type.shape[0], 1))
    return index if index.ndim == 1 else flatten(index)


@method
def gather_nd(x: TensorLike, index: TensorLike) -> Tensor:
    """The slices of `x` at the coordinates that lie along the last axis of `index`.

    >>> gr.gather_nd(gr.to_tensor([[1, 2], [3, 4]]), [[1, 0], [0, -1]])
    Tensor([3, 2], int64[2])
    """
    rows, offsets = rows_and_offsets("gather_nd", as_tensor("gather_nd", "x", x), index)
    return apply(GATHER, (rows, offsets), 0, 0, "gather_nd")


def rows_and_offsets(op: str, x: Tensor, index: TensorLike) -> tuple[Tensor, Tensor]:
    """`x` with the dims that `index` addresses as one, and the positions along that."""
    index = as_indices(op, "index", index)
    rank = index._type.shape[-1] if index.ndim else None
    if not isinstance(rank, int) or rank > x.ndim:
        raise ValueError(
            f"{op}: index must end in a dim of known size, at most {x.ndim}; got {index._type}"
        )
    return apply(FLATTEN, (x,), 0, rank), apply(RAVEL, (index,), x._type.shape[:rank], op)


@method
def take_along_axis(
    arr: TensorLike, indices: TensorLike, axis: int, broadcast: bool = True
) -> Tensor:
    """For each index, the element that it names along `axis`, at its own place on the other axes.

    Args:
        broadcast: the other axes broadcast. Without it, those of `indices` may be shorter.

    >>> gr.take_along_axis(gr.to_tensor([[1, 2], [3, 4]]), [[1], [0]], 1).tolist()
    [[2], [3]]
    """
    op = "take_along_axis"
    arr = as_tensor(op, "arr", arr)
    indices = as_indices(op, "indices", indices)
    if as_flag(op, "broadcast", broadcast) and arr.ndim == indices.ndim > 0:
        pairs = enumerate(zip(arr._type.shape, indices._type.shape))
        axis = as_axis(op, axis, arr.ndim)
        if any(
            at != axis and n not in (1, own) and not dims.differ(own, 1) for at, (own, n) in pairs
        ):
            arr, indices = apply(BROADCAST, (arr, indices), axis, op)
    indices, axis = along(op, arr, indices, axis, broadcast)
    if broadcast and axis == arr.ndim - 1:
        return apply(GATHER, (arr, indices), axis, axis, op)
    return apply(GATHER, (flatten(arr), flat_positions(op, arr, indices, axis)), 0, 0, op)


def along(
    op: str, arr: Tensor, indices: TensorLike, axis: int, stretch: bool
) -> tuple[Tensor, int]:
    """Read the indices and the axis of `take_along_axis` or `put_along_axis`."""
    indices, axis = as_indices(op, "indices", indices), as_axis(op, axis, arr.ndim)
    if not arr.ndim or indices.ndim != arr.ndim:
        raise ValueError(
            f"{op}: arr and indices need dims, as many each; got {arr._type} and {indices._type}"
        )
    outer, given = list(arr._type.shape), indices._type.shape
    outer[axis] = given[axis]
    if as_flag(op, "broadcast", stretch):
        return stretched(op, "indices", indices, tuple(outer)), axis
    checked = apply(WITHIN, (indices,), tuple(outer), op)
    return checked, axis


def stretched(op: str, name: str, x: Tensor, sizes: Dims) -> Tensor:
    if x._type.shape == sizes:
        return x
    return apply(EXPAND, (shaped(op, name, x, "broadcast to", sizes),), sizes)


@register_op("within", aliases=True)
def WITHIN(indices: TensorType, sizes: Dims, op: str) -> TensorType:
    if any(map(dims.exceeds, indices.shape, sizes)):
        raise ValueError(f"{op}: the shape of indices must be at most {list(sizes)}; got {indices}")
    return indices


written_in_ops(WITHIN)(lambda indices, *_: indices)


def flat_positions(op: str, arr: Tensor, indices: Tensor, axis: int) -> Tensor:
    sizes, terms = arr._type.shape, []
    with beside(op, arr, indices):
        for dim, size in enumerate(indices._type.shape):
            step = as_tensor(op, "a size", public(dims.product(sizes[dim + 1 :])))
            if dim == axis:
                terms.append((apply(RAVEL, (indices[..., None],), (sizes[axis],), op), step))
            else:
                sources = tuple(0 if each == dim else None for each in range(arr.ndim))
                terms.append((apply(UNIT_DIMS, (arange(public(size)),), sources), step))
    return _weighted_sum(terms)


@fused
def _weighted_sum(terms: list[tuple[Tensor, Tensor]]) -> Tensor:
    first, *rest = (x * weight for x, weight in terms)
    return sum(rest, first)


def _as_mask(op: str, mask: TensorLike) -> Tensor:
    mask = as_tensor(op, "mask", mask)
    if mask.dtype != dtypes.bool_:
        raise TypeError(f"{op}: mask must be bool; got {mask._type}")
    return mask


@method
def masked_select(x: TensorLike, mask: TensorLike) -> Tensor:
    """The elements of `x` where `mask` holds, as a vector. The two broadcast.

    >>> gr.masked_select(gr.to_tensor([[1, 2], [3, 4]]), [False, True])
    Tensor([2, 4], int64[2])
    """
    op = "masked_select"
    x, mask = as_tensor(op, "x", x), _as_mask(op, mask)
    if x._type.shape != mask._type.shape:
        x, mask = apply(BROADCAST, (x, mask), None, op)
    return apply(GATHER, (flatten(x), apply(NONZERO, (mask,))), 0, 0, op)


@register_op("broadcast", aliases=True)
def BROADCAST(x: TensorType, y: TensorType, axis: int | None, op: str) -> tuple[TensorType, ...]:
    """Along `axis`, each keeps its own length."""
    sizes = broadcast(
        op, *(tuple(1 if at == axis else n for at, n in enumerate(t.shape)) for t in (x, y))
    )
    shapes = (tuple(t.shape[at] if at == axis else n for at, n in enumerate(sizes)) for t in (x, y))
    return tuple(map(TensorType, shapes, (x.dtype, y.dtype)))


BROADCAST.assumes(lambda x, y, axis, _: axis is None or (x.ndim == y.ndim and 0 <= axis < x.ndim))


BROADCAST.carriers = (0,)
BROADCAST.passes_gradient()


@written_in_ops(BROADCAST)
def _broadcast(x: Tensor, y: Tensor, axis: int | None, op: str) -> tuple[Tensor, Tensor]:
    types: Any = BROADCAST.infer(x._type, y._type, axis, op)
    return stretched(op, "x", x, types[0].shape), stretched(op, "y", y, types[1].shape)


@method
def masked_fill(x: TensorLike, mask: TensorLike, value: TensorLike) -> Tensor:
    """`x` with `value`, in the dtype of `x`, where `mask` holds. All three broadcast.

    >>> gr.masked_fill(gr.to_tensor([1, 2]), [False, True], 9)
    Tensor([1, 9], int64[2])
    """
    op = "masked_fill"
    x = as_tensor(op, "x", x)
    mask = as_tensor(op, "mask", mask)
    return where(
        _as_mask(op, mask != 0 if mask.dtype.kind in "iu" else mask),
        as_update(op, "value", value, x),
        x,
    )


@method
def nonzero(x: TensorLike, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The coordinates `[count, rank]` of the elements that are not 0; `as_tuple`, a vector a dim.

    >>> gr.nonzero(gr.to_tensor([[0, 5], [3, 0]])).tolist()
    [[0, 1], [1, 0]]
    """
    x = as_tensor("nonzero", "x", x)
    check_numeric("nonzero", "x", x._type)
    found = apply(NONZERO, (cast(x, dtypes.bool_),))[:, None]
    if x.ndim != 1:
        found = sparse_reshape(found, numel(x)[None], shape(x))[0]
    if not as_flag("nonzero", "as_tuple", as_tuple):
        return found
    return tuple(found[:, dim] for dim in range(x.ndim))


@method
def repeat_interleave(x: TensorLike, repeats: TensorLike, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, or each element, so many times: one count for all, or one for each.

    >>> gr.repeat_interleave(gr.to_tensor([7, 8, 9]), [2, 0, 1])
    Tensor([7, 7, 9], int64[3])
    """
    op = "repeat_interleave"
    x, repeats = as_tensor(op, "x", x), as_indices(op, "repeats", repeats)
    x = flatten(x) if axis is None or not x.ndim else x
    axis = as_axis(op, 0 if axis is None else axis, x.ndim)
    size = x._type.shape[axis]
    repeats = stretched(op, "repeats", repeats, (size,))
    if x.ndim == 1 and x.dtype.itemsize <= 8:
        return apply(RANGES, (x, repeats), 0, op)[0]
    with beside(op, x, repeats):
        sources, _ = apply(RANGES, (arange(public(size)), repeats), 0, op)
    return apply(GATHER, (x, sources), axis, 0, op)


@RANGES.gradient
def _(out: tuple[Tensor, Tensor], x: Tensor, repeats: Tensor, *_: object) -> Pulls:
    pointers = out[1]
    return (lambda g: over_spans("sum", g, pointers),)
