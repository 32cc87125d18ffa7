"""What the gradient rules share: undoing a broadcast, a reshape or a gather.

These take shapes as dims, so that a rule need not keep a tensor alive for its shape.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cuda import array as gpu
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import DType
from graphrt.core.registry import DEVICES, OPS, Launch, register_op
from graphrt.core.shape import public
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, beside
from graphrt.loops import ir
from graphrt.ops.creation import arange, zeros
from graphrt.ops.layout import FLATTEN, UNIT_DIMS, reshaped, transpose
from graphrt.ops.operands import Pulls
from graphrt.ops.scatter import RAVEL, SCATTER
from graphrt.tensor import Tensor, following, method_of

Linear = Callable[[Tensor], Tensor]


def zeros_beside(x: Tensor, shape: Dims, dtype: DType) -> Tensor:
    with beside("a gradient", x):
        return zeros(list(map(public, shape)), dtype)


method_of(Tensor, _zeros=zeros_beside)


def positions_beside(x: Tensor, shape: Dims) -> Tensor:
    """The flat position of each element of a tensor of this shape."""
    with beside("a gradient", x):
        return reshaped(arange(public(dims.product(shape))), shape)


def fitted(g: Tensor, shape: Dims) -> Tensor:
    """`g` in a shape that broadcasts to its own, or that it broadcasts to: summed, or repeated."""
    own = g._type.shape
    if own == shape:
        return g
    extra = len(own) - len(shape)
    if gone := [i for i, n in enumerate(own) if i < extra or (shape[i - extra] == 1 and n != 1)]:
        kept = iter(range(len(own)))
        sources = [None if i in gone else next(kept) for i in range(max(extra, 0), len(own))]
        return fitted(apply(UNIT_DIMS, (g.sum(gone),), tuple(sources)), shape)
    return apply(FIT, (g, following(apply(OUTLINE, (), shape))))


@register_op("outline")
def OUTLINE(shape: Dims) -> TensorType:
    """A shape as a tensor with no elements, which unlike an attr can be the input of a loop."""
    return TensorType((0, *shape), dtypes.bool_)


OUTLINE.assumes(lambda shape: not any(dims.exceeds(0, size) for size in shape))


OUTLINE.kernel("cpu")(lambda shape: np.empty((0, *shape), bool))
OUTLINE.kernel("cuda")(lambda shape: gpu.empty((0, *shape), dtypes.bool_))


@register_op("fit", aliases=True)
def FIT(x: TensorType, outline: TensorType) -> TensorType:
    """Which unknown dims are summed, and which repeated, shows only in the run."""
    shape = outline.shape[1:]
    if any(
        dims.differ(a, 1) and dims.differ(b, 1) and dims.differ(a, b)
        for a, b in zip(x.shape[::-1], shape[::-1])
    ):
        raise ValueError(f"a gradient must have the shape {list(shape)}; got {x}")
    return TensorType(shape, x.dtype)


FIT.assumes(lambda x, outline: x.dtype.kind == "f" and x.ndim < outline.ndim)


def _fit(device: str, out: TensorType, x: TensorType, _: TensorType) -> Launch:
    extra = out.ndim - x.ndim
    gone = tuple(i for i, n in enumerate(x.shape) if n != 1 == out.shape[i + extra])
    summed = TensorType(tuple(1 if i in gone else n for i, n in enumerate(x.shape)), x.dtype)
    steps = [OPS["sum"].prepare([x], (gone, True), device)] if gone else []
    if summed != out:
        steps.append(OPS["expand"].prepare([summed], (out.shape,), device))
    return lambda x, _: functools.reduce(lambda x, step: step(x), steps, x)


for _device in DEVICES:
    FIT.kernel(_device, staged=True)(functools.partial(_fit, _device))
FIT.passes_gradient()


@FIT.loop(reads_whole=(0,), broadcasts=True, is_cheap=lambda *_: True)
def _fit_element(out: ir.Element, x: ir.Operand, _: ir.Operand) -> ir.Expr:
    return x.broadcast(out.index)


def added_at(rows: Tensor, index: Tensor, count: Dim) -> Tensor:
    """So many rows, of which row `index[i]` has `rows[i]` added. The indices are in range."""
    if rows.ndim == 1 or rows._type.shape[1:] == (1,):
        blank = zeros_beside(rows, (count, *rows._type.shape[1:]), rows.dtype)
        return apply(SCATTER, (blank, index, rows), "add", "a gradient")
    at = apply(RAVEL, (index[:, None],), (count,), "a gradient")
    return rows._segment_sum(at, public(count))  # with which the op that makes the rows fuses


def ungathered(g: Tensor, index: Tensor, shape: Dims, axis: int, batch: int) -> Tensor:
    """The gradient of a tensor of this shape, from that of what `gather` took from it."""
    count, picks = shape[axis], index.ndim - batch
    if batch:
        at = apply(RAVEL, (index[..., None],), (count,), "a gradient")
        firsts = positions_beside(g, (*shape[:batch], *[1] * picks))
        index, count = at + firsts * public(count), count * dims.product(shape[:batch])
    lead, outer, after = range(batch), range(batch, axis), range(axis + picks, g.ndim)
    g = transpose(g, [*lead, *range(axis, axis + picks), *outer, *after]) if outer else g
    if index.ndim != 1:
        g, index = (apply(FLATTEN, (each,), 0, index.ndim) for each in (g, index))
    total = added_at(g, index, count)
    if batch:
        total = reshaped(
            total, (*shape[:batch], shape[axis], *shape[batch:axis], *shape[axis + 1 :])
        )
    back = [*lead, *range(batch + 1, axis + 1), batch, *range(axis + 1, len(shape))]
    return transpose(total, back) if outer else total


def unpicked(g: Tensor, positions: Tensor, shape: Dims, axis: int) -> Tensor:
    """As `ungathered`, where each element has a position of its own along `axis`."""
    last = len(shape) - 1
    if axis >= last:
        return ungathered(g, positions, shape, last, last) if shape else g
    swap = [*range(axis), last, *range(axis + 1, last), axis]
    g, positions = transpose(g, swap), transpose(positions, swap)
    return transpose(ungathered(g, positions, tuple(shape[i] for i in swap), last, last), swap)


def moved_back(g: Tensor, shape: Dims, move: Linear) -> Tensor:
    """The gradient through a function that only moves elements, which moves positions too."""
    sources = move(positions_beside(g, shape))
    return reshaped(added_at(g.flatten(), sources.flatten(), dims.product(shape)), shape)


def of_extreme(g: Tensor, x: Tensor, out: Tensor, total: Linear, back: Linear) -> Tensor:
    """The gradient through the max or min of groups, which ties share evenly.

    `total` sums each group of a tensor like `x`, and `back` gives each member its group's element.
    """
    best = back(out)
    wins = (x == best) | (x.isnan() & best.isnan())
    return wins.where(back(g / total(wins.cast(g.dtype)).maximum(1)), 0)


def of_product(g: Tensor, x: Tensor, total: Linear, back: Linear, product: Linear) -> Tensor:
    """As `of_extreme`, for the product. The zeros' sum is 0, but carries the second derivative."""
    is_zero = x == 0
    rest, zeros = is_zero.where(1, x), is_zero.where(x, 0)
    others = back(total(is_zero.cast(g.dtype))) - is_zero.cast(g.dtype)
    factor = (others == 1).where(back(total(zeros)) - zeros, (others == 0).cast(g.dtype))
    return back(g * product(rest)) / rest * factor


def no_slope(*arguments: Any) -> Pulls:
    """The rule of a step function."""
    return [lambda g: zeros_beside(g, g._type.shape, g.dtype)] * (len(arguments) - 1)
