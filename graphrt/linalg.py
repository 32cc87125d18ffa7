"""Where Paddle keeps its norms and products."""

from graphrt.composites.statistics import norm
from graphrt.ops.matmul import matmul

__all__ = ["matmul", "norm"]
