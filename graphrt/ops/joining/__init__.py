"""Joining, splitting, repeating, flipping and padding."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory, threads
from graphrt.core import dims, dtypes
from graphrt.core.arguments import are_axes, as_axis, as_int, check_choice, is_axis
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import Array
from graphrt.core.registry import Launch, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.adjoints import moved_back, zeros_beside
from graphrt.ops.elementwise import cast
from graphrt.ops.indexing import READ, WHOLE
from graphrt.ops.layout import reshaped, unsqueeze
from graphrt.ops.operands import (
    Pulls,
    SizeLike,
    SizesLike,
    TensorLike,
    as_scalar,
    as_size,
    as_sizes,
    as_tensor,
    check_sizes,
)
from graphrt.ops.promotion import common_dtype
from graphrt.ops.reduction import AxesLike, as_axes
from graphrt.tensor import Tensor, method

MAX_SECTIONS = 1 << 20
_PAD_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def concat(x: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Tensors joined along `axis`, in the dtype that they promote to.

    >>> gr.concat([gr.to_tensor([1]), gr.to_tensor([2, 3])])
    Tensor([1, 2, 3], int64[3])
    """
    if isinstance(x, list | tuple) and x and isinstance(x[0], Tensor) and x[0].is_sparse():
        return x[0]._concat(x, axis)
    parts = _as_parts("concat", x)
    return apply(CONCAT, parts, as_axis("concat", axis, parts[0].ndim), "concat")


def stack(x: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new `axis`.

    >>> gr.stack([gr.to_tensor([1, 2]), gr.to_tensor([3, 4])], 1).tolist()
    [[1, 3], [2, 4]]
    """
    parts = _as_parts("stack", x)
    axis = as_axis("stack", axis, parts[0].ndim + 1)
    if any(part.ndim != parts[0].ndim for part in parts):
        raise ValueError(f"stack: the shapes must be equal; got {[str(p._type) for p in parts]}")
    return apply(CONCAT, [unsqueeze(part, axis) for part in parts], axis, "stack")


@method
def split(x: TensorLike, num_or_sections: int | Sequence[SizeLike], axis: int = 0) -> list[Tensor]:
    """`x` cut along `axis` into so many equal parts, or into these sizes, of which one may be -1.

    >>> [part.tolist() for part in gr.split(gr.arange(5), [2, -1])]
    [[0, 1], [2, 3, 4]]
    """
    x = as_tensor("split", "x", x)
    sections: Any = num_or_sections
    if isinstance(sections, list | tuple):
        sections = tuple(as_size("split", "each section", size) for size in sections)
    else:
        sections = as_int("split", "num_or_sections", sections)
    parts = apply(SPLIT, (x,), sections, as_axis("split", axis, x.ndim))
    return list(parts) if isinstance(parts, tuple) else [parts]


@method
def tile(x: TensorLike, repeat_times: SizesLike) -> Tensor:
    """`x` repeated along its last axes, or along new first ones.

    >>> gr.tile(gr.to_tensor([1, 2]), [2, 2]).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    return apply(TILE, (as_tensor("tile", "x", x),), as_sizes("tile", "repeat_times", repeat_times))


@method
def expand(x: TensorLike, shape: SizesLike) -> Tensor:
    """`x` broadcast to `shape`, in which -1 keeps a dim.

    >>> gr.expand(gr.to_tensor([1, 2]), [2, -1]).tolist()
    [[1, 2], [1, 2]]
    """
    return apply(EXPAND, (as_tensor("expand", "x", x),), as_sizes("expand", "shape", shape))


@method
def flip(x: TensorLike, axis: AxesLike) -> Tensor:
    """`x` in reverse order along some axes."""
    x = as_tensor("flip", "x", x)
    return apply(
        FLIP,
        (x,),
        () if isinstance(axis, list | tuple) and not axis else as_axes("flip", axis, x.ndim),
    )


def pad(x: TensorLike, pad: SizesLike, mode: str = "constant", value: TensorLike = 0.0) -> Tensor:
    """`x` with elements added before and after its axes.

    Args:
        pad: pairs of counts. With one for each axis they run from the first axis; with fewer, from
            the last backward.
        mode: "constant", "reflect", "replicate" or "circular".

    >>> gr.nn.functional.pad(gr.to_tensor([1, 2]), [1, 2], value=9)
    Tensor([9, 1, 2, 9, 9], int64[5])
    """
    x, counts = as_tensor("pad", "x", x), as_sizes("pad", "pad", pad)
    if len(counts) % 2 or len(counts) > 2 * x.ndim:
        raise ValueError(f"pad: pad must hold up to {x.ndim} pairs of counts; got {list(counts)}")
    check_choice("pad", "mode", mode, ["constant", *_PAD_MODES])
    pairs = tuple(zip(counts[::2], counts[1::2]))
    if len(pairs) < x.ndim:
        pairs = ((0, 0),) * (x.ndim - len(pairs)) + pairs[::-1]
    value = "" if x.dtype == dtypes.string and not isinstance(value, str | Tensor) else value
    fill = cast(as_scalar("pad", "value", as_tensor("pad", "value", value, x.dtype)), x.dtype)
    return apply(PAD, (x, fill), pairs, mode)


def _as_parts(op: str, x: Sequence[TensorLike]) -> list[Tensor]:
    if not isinstance(x, list | tuple) or not x:
        raise (ValueError if isinstance(x, list | tuple) else TypeError)(
            f"{op}: x must be a list of one or more tensors; got {type(x).__name__}"
        )
    return [as_tensor(op, "each of x", part) for part in x]


@register_op("concat", attrs=("axis", "op"), package=__name__)
def CONCAT(*arguments: Any) -> TensorType:
    *parts, axis, op = arguments
    shape = parts[0].shape
    for part in parts:
        others = (dims.differ(a, b) for i, (a, b) in enumerate(zip(shape, part.shape)) if i != axis)
        if not shape or part.ndim != len(shape) or any(others):
            raise ValueError(
                f"{op}: the shapes must agree but for axis {axis}; got {parts[0]} and {part}"
            )
        shape = tuple(map(dims.merge, shape, part.shape))
    dtype = functools.reduce(
        lambda a, b: common_dtype(op, [TensorType((), a), TensorType((), b)]),
        {p.dtype for p in parts},
    )
    return TensorType(
        (*shape[:axis], sum(part.shape[axis] for part in parts), *shape[axis + 1 :]), dtype
    )


CONCAT.assumes(lambda x, *rest: is_axis(rest[-2], x.ndim))


@CONCAT.kernel("cpu", staged=True)
def _concat(out: TensorType, *arguments: Any) -> Launch:
    *types, axis, _ = arguments

    def in_threads(*parts: Array) -> Array:
        result, start = memory.empty(out.sizes, out.dtype), 0
        for part in parts:
            memory.assign(
                result[(slice(None),) * axis + (slice(start, start + part.shape[axis]),)], part
            )
            start += part.shape[axis]
        return result

    is_plain = all(x.dtype == out.dtype != dtypes.string for x in types)
    if is_plain and out.nbytes >= 16 * threads.GRAIN * len(types):
        return in_threads
    return lambda *parts: np.concatenate(
        parts, axis, memory.empty(out.sizes, out.dtype), casting="unsafe"
    )


@register_op("split", package=__name__)
def SPLIT(x: TensorType, sections: int | Dims, axis: int) -> TensorType | tuple[TensorType, ...]:
    length = x.shape[axis] if x.shape else -1
    if isinstance(sections, int):
        if sections > MAX_SECTIONS:
            raise ValueError(f"split: it can give up to {MAX_SECTIONS} parts; got {sections}")
        size = dims.divide(length, sections) if dims.known([length]) else dims.fresh()
        sizes = [size] * sections if size is not None else []
    elif any(dims.symbols_in(sections)):  # any of which may be the -1
        sizes = [size if isinstance(size, int) and size >= 0 else dims.fresh() for size in sections]
    else:
        rest = length - sum(size for size in sections if size != -1)
        sizes = [rest if size == -1 else size for size in sections]
        sizes = [] if sections.count(-1) > 1 or dims.differ(sum(sizes), length) else sizes
    if not sizes or any(dims.exceeds(0, size) for size in sizes):
        raise ValueError(f"split: cannot cut axis {axis} of {x} into {sections}")
    parts = tuple(TensorType((*x.shape[:axis], n, *x.shape[axis + 1 :]), x.dtype) for n in sizes)
    return parts if len(parts) > 1 else parts[0]


SPLIT.assumes(lambda x, sections, axis: is_axis(axis, x.ndim))


@SPLIT.kernel("cpu", staged=True)
def _split(outs: Any, x: TensorType, sections: int | Dims, axis: int) -> Launch:
    if isinstance(outs, TensorType):
        return memory.copy
    cuts = list(itertools.accumulate(part.sizes[axis] for part in outs[:-1]))
    return lambda x: tuple(map(memory.copy, np.split(x, cuts, axis)))


def _aligned(a: Dims, b: Dims) -> list[tuple[Dim, Dim]]:
    return list(itertools.zip_longest(a[::-1], b[::-1], fillvalue=1))[::-1]


@register_op("tile", package=__name__)
def TILE(x: TensorType, repeats: Dims) -> TensorType:
    check_sizes("tile", "repeat_times", repeats)
    return TensorType(tuple(times * size for times, size in _aligned(repeats, x.shape)), x.dtype)


def tile_shapes(x: TensorType, repeats: Dims) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape of `x` with a 1 before each axis, and with the count of its repeats there."""
    pairs: Any = _aligned(repeats, x.shape)
    spaced = tuple(n for _, size in pairs for n in (1, size))
    return spaced, tuple(n for pair in pairs for n in pair)


@TILE.kernel("cpu", staged=True)
def _tile(out: TensorType, x: TensorType, repeats: Dims) -> Launch:
    spaced, grown = tile_shapes(x, repeats)
    return lambda x: memory.copy(np.broadcast_to(x.reshape(spaced), grown)).reshape(out.sizes)


@register_op("expand", package=__name__)
def EXPAND(x: TensorType, shape: Dims) -> TensorType:
    added = len(shape) - x.ndim
    sizes = (
        *shape[:added],
        *(old if new == -1 else new for old, new in zip(x.shape, shape[added:])),
    )
    if (
        added < 0
        or any(dims.exceeds(0, size) for size in sizes)
        or any(
            dims.differ(old, 1) and dims.differ(old, new)
            for old, new in zip(x.shape, sizes[added:])
        )
    ):
        raise ValueError(f"expand: cannot broadcast {x} to {list(shape)}")
    return TensorType(
        tuple(n if isinstance(n, int) or n in x.shape else dims.fresh() for n in sizes), x.dtype
    )


@EXPAND.kernel("cpu", staged=True)
def _expand(out: TensorType, x: TensorType, shape: Dims) -> Launch:
    return lambda x: memory.copy(np.broadcast_to(x, out.sizes))


@register_op("flip", package=__name__)
def FLIP(x: TensorType, axes: tuple[int, ...] | None) -> TensorType:
    return x


FLIP.assumes(lambda x, axes: axes is None or are_axes(axes, x.ndim))


FLIP.kernel("cpu")(lambda x, axes: memory.copy(np.flip(x, axes) if x.ndim else x))


@register_op("pad", package=__name__)
def PAD(x: TensorType, value: TensorType, pairs: tuple[Dims, ...], mode: str) -> TensorType:
    for size, pair in zip(x.shape, pairs):
        check_sizes("pad", "pad", pair)
        most = {"reflect": size - 1, "circular": size}.get(
            mode, 0 if mode != "constant" and size == 0 else None
        )
        if most is not None and any(count != 0 and dims.exceeds(count, most) for count in pair):
            raise ValueError(f"pad: an axis of {size} is too short to {mode} by {list(pair)}")
    return TensorType(tuple(size + sum(pair) for size, pair in zip(x.shape, pairs)), x.dtype)


@PAD.assumes
def _(x: TensorType, value: TensorType, pairs: tuple[Dims, ...], mode: str) -> bool:
    is_paired = list(map(len, pairs)) == [2] * x.ndim
    return is_paired and value == TensorType((), x.dtype) and mode in ("constant", *_PAD_MODES)


@PAD.kernel("cpu", staged=True)
def _pad(out: TensorType, x: TensorType, value: TensorType, pairs: Any, mode: str) -> Launch:
    inside = tuple(slice(before, before + size) for size, (before, _) in zip(x.sizes, pairs))

    def constant(x: Array, value: Array) -> Array:
        result = memory.empty(out.sizes, out.dtype)
        if x.nbytes < memory.MIN_RECYCLED_BYTES or x.dtype == dtypes.string:
            result[inside] = x
        else:
            memory.assign(result[inside], x)
        for axis, span in enumerate(inside):
            for border in slice(span.start), slice(span.stop, None):
                result[(*inside[:axis], border)] = value
        return result

    return (
        constant
        if mode == "constant" or not pairs
        else lambda x, _: np.pad(x, pairs, _PAD_MODES[mode])
    )


def _part(g: Tensor, spans: dict[int, tuple[Dim, Dim]]) -> Tensor:
    """So many elements from a first one, along some axes."""
    ends = (spans.get(axis, (0, n)) for axis, n in enumerate(g._type.shape))
    starts, sizes = zip(*ends)
    key = tuple(
        (start, start + size, None) if axis in spans else WHOLE
        for axis, (start, size) in enumerate(zip(starts, sizes))
    )
    return reshaped(apply(READ, (g,), key), sizes)


@CONCAT.gradient
def _(out: Tensor, *arguments: Any) -> Pulls:
    *parts, axis, _ = arguments
    sizes = [part._type.shape[axis] for part in parts]
    spans = zip(itertools.accumulate(sizes, initial=0), sizes)
    return [functools.partial(_part, spans={axis: span}) for span in spans]


@SPLIT.gradient
def _(out: Any, x: Tensor, sections: Any, axis: int) -> Pulls:
    return (lambda g: concat(g, axis) if isinstance(g, tuple) else g,)


@TILE.gradient
def _(out: Tensor, x: Tensor, repeats: Dims) -> Pulls:
    shape, grown = x._type.shape, tile_shapes(x._type, repeats)[1]
    return (lambda g: reshaped(reshaped(g, grown).sum(list(range(0, len(grown), 2))), shape),)


@PAD.gradient
def _(out: Tensor, x: Tensor, value: Tensor, pairs: Any, mode: str) -> Pulls:
    shape = x._type.shape

    def padded(x: Tensor, fill: int) -> Tensor:
        return apply(PAD, (x, as_tensor("pad", "value", fill, x.dtype)), pairs, mode)

    if mode != "constant" or not shape:
        return (lambda g: moved_back(g, shape, lambda at: padded(at, 0)),)
    inside = {axis: (pair[0], size) for axis, (pair, size) in enumerate(zip(pairs, shape))}
    return lambda g: _part(g, inside), lambda g: padded(
        zeros_beside(g, shape, dtypes.bool_), 1
    ).where(g, 0)


EXPAND.passes_gradient()
FLIP.gradient(lambda out, x, axes: (lambda g: apply(FLIP, (g,), axes),))
