"""Where Paddle keeps its norms and products."""

from graphrt.ops.matmul import matmul
from graphrt.statistics import norm

__all__ = ["matmul", "norm"]
