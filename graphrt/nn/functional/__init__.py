"""The functions behind the layers."""

from graphrt.nn.functional.dense import (
    dropout,
    elu,
    gelu,
    layer_norm,
    leaky_relu,
    linear,
    log_sigmoid,
    log_softmax,
    normalize,
    relu6,
    silu,
    softmax,
    softplus,
)
from graphrt.nn.functional.embeddings import embedding, embedding_bag, one_hot
from graphrt.nn.functional.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from graphrt.ops.arithmetic import relu
from graphrt.ops.functions import sigmoid, tanh
from graphrt.ops.joining import pad

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "embedding_bag",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_sigmoid",
    "log_softmax",
    "mse_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
