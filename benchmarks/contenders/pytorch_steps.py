"""PyTorch's training steps, in the fastest form that was found for each.

Its own backward pass of a sparse product transposes the matrix in every step, so these bring their
own, on patterns that are transposed once. Attention then never holds a row for each edge.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.training import DECAY, LEARNING_RATE

Load = Callable[[Any], torch.Tensor]


class Pattern:
    """Where the entries of a matrix are, in order of their rows."""

    def __init__(self, load: Load, rows: Any, cols: Any, shape: tuple[int, int]) -> None:
        def compressed(rows: Any, cols: Any, height: int) -> list[torch.Tensor]:
            return [load(np.int32(x)) for x in (rows.searchsorted(np.arange(height + 1)), cols)]

        order = cols.argsort(kind="stable")
        self.shape, self.order = shape, load(order)
        self.parts = compressed(rows, cols, shape[0])
        self.flipped = compressed(cols[order], rows[order], shape[1])

    def matrix(self, values: torch.Tensor) -> torch.Tensor:
        return torch.sparse_csr_tensor(*self.parts, values, self.shape)

    def transpose(self, values: torch.Tensor) -> torch.Tensor:
        moved = values.index_select(0, self.order)
        return torch.sparse_csr_tensor(*self.flipped, moved, self.shape[::-1])


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, values: Any, dense: Any) -> torch.Tensor:
        context.saved = pattern, values.detach(), dense.detach()
        return pattern.matrix(values) @ dense

    @staticmethod
    def backward(context: Any, g: torch.Tensor) -> tuple[Any, ...]:
        (pattern, values, dense), of_values = context.saved, None
        if context.needs_input_grad[1]:
            mask = pattern.matrix(values)
            of_values = torch.sparse.sampled_addmm(mask, g, dense.T, beta=0).values()
        return None, of_values, pattern.transpose(values) @ g


class SymmetricProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Any, dense: Any) -> torch.Tensor:
        context.matrix = matrix
        return matrix @ dense

    @staticmethod
    def backward(context: Any, g: torch.Tensor) -> tuple[Any, ...]:
        return None, context.matrix @ g


def _stepping(groups: list[Any], loss: Callable[[], torch.Tensor]) -> Callable[[], float]:
    optimizer = torch.optim.Adam(groups, LEARNING_RATE, fused=True)

    def step() -> float:
        (value := loss()).backward()
        optimizer.step()
        optimizer.zero_grad()
        return value.item()

    return step


def gcn(
    load: Load, links: Any, features: Any, nodes: Any, labels: Any, weights: Any, dropout: float
) -> Callable[[], float]:
    links.indices, links.indptr = np.int32(links.indices), np.int32(links.indptr)
    pattern = Pattern(load, *features.tocoo().coords, features.shape)
    links, values, nodes, labels = map(load, (links, features.data, nodes, labels))
    first, second = (load(x).requires_grad_() for x in weights)

    def loss() -> torch.Tensor:
        hidden = Product.apply(pattern, F.dropout(values, dropout), first)
        hidden = F.dropout(SymmetricProduct.apply(links, hidden).relu(), dropout)
        scores = SymmetricProduct.apply(links, hidden @ second)
        return F.cross_entropy(scores.index_select(0, nodes), labels)

    return _stepping([{"params": [first], "weight_decay": DECAY}, {"params": [second]}], loss)


def attention(
    load: Load, softmax: Any, messages: Any, sources: Any, targets: Any, weights: Any
) -> Callable[[], float]:
    """With `messages`, the weighted sum is that function's, which holds a row for each edge."""
    if not messages:
        order = np.lexsort([sources, targets])
        sources, targets = sources[order], targets[order]
        pattern = Pattern(load, targets, sources, (len(weights[0]),) * 2)
    sources, targets = load(sources), load(targets)
    left, right, rows = parameters = [load(x).requires_grad_() for x in weights]

    def loss() -> torch.Tensor:
        scores = F.leaky_relu(left.index_select(0, sources) + right.index_select(0, targets), 0.2)
        shares = softmax(scores, targets, len(rows))
        if messages:
            return messages(rows, sources, shares, targets).square().mean()
        return Product.apply(pattern, shares, rows).square().mean()

    return _stepping(parameters, loss)
