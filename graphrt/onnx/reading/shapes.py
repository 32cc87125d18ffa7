"""ONNX's ops that make tensors, or change their shape."""

import math
from collections.abc import Sequence
from typing import Any

from graphrt.core import dims, dtypes
from graphrt.core.shape import UnknownSize, public
from graphrt.onnx.elements import dtype_of
from graphrt.onnx.reading import READERS, known, reads
from graphrt.ops import layout, random
from graphrt.ops.creation import arange, full
from graphrt.ops.joining import concat, pad
from graphrt.ops.logic import where
from graphrt.ops.operands import as_sizes, as_tensor
from graphrt.tensor import Tensor, following


def reshaped(x: Tensor, sizes: Sequence[Any]) -> Tensor:
    """In sizes that stand for themselves."""
    return layout.reshaped(x, as_sizes("Reshape", "shape", sizes))


def _tensor(x: Any, dtype: dtypes.DType = dtypes.int64) -> Tensor:
    return as_tensor("an attribute", "its value", x, dtype)


@reads("Constant")
def _(
    value: Any = None, value_int: Any = None, value_ints: Any = None, value_float: Any = None,
    value_floats: Any = None, value_string: Any = None, value_strings: Any = None,
) -> Tensor:  # fmt: skip
    given = [value_int, value_ints, value_float, value_floats, value_string, value_strings]
    for at, x in enumerate(given):
        if x is not None:
            return _tensor(x, [dtypes.int64, dtypes.float32, dtypes.string][at // 2])
    return value


@reads("ConstantOfShape")
def _(shape: Tensor, value: Tensor | None = None) -> Tensor:
    return full(known.sizes(shape), 0.0 if value is None else value)


@reads("Range")
def _(start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    if start.dtype.kind == "i":
        first, last, step = (known.sizes(x)[0] for x in (start, limit, delta))
        return arange(first, last, step, start.dtype)
    first, last, step = (x.reshape([]).cast("float64") for x in (start, limit, delta))
    count = ((last - first) / step).ceil().clip(0).cast("int64")
    return (first + arange(known.evaluated(count), dtype="float64") * step).cast(start.dtype)


@reads("EyeLike")
def _(x: Tensor, dtype: int | None = None, k: int = 0) -> Tensor:
    return (_offsets(x) == k).cast(x.dtype if dtype is None else dtype_of(dtype))


@reads("Trilu")
def _(x: Tensor, k: Any = 0, upper: int = 1) -> Tensor:
    k = k.reshape([]) if isinstance(k, Tensor) else k
    blank = "" if x.dtype == dtypes.string else False
    return where(_offsets(x) >= k if upper else _offsets(x) <= k, x, blank)


def _offsets(x: Tensor) -> Tensor:
    """How far above the diagonal each element of a matrix is."""
    return arange(x.shape[-1]) - arange(x.shape[-2])[:, None]


def _drawn(normal: bool, shape: Any, dtype: dtypes.DType, offset: float, scale: float) -> Tensor:
    return (random.randn if normal else random.rand)(shape, dtype) * scale + offset


# A `seed` is refused: no other runtime's numbers could be repeated, and `gr.seed` serves.
READERS |= {
    "RandomUniform": lambda shape, dtype=1, low=0.0, high=1.0: _drawn(
        False, shape, dtype_of(dtype), low, high - low
    ),
    "RandomNormal": lambda shape, dtype=1, mean=0.0, scale=1.0: _drawn(
        True, shape, dtype_of(dtype), mean, scale
    ),
    "RandomUniformLike": lambda x, dtype=0, low=0.0, high=1.0: _drawn(
        False, x.shape, dtype_of(dtype) if dtype else x.dtype, low, high - low
    ),
    "RandomNormalLike": lambda x, dtype=0, mean=0.0, scale=1.0: _drawn(
        True, x.shape, dtype_of(dtype) if dtype else x.dtype, mean, scale
    ),
    "Shape": lambda x, start=0, end=None: following(_tensor(list(x.shape[start:end]))),
    "Size": layout.numel,
    "Concat": lambda *xs, axis: concat(xs, axis),
    "Tile": lambda x, repeats: x.tile(known.sizes(repeats)),
    "Transpose": lambda x, perm=None: x.T if perm is None else x.transpose(perm),
    "Flatten": lambda x, axis=1: reshaped(
        x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])]
    ),
}


@reads("Reshape")
def _(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    sizes = known.sizes(shape)
    if not allowzero or any(type(n) is int and n == -1 for n in sizes):
        return x.reshape(sizes)
    if not known.are_sizes(shape):  # the run may find a -1
        sizes = known.sizes(where(shape < 0, x.numel() // abs(shape.prod()).clip(1), shape))
    return reshaped(x, sizes)


@reads("Squeeze")
def _(x: Tensor, axes: Any = None) -> Tensor:
    if axes is None and not dims.known(x._type.shape):
        raise known.NeedsValue("a rank that only a run would know")
    listed = None if axes is None else known.numbers("axes", axes)
    return x.squeeze(listed)


@reads("Unsqueeze")
def _(x: Tensor, axes: Any) -> Tensor:
    listed = known.numbers("axes", axes)
    return x.unsqueeze(sorted(range(x.ndim + len(listed))[axis] for axis in listed))


@reads("Expand")
def _(x: Tensor, shape: Tensor) -> Tensor:
    """A size of 1 keeps the dim."""
    sizes = known.sizes(shape)
    sizes = [1] * (x.ndim - len(sizes)) + sizes
    for at, own in enumerate(x._type.shape, len(sizes) - x.ndim):
        if isinstance(size := sizes[at], UnknownSize) and own not in (1, size.dim):
            sizes[at] = where(_tensor(size) == 1, _tensor(public(own)), _tensor(size))
        elif type(size) is int and size == 1:
            sizes[at] = -1
    return x.expand(sizes)


@reads("Split")
def _(x: Tensor, split: Any = None, axis: int = 0, num_outputs: int = 0, outputs: int = 0) -> Any:
    if split is not None:
        return x.split(known.sizes(split), axis)
    size = known.evaluated((_tensor(x.shape[axis]) + (outputs - 1)) // outputs)
    return [x.slice([axis], [size * at], [size * (at + 1)]) for at in range(outputs)]


@reads("Slice")
def _(x: Tensor, starts: Tensor, ends: Tensor, axes: Any = None, steps: Any = None) -> Tensor:
    key, firsts = [slice(None)] * x.ndim, known.sizes(starts)
    axes = range(len(firsts)) if axes is None else known.numbers("axes", axes)
    steps = [1] * len(firsts) if steps is None else known.sizes(steps)
    for axis, start, end, step in zip(axes, firsts, known.sizes(ends), steps, strict=True):
        if not (type(step) is int and step > 0) and not (type(start) is int and start >= -1):
            start = _tensor(start).maximum(-_tensor(x.shape[axis]))  # backward, it is held at 0
        key[axis] = slice(start, end, step)
    return x[tuple(key)]


@reads("Pad")
def _(
    x: Tensor, pads: Tensor, value: Any = None, axes: Any = None, mode: str = "constant"
) -> Tensor:
    counts, fixed = known.sizes(pads), known.constant(pads)
    axes = range(x.ndim) if axes is None else known.numbers("axes", axes)
    pairs = {range(x.ndim)[axis]: counts[at :: len(axes)] for at, axis in enumerate(axes)}
    if mode == "constant" and fixed is not None and min(fixed, default=0) >= 0:
        listed = [n for axis in range(x.ndim) for n in pairs.get(axis, (0, 0))]
        return pad(x, listed, value=False if value is None else value)
    for axis, (before, after) in pairs.items():
        if not (type(before) is type(after) is int and before == after == 0):
            x = _padded(x, axis, _tensor(before), _tensor(after), mode, value)
    return x


def _padded(x: Tensor, axis: int, before: Tensor, after: Tensor, mode: str, value: Any) -> Tensor:
    """By any counts, of which negative ones first remove elements."""
    size = _tensor(x.shape[axis])
    first, length = (-before).clip(0), size + before.clip(None, 0) + after.clip(None, 0)
    at = arange(known.evaluated(size + before + after)) - before.clip(0)
    if mode == "constant":
        counts = [n * (each == axis) for each in range(x.ndim) for n in (0, 1)]
        x = pad(x, counts, value=False if value is None else value)
        return x.gather(where((at >= 0) & (at < length), at + first, size), axis)
    if mode == "reflect":
        at = length - 1 - abs(at % (2 * length - 2).clip(1) - (length - 1))
    elif mode not in ("edge", "wrap"):
        raise NotImplementedError(f"Pad with the mode {mode!r}")
    return x.gather(
        (at % length.clip(1) if mode == "wrap" else at.clip(0, length - 1)) + first, axis
    )


@reads("DepthToSpace")
def _(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, _, height, width), b = x.shape, blocksize
    depth = known.evaluated(_tensor(x.shape[1]) // (b * b))
    if mode == "DCR":
        x = reshaped(x, [n, b, b, depth, height, width]).transpose([0, 3, 4, 1, 5, 2])
    else:
        x = reshaped(x, [n, depth, b, b, height, width]).transpose([0, 1, 4, 2, 5, 3])
    return reshaped(x, [n, depth, height * b, width * b])


@reads("SpaceToDepth")
def _(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, depth, *area), b = x.shape, blocksize
    height, width = (known.evaluated(_tensor(size) // b) for size in area)
    perm = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    x = reshaped(x, [n, depth, height, b, width, b]).transpose(perm)
    return reshaped(x, [n, depth * b * b, height, width])
