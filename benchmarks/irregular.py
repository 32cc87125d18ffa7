"""The ops on indices, segments and sparse matrices, each on inputs made from a graph's edges."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import io, sparse

NODES, EDGES, WIDTH = 100_003, 2_000_003, 32


@dataclass
class Graph:
    """Edges in random order, with duplicates; and random numbers to go with them."""

    n: int
    sources: np.ndarray
    targets: np.ndarray
    rng: np.random.Generator

    def floats(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32)

    def on_edges(self, *row: int) -> np.ndarray:
        return self.floats(len(self.sources), *row)

    def on_nodes(self, width: int = WIDTH) -> np.ndarray:
        return self.floats(self.n, width)

    def pairs(self) -> np.ndarray:
        return np.stack([self.sources, self.targets % WIDTH], 1)

    def matrix(self, shift: int = 0) -> Any:
        coords = np.int32([self.targets, np.roll(self.sources, shift)])
        return sparse.csr_array((self.on_edges(), tuple(coords)), (self.n, self.n))


@functools.lru_cache(1)
def _edges(data: str, scale: float) -> tuple[int, np.ndarray]:
    rng = np.random.default_rng(1)
    if data not in ("uniform", "power-law"):
        matrix = io.mmread(data, spmatrix=False)
        return max(matrix.shape), rng.permutation(np.int64(matrix.coords), axis=1)
    n = int(NODES * scale)
    ranks = (rng.random((2, int(EDGES * scale))) ** (1 if data == "uniform" else 4) * n).astype(
        np.int64
    )
    return n, rng.permutation(n)[ranks]


def inputs(op: str, data: str, scale: float) -> dict[str, Any]:
    """`data` is "uniform", "power-law", or the path of a Matrix Market file."""
    n, edges = _edges(data, scale)
    return INPUTS[op](Graph(n, *edges, np.random.default_rng(0)))


def _along(g: Graph) -> dict[str, Any]:
    index = g.sources[: len(g.sources) // WIDTH * WIDTH].reshape(-1, WIDTH)
    return {"x": g.on_nodes(), "index": index}


def _bags(g: Graph) -> dict[str, Any]:
    """The table is 20 times the nodes, and so larger than the cache."""
    ids = g.sources * 20 + g.targets % 20
    return {"table": g.floats(20 * g.n, 64), "ids": ids[: len(ids) // 200 * 50].reshape(-1, 50)}


def _messages(g: Graph) -> dict[str, Any]:
    return {"x": g.on_nodes(), "sources": g.sources, "targets": g.targets}


def _matrices(g: Graph) -> dict[str, Any]:
    return {"x": g.matrix(), "y": g.matrix(1)}


def _matrix(g: Graph) -> dict[str, Any]:
    return {"x": g.matrix()}


def _rows(g: Graph) -> dict[str, Any]:
    return {"x": g.sources[: len(g.sources) // 999 * 999].reshape(-1, 999).astype(np.float32)}


INPUTS: dict[str, Callable[[Graph], dict[str, Any]]] = {
    "gather_nd": lambda g: {"x": g.on_nodes(), "index": g.pairs()},
    "take_along_axis": _along,
    "put_along_axis": lambda g: (found := _along(g)) | {"values": g.floats(*found["index"].shape)},
    "index_select": lambda g: {"x": g.on_nodes(), "index": g.sources},
    "index_add": lambda g: {"x": g.on_nodes(), "index": g.targets, "values": g.on_edges(WIDTH)},
    "scatter": lambda g: {
        "x": g.on_nodes(),
        "index": g.rng.permutation(g.n),
        "values": g.on_nodes(),
    },
    "scatter_nd_add": lambda g: {"x": g.on_nodes(), "index": g.pairs(), "values": g.on_edges()},
    "masked_select": lambda g: {"x": g.on_edges(), "mask": g.sources < g.targets},
    "masked_fill": lambda g: {"x": g.on_edges(), "mask": g.sources < g.targets},
    "nonzero": lambda g: {"x": _along(g)["index"] % 4 == 0},
    "repeat_interleave": lambda g: {
        "x": g.floats(g.n),
        "counts": np.bincount(g.targets, None, g.n),
    },
    "bincount": lambda g: {"x": g.targets},
    "unique": lambda g: {"x": g.targets},
    "unique_keys": lambda g: {"x": g.targets * g.n + g.sources},
    "unique_consecutive": lambda g: {"x": np.sort(g.targets)},
    "searchsorted": lambda g: {"x": np.sort(g.floats(g.n)), "values": g.floats(g.n)[g.sources]},
    "isin": lambda g: {"x": g.targets, "members": g.sources[: g.n // 10]},
    "kthvalue": _rows,
    "median": _rows,
    "segment_softmax": lambda g: {"x": g.on_edges(), "ids": g.targets, "n": g.n},
    "segment_topk": lambda g: {"x": g.on_edges(), "ids": g.targets},
    "send_u_recv": _messages,
    "send_ue_recv": lambda g: _messages(g) | {"y": g.on_edges()},
    "send_uv": lambda g: _messages(g) | {"x": g.on_nodes(8)},
    "sparse_add": _matrices,
    "sparse_multiply": _matrices,
    "sparse_transpose": _matrix,
    "sparse_tanh": _matrix,
    "sparse_scale": lambda g: {"x": g.matrix(), "y": g.floats(g.n)},
    "sparse_sum": _matrix,
    "sparse_softmax": _matrix,
    "sparse_slice": _matrix,
    "sparse_gather": lambda g: {"x": g.matrix(), "index": g.rng.integers(0, g.n, g.n)},
    "sparse_concat": _matrices,
    "masked_matmul": lambda g: {"x": g.on_nodes(), "y": g.on_nodes().T.copy(), "mask": g.matrix()},
    "dense_x_sparse": lambda g: {"x": g.floats(WIDTH, g.n), "y": g.matrix()},
    "int8_bag": _bags,
}
# The least speed-up over the best peer, where that is above 1.
TARGETS = {"int8_bag": 1.5} | dict.fromkeys(
    [
        "index_add",
        "unique",
        "unique_keys",
        "searchsorted",
        "segment_softmax",
        "segment_topk",
        "sparse_add",
        "sparse_transpose",
        "masked_matmul",
    ],
    2,
)
