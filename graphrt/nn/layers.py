"""The layers with parameters, and those that only wrap a function."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt.autograd import no_grad
from graphrt.core.arguments import as_int
from graphrt.dispatch import mode
from graphrt.nn import functional as F
from graphrt.nn.initializer import Constant
from graphrt.nn.layer import Layer
from graphrt.ops.operands import TensorLike
from graphrt.tensor import Tensor


class Linear(Layer):
    """`x @ weight + bias`, for a dense or a sparse `x`. `bias_attr=False` leaves the bias out."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: TensorLike) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Embedding(Layer):
    """A row of `weight` for each id. With `sparse`, a training step touches only the rows used."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)
        self._padding_idx, self._sparse = padding_idx, sparse
        if padding_idx is not None:
            if (
                not -num_embeddings
                <= as_int("Embedding", "padding_idx", padding_idx)
                < num_embeddings
            ):
                raise ValueError(
                    f"Embedding: padding_idx must be in {num_embeddings} rows; got {padding_idx}"
                )
            if mode.block is None:
                with no_grad():
                    self.weight[padding_idx] = 0

    def forward(self, x: TensorLike) -> Tensor:
        return F.embedding(x, self.weight, self._padding_idx, sparse=self._sparse)


class EmbeddingBag(Layer):
    """`functional.embedding_bag`, on a table of its own."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        mode: str = "mean",
        *,
        sparse: bool = False,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)
        self._mode, self._sparse = mode, sparse

    def forward(
        self, input: TensorLike, offsets: TensorLike = None, per_sample_weights: TensorLike = None
    ) -> Tensor:
        return F.embedding_bag(
            input, self.weight, offsets, self._mode, per_sample_weights, self._sparse
        )


class LayerNorm(Layer):
    """`functional.layer_norm`, with a flat weight and bias that start as ones and zeros."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._shape, self._epsilon = normalized_shape, epsilon
        size = [int(np.prod(normalized_shape))]
        self.weight = self.create_parameter(size, weight_attr, default_initializer=Constant(1))
        self.bias = self.create_parameter(size, bias_attr, is_bias=True)

    def forward(self, input: TensorLike) -> Tensor:
        return F.layer_norm(input, self._shape, self.weight, self.bias, self._epsilon)


class Dropout(Layer):
    """`functional.dropout`, which `eval()` turns off."""

    def __init__(
        self,
        p: float = 0.5,
        axis: Any = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.p, self.axis, self.mode = p, axis, mode

    def forward(self, input: TensorLike) -> Tensor:
        return F.dropout(input, self.p, self.axis, self.training, self.mode)


class _Function(Layer):
    """A layer whose constructor takes the arguments of a function that come after its tensors."""

    _function: Callable[..., Tensor]
    _tensor_count = 1

    def __init_subclass__(
        cls, function: Callable[..., Tensor] | None = None, tensors: int = 1
    ) -> None:
        if function:
            cls._function, cls._tensor_count = staticmethod(function), tensors
            cls.__doc__ = f"`functional.{function.__name__}` as a layer, which holds its options."

    def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(name)
        inspect.signature(self._function).bind(*[None] * self._tensor_count, *args, **kwargs)
        self._args, self._kwargs = args, kwargs

    def forward(self, *tensors: TensorLike) -> Tensor:
        return self._function(*tensors, *self._args, **self._kwargs)


class ELU(_Function, function=F.elu): ...


class GELU(_Function, function=F.gelu): ...


class LeakyReLU(_Function, function=F.leaky_relu): ...


class LogSigmoid(_Function, function=F.log_sigmoid): ...


class LogSoftmax(_Function, function=F.log_softmax): ...


class ReLU(_Function, function=F.relu): ...


class ReLU6(_Function, function=F.relu6): ...


class Sigmoid(_Function, function=F.sigmoid): ...


class Silu(_Function, function=F.silu): ...


class Softmax(_Function, function=F.softmax): ...


class Softplus(_Function, function=F.softplus): ...


class Tanh(_Function, function=F.tanh): ...


class BCEWithLogitsLoss(_Function, function=F.binary_cross_entropy_with_logits, tensors=2): ...


class CrossEntropyLoss(_Function, function=F.cross_entropy, tensors=2): ...


class MSELoss(_Function, function=F.mse_loss, tensors=2): ...
