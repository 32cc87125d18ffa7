"""ONNX's activations, normalisations and quantisation."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.dispatch import apply
from graphrt.nn import functional as F
from graphrt.onnx.elements import dtype_of
from graphrt.onnx.reading import READERS, known, reads
from graphrt.onnx.reading.numeric import peak_and_rest
from graphrt.onnx.reading.shapes import reshaped
from graphrt.ops.creation import arange, full_like
from graphrt.ops.logic import where
from graphrt.ops.reduction import PEAK
from graphrt.tensor import Tensor

READERS |= {
    "Gelu": lambda x, approximate="none": F.gelu(x, approximate),
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "Elu": lambda x, alpha=1.0: F.elu(x, alpha),
    "Softplus": lambda x: -F.log_sigmoid(-x),
    "PRelu": lambda x, slope: where(x < 0, x * slope, x),
}


def _softmax(x: Tensor, axis: int) -> Tensor:
    if x.dtype != dtypes.float16:
        return F.softmax(x, axis)
    powers = (x - apply(PEAK, (x,), (axis,), True)).exp()  # ONNX rounds each step
    return powers / powers.sum(axis, keepdim=True)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    peak, rest = peak_and_rest(_wide(x), (axis,))
    return (_wide(x) - peak - rest).cast(x.dtype)


def _one_hot_max(x: Tensor, axis: int) -> Tensor:
    places = arange(x.shape[axis])[(..., *[None] * (x.ndim - 1 - axis))]
    return (places == x.argmax(axis, True)).cast(x.dtype)


def _along(
    function: Callable[..., Tensor], x: Tensor, opset: int, axis: int | None = None
) -> Tensor:
    """Before opset 13, all the axes from `axis` on count as one."""
    axis = range(x.ndim)[(-1 if opset >= 13 else 1) if axis is None else axis]
    if opset >= 13 or axis == x.ndim - 1:
        return function(x, axis)
    return reshaped(function(x.flatten(axis), axis), x.shape)


for _name, _function in {
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "Hardmax": _one_hot_max,
}.items():
    READERS[_name] = functools.partial(_along, _function)


@reads("Dropout")
def _(x: Tensor, ratio: Any = 0.5, training: Any = False, seed: int = 0) -> tuple[Tensor, Tensor]:
    if known.numbers("a training_mode", training)[0] and known.numbers("a ratio", ratio)[0]:
        raise NotImplementedError("Dropout in training mode")
    return x, full_like(x, True, "bool")


def _wide(x: Tensor) -> Tensor:
    return x.cast(dtypes.accumulator(x.dtype))


def _standardised(x: Tensor, axes: list[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """With the mean, and the reciprocal of the deviation."""
    mean = x.mean(axes, True)
    gaps = x - mean
    factor = (gaps.square().mean(axes, True) + epsilon).rsqrt()
    return gaps * factor, mean, factor


@reads("LayerNormalization")
def _(
    x: Tensor, scale: Tensor, bias: Tensor | None = None,
    axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1,
) -> tuple[Tensor, ...]:  # fmt: skip
    y, *rest = _standardised(_wide(x), list(range(x.ndim))[axis:], epsilon)
    y = y.cast(x.dtype) * scale
    return y if bias is None else y + bias, *(each.cast(dtype_of(stash_type)) for each in rest)


def _by_channel(x: Tensor, *vectors: Tensor) -> list[Tensor]:
    return [each[(..., *[None] * (x.ndim - 2))] for each in vectors]


@reads("InstanceNormalization")
def _(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    scale, bias = _by_channel(x, scale, bias)
    return (_standardised(_wide(x), list(range(2, x.ndim)), epsilon)[0] * scale + bias).cast(
        x.dtype
    )


@reads("BatchNormalization")
def _(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, outputs: int,
    epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0,
) -> list[Tensor]:  # fmt: skip
    if outputs > 1 and not training_mode:
        raise NotImplementedError("BatchNormalization that trains, before opset 14")
    running, axes = [], [0, *range(2, x.ndim)]
    if training_mode:
        seen = _wide(x).mean(axes), _wide(x).var(axes, unbiased=False)
        pairs = zip((mean, variance), seen)
        running = [(old * momentum + new * (1 - momentum)).cast(old.dtype) for old, new in pairs]
        mean, variance = seen
    mean, factor, bias = _by_channel(x, mean, scale * (_wide(variance) + epsilon).rsqrt(), bias)
    return [((_wide(x) - mean) * factor + bias).cast(x.dtype), *running]


@reads("LpNormalization")
def _(x: Tensor, axis: int = -1, p: int = 2) -> Tensor:
    norms = _wide(x).norm(p, axis, True)
    return where(norms == 0, 0, x / norms).cast(x.dtype)


def _spread(x: Tensor, given: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or a zero point, ready to broadcast with `x`."""
    if block_size:
        return given.gather(arange(x.shape[axis]) // block_size, axis)
    if given._type.shape in ((), (1,)):
        return given.reshape([])
    return given[(..., *[None] * (x.ndim - 1 - range(x.ndim)[axis]))]


def _saturated(x: Tensor, zero: Any, dtype: DType) -> Tensor:
    limits = np.iinfo(dtype)
    return (_wide(x).round() + zero).clip(limits.min, limits.max).cast(dtype)


@reads("QuantizeLinear")
def _(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, axis: int = 1, block_size: int = 0,
    output_dtype: int = 0, precision: int = 0, saturate: int = 1,
) -> Tensor:  # fmt: skip
    dtype = (
        zero.dtype if zero is not None else dtype_of(output_dtype) if output_dtype else dtypes.uint8
    )
    exact = dtype_of(precision) if precision else scale.dtype
    quotient = x.cast(exact) / _spread(x, scale, axis, block_size).cast(exact)
    return _saturated(quotient, 0 if zero is None else _spread(x, zero, axis, block_size), dtype)


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    return x.cast("int32") if zero is None else x.cast("int32") - zero.cast("int32")


@reads("DequantizeLinear")
def _(
    x: Tensor, scale: Tensor, zero: Tensor | None = None,
    axis: int = 1, block_size: int = 0, output_dtype: int = 0,
) -> Tensor:  # fmt: skip
    steps = _centred(x, zero if zero is None else _spread(x, zero, axis, block_size))
    real = steps.cast("float32") * _wide(_spread(x, scale, axis, block_size))
    return real.cast(dtype_of(output_dtype) if output_dtype else scale.dtype)


@reads("DynamicQuantizeLinear")
def _(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = (apply(PEAK, (side,), None, False).clip(0) for side in (-x, x))
    scale = where(high + low > 0, (high + low) / 255, 1)
    zero = _saturated(low / scale, 0, dtypes.uint8)
    return _saturated(x / scale, zero, dtypes.uint8), scale, zero


def _of_rows(x: Any) -> Any:
    return x[:, None] if x is not None and x._type.shape not in ((), (1,)) and x.ndim == 1 else x


@reads("MatMulInteger")
def _integer_product(a: Tensor, b: Tensor, a_zero: Any = None, b_zero: Any = None) -> Tensor:
    """float64 holds every such sum exactly, and its product is far faster than that of integers."""
    x, y = _centred(a, _of_rows(a_zero)).cast("float64"), _centred(b, b_zero).cast("float64")
    return (x @ y).cast("int64").cast("int32")


@reads("QLinearMatMul")
def _(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor,
    scale: Tensor, zero: Tensor,
) -> Tensor:  # fmt: skip
    factor = _wide(_of_rows(a_scale)) * b_scale / _of_rows(scale)
    return _saturated(_integer_product(a, b, a_zero, b_zero) * factor, _of_rows(zero), zero.dtype)
