"""Activations, normalisations and embeddings. They are written in other ops, and fuse eagerly."""

import math
from collections.abc import Sequence

from graphrt.composites.quantization import real
from graphrt.composites.statistics import in_floats, norm
from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_axis, as_flag, as_int
from graphrt.core.dtypes import DTypeLike
from graphrt.core.shape import public
from graphrt.dispatch import apply, beside
from graphrt.jit import fused
from graphrt.layouts.quantized import Quantized
from graphrt.ops import reduction, segments
from graphrt.ops.arithmetic import maximum, rsqrt, square
from graphrt.ops.checks import shaped
from graphrt.ops.creation import arange
from graphrt.ops.elementwise import cast
from graphrt.ops.functions import erf, exp, log, sigmoid, tanh
from graphrt.ops.gather import IDS, gather
from graphrt.ops.joining import pad
from graphrt.ops.layout import unsqueeze
from graphrt.ops.logic import where
from graphrt.ops.matmul import matmul
from graphrt.ops.operands import (
    SizeLike,
    TensorLike,
    as_indices,
    as_size,
    as_sizes,
    as_tensor,
)
from graphrt.ops.sort import check_ordered
from graphrt.tensor import Tensor

__all__ = [
    "embedding",
    "embedding_bag",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]


def relu(x: TensorLike) -> Tensor:
    """`maximum(x, 0)`."""
    return maximum(as_tensor("relu", "x", x), 0)


def gelu(x: TensorLike, approximate: bool | str = False) -> Tensor:
    """`x` times the normal distribution function of `x`; if `approximate`, by tanh."""
    by_tanh = approximate == "tanh" if approximate in ("none", "tanh") else approximate
    return _gelu(as_tensor("gelu", "x", x), as_flag("gelu", "approximate", by_tanh))


@fused
def _gelu(x: Tensor, approximate: bool) -> Tensor:
    x, dtype = _real_floats("gelu", x)
    if approximate:  # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel
        return cast(x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)), dtype)
    return cast(0.5 * x * (1 + erf(x * math.sqrt(0.5))), dtype)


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
    shifted = x - apply(reduction.PEAK, (x,), axes, True)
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
    """`x @ weight + bias`, where `weight` is `[in, out]`."""
    product = matmul(x, weight)
    return product if bias is None else product + bias


def embedding(x: TensorLike, weight: TensorLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the ids `x`, and zeros for `padding_idx`.

    An id that is negative or past the table is an IndexError.

    >>> gr.nn.functional.embedding([2, 0], gr.to_tensor([[1], [2], [3]]), padding_idx=0).tolist()
    [[3], [0]]
    """
    weight = _as_table("embedding", weight)
    count = weight._type.shape[0]
    ids = apply(IDS, (as_indices("embedding", "x", x),), count, "embedding")
    if padding_idx is None:
        return _real_rows(weight, ids) if isinstance(weight, Quantized) else gather(weight, ids)
    padding = as_int("embedding", "padding_idx", padding_idx)
    if dims.exceeds(padding + 1, count) or dims.exceeds(-padding, count):
        raise ValueError(f"embedding: padding_idx must be within {count} rows; got {padding}")
    return _padded_rows(
        weight, ids, as_tensor("embedding", "padding_idx", public(count * (padding < 0) + padding))
    )


@fused
def _real_rows(weight: Tensor, ids: Tensor) -> Tensor:
    return real(gather(weight, ids))


@fused
def _padded_rows(weight: Tensor, ids: Tensor, padding: Tensor) -> Tensor:
    return where(unsqueeze(ids != padding, -1), _real_rows(weight, ids), False)


def embedding_bag(
    input: TensorLike,
    weight: TensorLike,
    offsets: TensorLike = None,
    mode: str = "mean",
    per_sample_weights: TensorLike = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the rows of `weight` in each bag of ids. An empty bag gives 0.

    Args:
        input: `[bags, ids]`; or all ids in a row, with `offsets` for where each bag starts.
        per_sample_weights: a factor for each id, in the mode "sum".

    >>> table = gr.to_tensor([[1.0], [2.0], [4.0]])
    >>> gr.nn.functional.embedding_bag([0, 1, 2], table, offsets=[0, 2], mode="sum").tolist()
    [[3.0], [4.0]]
    """
    op, factors = "embedding_bag", per_sample_weights
    if mode not in ("sum", "mean", "max") or (factors is not None and mode != "sum"):
        raise ValueError(
            f"{op}: mode must be 'sum', or without weights 'mean' or 'max'; got {mode!r}"
        )
    weight = _as_table(op, weight)
    ids = apply(IDS, (as_indices(op, "input", input),), weight._type.shape[0], op)
    if factors is not None:
        name = "per_sample_weights"
        factors = shaped(op, name, as_tensor(op, name, factors), "be", ids._type.shape)
    if offsets is None and ids.ndim != 2:
        raise ValueError(f"{op}: without offsets, input must have two dims; got {ids._type}")
    return _bags(
        weight, ids, None if offsets is None else as_indices(op, "offsets", offsets), mode, factors
    )


@fused
def _bags(
    weight: Tensor, ids: Tensor, offsets: Tensor | None, mode: str, factors: Tensor | None
) -> Tensor:
    is_float = isinstance(weight, Quantized) or weight.dtype in (dtypes.float32, dtypes.float64)
    if offsets is None and mode != "max" and is_float:
        rows = _real_rows(weight, ids)
        total = reduction.sum(rows if factors is None else rows * unsqueeze(factors, -1), 1)
        count = maximum(as_tensor("embedding_bag", "input", public(ids._type.shape[1])), 1)
        return total if mode == "sum" else total / count
    if offsets is None:
        bags, length = map(public, ids._type.shape)
        offsets, ids = arange(bags) * length, ids.flatten()
    rows = _real_rows(weight, ids)
    rows = rows if factors is None else rows * unsqueeze(factors.flatten(), -1)
    return segments.over_spans(mode, rows, apply(segments.BAGS, (offsets, ids), "embedding_bag"))


def one_hot(x: TensorLike, num_classes: SizeLike) -> Tensor:
    """For each id, a float32 vector with a 1 at that place. One out of range is an IndexError.

    >>> gr.nn.functional.one_hot([1], 3)
    Tensor([[0., 1., 0.]], float32[1, 3])
    """
    count = as_size("one_hot", "num_classes", num_classes)
    ids = apply(IDS, (as_indices("one_hot", "x", x),), count, "one_hot")
    with beside("one_hot", ids):
        return cast(unsqueeze(ids, -1) == arange(public(count)), dtypes.float32)


def _real_floats(op: str, x: Tensor) -> tuple[Tensor, dtypes.DType]:
    check_ordered(op, x.dtype)
    return in_floats(op, x)


def _as_table(op: str, weight: TensorLike) -> Tensor:
    weight = as_tensor(op, "weight", weight)
    if weight.ndim != 2:
        raise ValueError(f"{op}: weight must have two dims; got {weight._type}")
    return weight
