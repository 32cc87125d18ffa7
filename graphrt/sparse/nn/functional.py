"""Activations of the stored entries."""

from graphrt.ops import arithmetic
from graphrt.ops.logic import where
from graphrt.sparse.reductions import softmax
from graphrt.sparse.unary import mapped
from graphrt.tensor import Tensor

__all__ = ["leaky_relu", "relu", "relu6", "softmax"]


def relu(x: Tensor) -> Tensor:
    """`maximum(x, 0)`."""
    return mapped("relu", x, arithmetic.relu)


def relu6(x: Tensor) -> Tensor:
    """`x` held between 0 and 6."""
    return mapped("relu6", x, lambda values: arithmetic.clip(values, 0, 6))


def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`x`, with its negative entries multiplied by `negative_slope`."""
    return mapped(
        "leaky_relu", x, lambda values: where(values < 0, values * negative_slope, values)
    )
