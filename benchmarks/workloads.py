"""What is timed. Every process makes the same inputs from the same seed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import irregular, training

Inputs = dict[str, Any]
M = 1 << 20


@dataclass
class Workload:
    """`op` names a function of each contender, which takes the inputs by keyword."""

    group: str
    name: str
    op: str
    make: Callable[[np.random.Generator], Inputs]

    @property
    def title(self) -> str:
        return f"{self.group}: {self.name}"


# The least speed-up over the best peer that each group should have.
TARGETS = {
    "sort long": 1.4,
    "sort rows": 1.7,
    "sort axis 0": 3,
    "argsort long": 3,
    "argsort rows": 3,
    "topk small k": 2.5,
    "topk large k or ordered": 1.5,
    "gather rows": 1.5,
    "gather last axis": 2.5,
    "coalesce": 5,
    "COO to CSR": 2.5,
    "sparse_reshape": 2.5,
    "CSR x dense": 2.5,
    "CSR x CSR": 2,
    "CSR x vector": 1,
    "30 ops": 2,
    "messages": 3,
    "bag": 1.2,
    "matmul then topk": 1.3,
    "fused": 1.2,
    "search": 3,
    "encoder": 0.7,
    "one op": 1,
    "tiny op": 0.8,
    "small": 1,
}
GPU_TARGETS = {
    "messages": 2,
    "topk small k": 1.5,
    "topk large k or ordered": 1.5,
    "sort rows": 1.2,
    "argsort rows": 1.2,
    "gather rows": 1,
    "gather last axis": 1,
    "coalesce": 1,
    "CSR x dense": 1,
    "sort long": 0.7,
    "argsort long": 0.7,
    "30 ops": 2,
}


def dense(rng: np.random.Generator, shape: tuple[int, ...], kind: str = "float32") -> np.ndarray:
    x = rng.standard_normal(shape)
    if kind == "ascending":
        return np.sort(x.astype(np.float32))
    if kind == "ties":
        return np.round(4 * x).astype(np.float32)
    return (x * 1e6 if kind.startswith("int") else x).astype(kind)


def coo(rng: np.random.Generator, shape: tuple[int, int], nnz: int, skew: float = 1) -> Any:
    """Entries in random order. With `skew` above 1, low rows and columns hold most of them."""
    coords = [(rng.random(nnz) ** skew * size).astype(np.int32) for size in shape]
    return sparse.coo_array((rng.random(nnz, np.float32), coords), shape)


def _ordering(group: str, op: str, shape: tuple[int, ...], kind: str, **options: int) -> Workload:
    name = ", ".join([_size(shape), kind, *(f"{key}={value}" for key, value in options.items())])
    return Workload(
        group, name, op, lambda rng: {"x": dense(rng, shape, kind), "axis": -1} | options
    )


def _gather(group: str, shape: tuple[int, ...], picks: tuple[int, ...], axis: int) -> Workload:
    def make(rng: np.random.Generator) -> Inputs:
        return {"x": dense(rng, shape), "index": rng.integers(0, shape[axis], picks), "axis": axis}

    op = "gather" if len(picks) == 1 else "gather_batched"
    return Workload(group, f"{_size(picks)} of {_size(shape)}, axis={axis}", op, make)


def _entries(group: str, op: str, shape: tuple[int, int], nnz: int, skew: float = 1) -> Workload:
    name = f"{_sparse_size(shape, nnz, skew)}{', coalesced' * (op == 'compress')}"
    return Workload(group, name, op, lambda rng: {"x": coo(rng, shape, nnz, skew)})


def _reshape(group: str, old: tuple[int, ...], new: tuple[int, ...], nnz: int) -> Workload:
    def make(rng: np.random.Generator) -> Inputs:
        return {"indices": rng.integers(0, old, (nnz, len(old))), "old": old, "new": new}

    return Workload(group, f"{nnz} of {_size(old)} to {_size(new)}", "sparse_reshape", make)


def _product(group: str, n: int, nnz: int, skew: float, *width: int) -> Workload:
    def make(rng: np.random.Generator) -> Inputs:
        x = coo(rng, (n, n), nnz, skew).tocsr()
        return {"x": x, "y": x if group == "CSR x CSR" else dense(rng, (n, *width))}

    name = ", ".join([_sparse_size((n, n), nnz, skew), *(f"{size} wide" for size in width)])
    return Workload(group, name, "matmul", make)


def _messages(nodes: int, edges: int, width: int, order: str) -> Workload:
    def make(rng: np.random.Generator) -> Inputs:
        sources, targets = coo(rng, (nodes, nodes), edges).coords
        return {
            "table": dense(rng, (nodes, width)),
            "sources": sources.astype(np.int64),
            "weights": dense(rng, (edges,)),
            "targets": (np.sort(targets) if order == "sorted" else targets).astype(np.int64),
        }

    return Workload("messages", f"{edges} edges x {width}, {order} targets", "messages", make)


def _bag(table: tuple[int, int], bags: tuple[int, int]) -> Workload:
    def make(rng: np.random.Generator) -> Inputs:
        return {"table": dense(rng, table), "ids": rng.integers(0, table[0], bags)}

    return Workload("bag", f"{_size(bags)} of {_size(table)}", "bag", make)


def _nearest(queries: int, width: int, corpus: int, k: int) -> Workload:
    def make(rng: np.random.Generator) -> Inputs:
        return {
            "queries": dense(rng, (queries, width)),
            "corpus": dense(rng, (corpus, width)),
            "k": k,
        }

    return Workload(
        "matmul then topk", f"{_size((queries, width, corpus))}, k={k}", "nearest", make
    )


def _search(rng: np.random.Generator) -> Inputs:
    """A collection of SciFact's size, whose words follow Zipf's law."""
    words = 36_000
    shares = 1 / np.arange(2, words + 2)

    def texts(count: int, length: int) -> Any:
        terms = rng.choice(words, count * length, p=shares / shares.sum())
        owners = np.repeat(np.arange(count), length)
        return sparse.csr_array(
            (rng.random(len(terms), np.float32), (owners, terms)), (count, words)
        )

    return {"queries": texts(300, 13), "weights": texts(5183, 170).T.tocsr()}


def _encoder(batch: int, length: int) -> Workload:
    def make(rng: np.random.Generator) -> Inputs:
        from huggingface_hub import hf_hub_download

        ids = rng.integers(0, 30_000, (batch, length))
        feed = {"input_ids": ids, "attention_mask": ids // 3000 > 0, "token_type_ids": ids * 0}
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        return {"path": path, "feed": {name: np.int64(x) for name, x in feed.items()}}

    return Workload("encoder", f"all-MiniLM-L6-v2, {batch} x {length} tokens", "encoder", make)


def _dense_op(group: str, op: str, shape: tuple[int, ...]) -> Workload:
    return Workload(group, f"{op}, {_size(shape)}", op, lambda rng: {"x": dense(rng, shape)})


def _small(op: str) -> Workload:
    return Workload("small", op, op, lambda rng: {"x": dense(rng, (20, 100)) ** 2})


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _sparse_size(shape: tuple[int, int], nnz: int, skew: float) -> str:
    return f"{nnz} in {_size(shape)}{', skewed' * (skew > 1)}"


LARGE = [
    _ordering("sort long", "sort", (4 * M,), "float32"),
    _ordering("sort long", "sort", (3_000_017,), "int64"),
    _ordering("sort rows", "sort", (4096, 1024), "float32"),
    _ordering("sort rows", "sort", (50_001, 77), "float64"),
    _ordering("sort rows", "sort", (500, 9001), "int32"),
    _ordering("sort axis 0", "sort", (4096, 1024), "float32", axis=0),
    _ordering("argsort long", "argsort", (4 * M,), "float32"),
    _ordering("argsort long", "argsort", (2_000_003,), "ties"),
    _ordering("argsort rows", "argsort", (4096, 1024), "float32"),
    _ordering("argsort rows", "argsort", (3001, 1100), "float64"),
    _ordering("topk small k", "topk", (512, 32768), "float32", k=10),
    _ordering("topk small k", "topk", (4 * M,), "float32", k=100),
    _ordering("topk small k", "topk", (16_001, 1000), "float32", k=5),
    _ordering("topk small k", "topk", (300, 20_011), "float64", k=20),
    _ordering("topk small k", "topk", (20_000, 300), "float32", k=10, axis=0),
    _ordering("topk large k or ordered", "topk", (512, 32768), "float32", k=4000),
    _ordering("topk large k or ordered", "topk", (4 * M,), "float32", k=100_000),
    _ordering("topk large k or ordered", "topk", (512, 32768), "ascending", k=10),
    _gather("gather rows", (M, 64), (500_000,), 0),
    _gather("gather rows", (300_000, 25), (1_000_003,), 0),
    _gather("gather last axis", (4096, 2048), (1024,), 1),
    _gather("gather last axis", (4096, 2048), (4096, 1024), 1),
    _entries("coalesce", "coalesce", (200_000, 200_000), 4 * M),
    _entries("coalesce", "coalesce", (30_000, 5000), 3_000_017, 3),
    _entries("coalesce", "coalesce", (50 * M, 50 * M), 2 * M),
    _entries("COO to CSR", "to_csr", (200_000, 200_000), 4 * M),
    _entries("COO to CSR", "to_csr", (M, M), 3_000_017, 3),
    _entries("COO to CSR", "compress", (200_000, 200_000), 4 * M),
    _reshape("sparse_reshape", (1000, 600, 70), (42_000, 1000), 4 * M),
    _product("CSR x dense", 200_000, 4 * M, 1, 64),
    _product("CSR x dense", 100_003, 2_000_003, 3, 100),
    _product("CSR x dense", 200_000, 4 * M, 1, 7),
    _product("CSR x CSR", 100_000, M, 1),
    _product("CSR x CSR", 20_000, 200_000, 2),
    _product("CSR x vector", 200_000, 4 * M, 1),
    _product("CSR x vector", M, 3_000_017, 3),
]

# Several ops, written one by one and run through `to_static`.
COMPILED = [
    _messages(100_000, 2_000_000, 64, "sorted"),
    _messages(100_000, 2_000_000, 64, "random"),
    _messages(300_007, 1_500_001, 20, "sorted"),
    _bag((100_000, 64), (8192, 32)),
    _bag((2_000_000, 48), (5001, 75)),
    _nearest(256, 64, 200_000, 10),
    _nearest(33, 384, 100_003, 100),
    *(_dense_op("fused", op, (4096, 1024)) for op in ("chain", "softmax", "layer_norm")),
    *(_dense_op("fused", op, (50_001, 77)) for op in ("softmax", "layer_norm")),
    Workload("search", "300 queries of 5183 documents", "search", _search),
]
ENCODER = [_encoder(*sizes) for sizes in [(1, 12), (1, 256), (8, 64), (32, 128)]]
SINGLE = [
    _dense_op("one op", op, (2048, 1500))
    for op in ("add", "sin", "column_sums", "var", "argmax", "cumsum", "gram", "masked")
]
TINY = [_dense_op("30 ops", "thirty_ops", (4, 8))]
TINY_OPS = [_dense_op("tiny op", op, (4, 8)) for op in ("add", "scale")]

# Timed beside Paddle, which has no sparse products on the CPU.
SMALL = [
    _ordering("small", "sort", (20, 100), "float32"),
    _ordering("small", "argsort", (20, 100), "float32"),
    _ordering("small", "topk", (20, 100), "float32", k=5),
    _ordering("small", "topk", (20, 100), "float32", k=5, axis=0),
    _gather("small", (20, 100), (10,), 0),
    _gather("small", (20, 100), (10,), 1),
    *(
        _entries("small", op, (20, 100), 400)
        for op in ("coalesce", "compress", "expand", "to_dense", "reshape_coo", "build_coo")
    ),
    *map(_small, ("from_dense", "add", "scale", "log", "sum", "cast", "reshape")),
]
for workload in SMALL:
    workload.name = ", ".join(dict.fromkeys([workload.op, workload.name]))

BY_TITLE = {
    each.title: each for each in LARGE + COMPILED + ENCODER + SINGLE + TINY + TINY_OPS + SMALL
}


def titled(title: str) -> Workload:
    """One of the above, or an irregular op or a training step as "<op>: <scale> x <data>"."""
    if title in BY_TITLE:
        return BY_TITLE[title]
    op, name = title.split(": ", 1)
    scale, data = name.split(" x ", 1)
    inputs = training.inputs if op in training.TARGETS else irregular.inputs
    return Workload(op, name, op, lambda _: inputs(op, data, float(scale)))


ON_GPU = [each for each in LARGE + COMPILED + TINY if each.group in GPU_TARGETS]
