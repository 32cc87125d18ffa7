"""Segments, and messages along the edges of a graph."""

from graphrt.composites.graphs import (
    segment_softmax,
    segment_topk,
    send_u_recv,
    send_ue_recv,
    send_uv,
)
from graphrt.ops.segments import segment_max, segment_mean, segment_min, segment_sum

__all__ = [
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_softmax",
    "segment_sum",
    "segment_topk",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
]
