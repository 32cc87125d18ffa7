"""Reductions over segments of rows, for graph learning."""

from graphrt.ops.segments import segment_max, segment_mean, segment_min, segment_sum

__all__ = ["segment_max", "segment_mean", "segment_min", "segment_sum"]
