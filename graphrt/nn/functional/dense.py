"""Activations and normalisations. They are written in other ops, and fuse eagerly."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt.composites.statistics import in_floats, norm
from graphrt.core import dtypes
from graphrt.core.arguments import as_axis, as_flag, as_int, as_number, check_choice
from graphrt.core.dtypes import DTypeLike
from graphrt.core.shape import public
from graphrt.dispatch import apply, beside
from graphrt.jit import fused
from graphrt.layouts.handles import SparseTensor
from graphrt.layouts.scipy_io import as_operand
from graphrt.ops import reduction
from graphrt.ops.arithmetic import maximum, relu, rsqrt, square
from graphrt.ops.checks import shaped
from graphrt.ops.creation import ones
from graphrt.ops.elementwise import cast
from graphrt.ops.functions import erf, exp, log, sigmoid
from graphrt.ops.logic import where
from graphrt.ops.matmul import matmul
from graphrt.ops.operands import (
    TensorLike,
    as_sizes,
    as_tensor,
    check_ordered,
)
from graphrt.ops.random.dropout import dropped
from graphrt.ops.reduction import AxesLike, as_axes
from graphrt.tensor import Tensor


def gelu(x: TensorLike, approximate: bool | str = False) -> Tensor:
    """`x` times the normal distribution function of `x`; if `approximate`, by tanh."""
    by_tanh = (
        {"none": False, "tanh": True}.get(approximate) if type(approximate) is str else approximate
    )
    return _gelu(as_tensor("gelu", "x", x), as_flag("gelu", "approximate", by_tanh))


@fused
def _gelu(x: Tensor, approximate: bool) -> Tensor:
    x, dtype = _real_floats("gelu", x)
    if approximate:  # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel
        return cast(x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)), dtype)
    return cast(0.5 * x * (1 + erf(x * math.sqrt(0.5))), dtype)


def leaky_relu(x: TensorLike, negative_slope: float = 0.01) -> Tensor:
    """`x`, times `negative_slope` where it is not positive."""
    return _leaky(as_tensor("leaky_relu", "x", x), negative_slope)


@fused
def _leaky(x: Tensor, slope: float) -> Tensor:
    return where(x > 0, x, x * slope)


def relu6(x: TensorLike) -> Tensor:
    """`x` held between 0 and 6."""
    return _relu6(as_tensor("relu6", "x", x))


@fused
def _relu6(x: Tensor) -> Tensor:
    return where(x >= 6, 6, relu(x))


def elu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, and elsewhere `alpha * expm1(x)`."""
    x = as_tensor("elu", "x", x)
    return where(x > 0, x, where(x > 0, 0, x).expm1() * alpha)


def silu(x: TensorLike) -> Tensor:
    """`x * sigmoid(x)`."""
    return _silu(as_tensor("silu", "x", x))


@fused
def _silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


def softplus(x: TensorLike, beta: float = 1, threshold: float = 20) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is past `threshold`."""
    x, beta = as_tensor("softplus", "x", x), as_number("softplus", "beta", beta)
    return where(x * beta > threshold, x, -log_sigmoid(x * -beta) / beta)


def log_sigmoid(x: TensorLike) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    x = as_tensor("log_sigmoid", "x", x)
    return where(x < 0, x, 0) - exp(where(x < 0, x, -x)).log1p()


def dropout(
    x: TensorLike,
    p: float = 0.5,
    axis: AxesLike = None,
    training: bool = True,
    mode: str = "upscale_in_train",
) -> Tensor:
    """`x`, or the entries of a sparse `x`, with each set to 0 by chance `p` while `training`.

    Args:
        axis: the axes along which the choices differ; by default all.
        mode: "upscale_in_train" divides the rest by `1 - p`, and "downscale_in_infer" multiplies by
            that when not training.
    """
    op = "dropout"
    if isinstance(x, SparseTensor) and axis is None:
        return x._with_values(dropout(x._values, p, None, training, mode))
    x = as_tensor(op, "x", x)
    if not isinstance(p, int | float | np.floating) or not 0 <= p <= 1:
        raise ValueError(f"{op}: p must be a number in [0, 1]; got {p!r}")
    check_choice(op, "mode", mode, ["upscale_in_train", "downscale_in_infer"])
    p = float(p)
    scales = (1 / (1 - p or 1), 1.0) if mode == "upscale_in_train" else (1.0, 1 - p)
    if not (p and as_flag(op, "training", training)):
        return x._handle() if scales[1] == 1 else x * scales[1]
    if (axes := as_axes(op, axis, x.ndim)) is None:
        return dropped(x, p, scales)
    with beside(op, x):
        shape = [public(size) if at in axes else 1 for at, size in enumerate(x._type.shape)]
        return x * dropped(ones(shape, x.dtype), p, scales)


def softmax(x: TensorLike, axis: int = -1, dtype: DTypeLike | None = None) -> Tensor:
    """`exp(x)` scaled to add up to 1 along `axis`, after a cast to `dtype` if that is given.

    >>> gr.nn.functional.softmax(gr.to_tensor([1000.0, 1000.0]))
    Tensor([0.5, 0.5], float32[2])
    """
    return _softmax("softmax", as_tensor("softmax", "x", x), as_int("softmax", "axis", axis), dtype)


def log_softmax(x: TensorLike, axis: int = -1, dtype: DTypeLike | None = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return _softmax(
        "log_softmax", as_tensor("log_softmax", "x", x), as_int("softmax", "axis", axis), dtype
    )


@fused
def _softmax(op: str, x: Tensor, axis: int, wanted: DTypeLike | None) -> Tensor:
    x, dtype = _real_floats(op, x if wanted is None else cast(x, wanted))
    axes = (as_axis(op, axis, x.ndim),) if x.ndim else None
    shifted = x - apply(reduction.PEAK, (x.detach(),), axes, True)
    powers = exp(shifted)
    total = reduction.sum(powers, axes, keepdim=True)
    return cast(powers * (1 / total) if op == "softmax" else shifted - log(total), dtype)


def layer_norm(
    x: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike = None,
    bias: TensorLike = None,
    epsilon: float = 1e-5,
) -> Tensor:
    """`x` with mean 0 and variance 1 over its last dims, times `weight` and plus `bias`.

    >>> gr.nn.functional.layer_norm(gr.to_tensor([[1.0, 3.0]]), 2, epsilon=0).tolist()
    [[-1.0, 1.0]]
    """
    op, listed = "layer_norm", isinstance(normalized_shape, list | tuple)
    shape = as_sizes(op, "normalized_shape", normalized_shape if listed else [normalized_shape])
    named = {"x": x, "weight": weight, "bias": bias}
    tensors = {name: None if t is None else as_tensor(op, name, t) for name, t in named.items()}
    for name, factor in list(tensors.items())[1:]:
        if factor is not None and factor.ndim == 1 < len(shape):  # Paddle's are flat
            tensors[name] = factor.reshape(list(map(public, shape)))
    checked = (
        t if t is None else shaped(op, name, t, "end in" if name == "x" else "be", shape)
        for name, t in tensors.items()
    )
    return _layer_norm(*checked, len(shape), epsilon)


@fused
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, ndim: int, epsilon: float
) -> Tensor:
    (x, dtype), axes = _real_floats("layer_norm", x), list(range(-ndim, 0))
    gaps = x - reduction.mean(x, axes, True)
    x = gaps * rsqrt(reduction.mean(square(gaps), axes, True) + epsilon)
    x = x if weight is None else x * weight
    return cast(x if bias is None else x + bias, dtype)


def normalize(x: TensorLike, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Tensor:
    """`x` divided by its `p`-norm along `axis`, or by `epsilon` if that is larger.

    >>> gr.nn.functional.normalize(gr.to_tensor([[3.0, 4.0]]))
    Tensor([[0.6, 0.8]], float32[1, 2])
    """
    return _normalize(as_tensor("normalize", "x", x), p, as_int("normalize", "axis", axis), epsilon)


@fused
def _normalize(x: Tensor, p: float, axis: int, epsilon: float) -> Tensor:
    x, dtype = in_floats("normalize", x)
    return cast(x / maximum(norm(x, p, as_axis("normalize", axis, x.ndim), True), epsilon), dtype)


def linear(x: TensorLike, weight: TensorLike, bias: TensorLike = None) -> Tensor:
    """`x @ weight + bias`, where `weight` is `[in, out]`. `x` may be sparse."""
    product = matmul(as_operand("linear", "x", x), weight)
    return product if bias is None else product + bias


def _real_floats(op: str, x: Tensor) -> tuple[Tensor, dtypes.DType]:
    check_ordered(op, x.dtype)
    return in_floats(op, x)
