"""Affine int8 quantisation, and the ops that work on its elements directly."""

import functools
from typing import Any

import numpy as np

from graphrt.composites.picking import take_along_axis
from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_axis
from graphrt.core.registry import Op, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.jit import fused
from graphrt.layouts.quantized import RULES, Quantized
from graphrt.ops import arithmetic
from graphrt.ops.arithmetic import clip, floor, maximum
from graphrt.ops.composite import written_in_ops
from graphrt.ops.elementwise import cast
from graphrt.ops.gather import GATHER, resolve_axes
from graphrt.ops.indexing import READ, WHOLE, without_ellipsis
from graphrt.ops.joining import EXPAND
from graphrt.ops.layout import FLATTEN, RESHAPE, TRANSPOSE, UNIT_DIMS
from graphrt.ops.logic import isfinite, where
from graphrt.ops.operands import TensorLike, as_tensor
from graphrt.ops.reduction import PEAK
from graphrt.ops.sort import ARGSORT, SORT, TOPK
from graphrt.tensor import Tensor, method_of

LOWEST, HIGHEST = -128, 127
_FLOAT32 = np.finfo(np.float32)


def quantize(x: TensorLike, axis: int | None = None) -> Quantized:
    """`x` as int8 over a range that includes 0: one for all, or one for each slice along `axis`.

    It has `scale`, `zero_point`, `int_repr()` and `dequantize()`. NaN or inf is a ValueError.

    >>> q = gr.quantize([0.0, 1.0, 255.0])
    >>> q.int_repr().tolist(), q.scale.item(), q.dequantize().tolist()
    ([-128, -127, 127], 1.0, [0.0, 1.0, 255.0])
    """
    x = as_tensor("quantize", "x", x)
    if x.dtype.kind not in "biuf":
        raise TypeError(f"quantize: x must hold real numbers; got {x._type}")
    axes = () if axis is None or not x.ndim else (as_axis("quantize", axis, x.ndim),)
    x = cast(x, dtypes.float32)
    low, high = _bounds(x, axes)
    return within(x, low, high, axes)


@fused
def _bounds(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    others = tuple(axis for axis in range(x.ndim) if axis not in axes)
    low, high = (apply(PEAK, (side,), others, True) if others else side for side in (-x, x))
    return -maximum(low, 0), maximum(high, 0)


def within(x: Tensor, low: Tensor, high: Tensor, axes: tuple[int, ...]) -> Quantized:
    """`x` quantised over these ranges, which have its rank. What lies outside them saturates."""
    scale, zero = _parameters(finite(low), finite(high))
    return Quantized(
        cast(_levels(x, scale, zero), dtypes.int8), scale, cast(zero, dtypes.int8), axes
    )


@fused
def _parameters(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    step = (cast(high, dtypes.float64) - low) / (HIGHEST - LOWEST)
    scale = cast(where(step > 0, maximum(step, float(_FLOAT32.tiny)), 1), dtypes.float32)
    return scale, clip(arithmetic.round(LOWEST - low / scale), LOWEST, HIGHEST)


@fused
def _levels(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    most = floor(float(_FLOAT32.max) * (1 - 2**-20) / scale)  # further steps would come back as inf
    return clip(clip(arithmetic.round(x / scale), -most, most) + zero, LOWEST, HIGHEST)


def finite(x: Tensor) -> Tensor:
    return apply(FINITE, (x,))


@register_op("quantize", aliases=True)
def FINITE(x: TensorType) -> TensorType:
    return x


FINITE.assumes(lambda x: x.dtype == dtypes.float32)


@written_in_ops(FINITE)
def _finite(x: Tensor) -> Tensor:
    if not isfinite(x).all():
        raise ValueError("quantize: the data must be finite in float32; got NaN or inf")
    return x


def dequantize(x: Quantized) -> Tensor:
    """The float32 numbers that the elements stand for."""
    return _real(x._values, x._scale, x._zero)


@fused
def _real(values: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return (cast(values, dtypes.float32) - cast(zero, dtypes.float32)) * scale


def real(x: Tensor) -> Tensor:
    return dequantize(x) if isinstance(x, Quantized) else x


method_of(Quantized, dequantize=dequantize)


def _varying(x: Quantized, axes: Any) -> Quantized:
    """`x` with its parameters repeated along more axes."""
    if set(axes) <= set(x._axes):
        return x
    axes = tuple(sorted({*axes, *x._axes}))
    shape = tuple(size if axis in axes else 1 for axis, size in enumerate(x._type.shape))
    return Quantized(x._values, *(apply(EXPAND, (p,), shape) for p in (x._scale, x._zero)), axes)  # type: ignore[call-arg]


def _on_each(op: Op, x: Quantized, attrs: Any, axes: Any) -> Quantized:
    values, scale, zero = (apply(op, (part,), *attrs) for part in x._components().values())
    return Quantized(values, scale, zero, tuple(axes))


def _beside(values: Tensor, x: Quantized, sources: dict[int, int]) -> Quantized:
    """New elements with the parameters of `x`, whose axes are now at the keys of `sources`."""
    axes = tuple(sources.get(axis) for axis in range(values.ndim))
    scale, zero = (apply(UNIT_DIMS, (part,), axes) for part in (x._scale, x._zero))
    return Quantized(values, scale, zero, tuple(sources))


def _gather(x: Quantized, index: Tensor, axis: int | None, batch_dims: int, op: str) -> Quantized:
    values = apply(GATHER, (x._values, index), axis, batch_dims, op)
    axis, batch = resolve_axes(x._type, index._type, axis, batch_dims)
    added = index.ndim - batch
    moved = {at + (added - 1) * (at > axis): at for at in x._axes if at != axis}
    if axis not in x._axes:
        return _beside(values, x, moved)
    x = _varying(x, range(batch))
    scale, zero = (apply(GATHER, (part, index), axis, batch, op) for part in (x._scale, x._zero))
    return Quantized(
        values, scale, zero, tuple(sorted({*moved, *range(batch), *range(axis, axis + added)}))
    )


def _reshape(op: Op, x: Quantized, *attrs: Any) -> Quantized:
    """Parameters stay as they are where their axes do, counted from the front or from the back."""
    values = apply(op, (x._values,), *attrs)
    old, new = x._type.shape, values._type.shape
    first, last = (x._axes[0], x._axes[-1] + 1) if x._axes else (0, 0)
    if old[:last] == new[:last]:
        return _beside(values, x, {axis: axis for axis in x._axes})
    if old[first:] == new[first - len(old) :]:
        return _beside(values, x, {axis + len(new) - len(old): axis for axis in x._axes})
    return _on_each(op, _varying(x, range(x.ndim)), attrs, range(len(new)))


def _rearrange(op: Op, x: Quantized, sources: tuple[int | None, ...]) -> Quantized:
    return _on_each(op, x, (sources,), (at for at, axis in enumerate(sources) if axis in x._axes))


def _read(x: Quantized, *arguments: Any) -> Quantized:
    *tensors, key = arguments
    values = apply(READ, (x._values, *tensors), key)
    if not x._axes:
        return _beside(values, x, {})
    key, axis, given, picks = (
        without_ellipsis(key, x._type, [t._type for t in tensors], ("...",)),
        0,
        iter(tensors),
        [],
    )
    own: list[
        Any
    ] = []  # the key for the parameters, which takes the one element of a constant axis
    for item in key:
        index = next(given) if item == "tensor" else None
        count = (
            0
            if item in (None, "...")
            else index.ndim
            if index is not None and index.dtype == dtypes.bool_
            else 1
        )
        if index is not None and index.dtype == dtypes.bool_:
            x = _varying(x, range(axis, axis + count))
        elif count and axis not in x._axes:
            item, index = (
                (item, index * 0)
                if index is not None
                else (WHOLE if isinstance(item, tuple) else 0, None)
            )
        own.append(item)
        picks += [] if index is None else [index]
        axis += count
    scale, zero = (apply(READ, (part, *picks), tuple(own)) for part in (x._scale, x._zero))
    # Which axes vary shows where every size that may is unknown.
    marked = TensorType(
        tuple(dims.fresh() if at in x._axes else 1 for at in range(x.ndim)), x.dtype
    )
    unknown = (TensorType(tuple(dims.fresh() for _ in range(t.ndim)), t.dtype) for t in picks)
    shape = READ.infer(marked, *unknown, tuple(own)).shape  # type: ignore[union-attr]
    return Quantized(values, scale, zero, tuple(at for at, size in enumerate(shape) if size != 1))


def _comparable(x: Quantized, axis: int) -> Tensor:
    """Elements with one scale are in the order of their numbers."""
    return dequantize(x) if axis in x._axes else x._values


def _taken(x: Quantized, positions: Tensor, axis: int) -> Quantized:
    parts = _varying(x, range(x.ndim))._components().values()
    values, scale, zero = (take_along_axis(part, positions, axis) for part in parts)
    return Quantized(values, scale, zero, tuple(range(x.ndim)))


def _sort(x: Quantized, axis: int, descending: bool) -> Quantized:
    if axis in x._axes:
        return _taken(x, dequantize(x).argsort(axis, descending), axis)
    return x._with_values(apply(SORT, (x._values,), axis, descending))


def _topk(x: Quantized, k: Any, rule: str, axis: int, largest: bool, dtype: Any) -> Any:
    values, positions = apply(TOPK, (_comparable(x, axis),), k, rule, axis, largest, dtype)
    if axis in x._axes:
        return _taken(x, cast(positions, dtypes.int64), axis), positions
    return x._with_values(values), positions


RULES.update({GATHER: _gather, READ: _read, SORT: _sort, TOPK: _topk})
RULES[ARGSORT] = lambda x, axis, *attrs: apply(ARGSORT, (_comparable(x, axis),), axis, *attrs)
RULES.update({op: functools.partial(_reshape, op) for op in (RESHAPE, FLATTEN)})
RULES.update({op: functools.partial(_rearrange, op) for op in (TRANSPOSE, UNIT_DIMS)})
