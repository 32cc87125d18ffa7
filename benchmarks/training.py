"""The inputs of whole training steps: of a graph convolutional network, and of edge attention."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import irregular
from examples import gcn

# The least speed-ups over PyTorch: of an eager step, and of a static one.
GCN, ATTENTION = ["gcn", "gcn_without_dropout"], ["attention", "attention_by_index_add"]
TARGETS = dict.fromkeys(GCN, (1, 2.5)) | dict.fromkeys(ATTENTION, (1, 3))
LEARNING_RATE, DECAY = 0.01, 5e-4


def inputs(op: str, data: str, scale: float) -> dict[str, Any]:
    if op in ATTENTION:
        return _attention(data, scale)
    return _gcn(data, scale) | {"dropout": 0.5 if op == "gcn" else 0.0}


def _gcn(data: str, scale: float) -> dict[str, Any]:
    """`data` is "generated", for 2M edges, or a folder that `examples/gcn.py` reads."""
    is_generated = data == "generated"
    graph = gcn.generated(int(200_000 * scale), 5) if is_generated else gcn.read(Path(data))
    links, features = (x.cpu().to_scipy() for x in gcn.matrices(graph))
    rng, sizes = np.random.default_rng(0), (features.shape[1], gcn.HIDDEN, graph.labels.max() + 1)
    nodes = rng.permutation(len(graph.labels))[: len(graph.labels) // 20]
    weights = [rng.standard_normal(sizes[at : at + 2], np.float32) for at in (0, 1)]
    return {
        "links": links,
        "features": features,
        "nodes": nodes,
        "labels": graph.labels[nodes],
        "weights": weights,
    }


def _attention(data: str, scale: float) -> dict[str, Any]:
    """Each node has a score as a source, one as a target, and a row to send. All are learned."""
    given = irregular.inputs("send_u_recv", data, scale)
    scores = np.random.default_rng(1).standard_normal((2, len(given["x"])), np.float32)
    return {
        "sources": given["sources"],
        "targets": given["targets"],
        "weights": [*scores, given["x"]],
    }
