"""Train a two-layer graph convolutional network to classify nodes.

    python examples/gcn.py [FOLDER] [--static] [--splits 10]

FOLDER holds edges.tsv (src, dst) and nodes.tsv (node, label, and words: numbers with spaces between
them), each with a header, as for the Cora citation graph. Without it, a graph is generated.
"""

import argparse
import csv
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import graphrt as gr
from graphrt.nn import functional as F

HIDDEN, TRAINING_NODES = 16, 20  # the latter for each class


class Graph(NamedTuple):
    edges: np.ndarray  # [2, count]
    words: np.ndarray  # [2, count]: a node, and a word that it has
    labels: np.ndarray


def read(folder: Path) -> Graph:
    def rows(name: str) -> list[dict[str, str]]:
        with (folder / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file, delimiter="\t", restval=""))

    nodes = sorted(rows("nodes.tsv"), key=lambda row: int(row["node"]))
    numbers = {int(row["node"]): number for number, row in enumerate(nodes)}
    edges = [(numbers[int(row["src"])], numbers[int(row["dst"])]) for row in rows("edges.tsv")]
    words = [(at, int(word)) for at, row in enumerate(nodes) for word in row["words"].split()]
    labels = np.unique([row["label"] for row in nodes], return_inverse=True)[1]
    return Graph(*(np.int64(pairs).reshape(-1, 2).T for pairs in (edges, words)), labels)


def generated(nodes: int = 2000, degree: int = 3, classes: int = 5) -> Graph:
    """Most edges join nodes of one class, and some of a node's words are typical of its class."""
    rng = np.random.default_rng(0)

    def linked(count: int, limit: int, loyalty: float) -> np.ndarray:
        own = np.arange(nodes).repeat(count)
        kind = np.where(rng.random(len(own)) < loyalty, own, rng.integers(0, classes, len(own)))
        return np.stack(
            [own, rng.integers(0, limit // classes, len(own)) * classes + kind % classes]
        )

    return Graph(linked(degree, nodes, 0.75), linked(15, 500, 0.3), np.arange(nodes) % classes)


def matrices(graph: Graph) -> tuple[gr.Tensor, gr.Tensor]:
    """The symmetrically normalised links, with loops; and features whose rows add up to 1."""
    n, loops = len(graph.labels), np.arange(len(graph.labels))[None].repeat(2, 0)

    def pattern(pairs: np.ndarray, width: int) -> gr.Tensor:
        flags = gr.sparse.sparse_coo_tensor(pairs, np.ones(pairs.shape[1], bool), [n, width])
        return flags.to_sparse_csr().astype("float32")

    links = pattern(np.hstack([graph.edges, graph.edges[::-1], loops]), n)
    features = pattern(graph.words, graph.words[1].max(initial=0) + 1)
    scale = links.sum(1).to_dense().rsqrt()
    return links * scale * scale.T, features / features.sum(1).to_dense()


class GCN(gr.nn.Layer):
    def __init__(self, links: gr.Tensor, words: int, classes: int, dropout: float = 0.5) -> None:
        super().__init__()
        self.links, self.dropout = links, gr.nn.Dropout(dropout)
        decayed = gr.ParamAttr(regularizer=gr.regularizer.L2Decay(5e-4))
        self.first = gr.nn.Linear(words, HIDDEN, decayed, bias_attr=False)
        self.second = gr.nn.Linear(HIDDEN, classes, bias_attr=False)

    def forward(self, features: gr.Tensor) -> gr.Tensor:
        hidden = F.relu(self.links @ self.first(self.dropout(features)))
        return self.links @ self.second(self.dropout(hidden))


Steps = tuple[Callable[[], float], Callable[[], np.ndarray]]  # to train, and to give all scores


def eagerly(
    make: Callable[[], GCN], features: gr.Tensor, nodes: gr.Tensor, labels: gr.Tensor
) -> Steps:
    model = make()
    optimizer = gr.optimizer.Adam(0.01, parameters=model.parameters())

    def step() -> float:
        loss = F.cross_entropy(model.train()(features)[nodes], labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return loss.item()

    return step, lambda: model.eval()(features).numpy()


def statically(
    make: Callable[[], GCN], features: gr.Tensor, nodes: gr.Tensor, labels: gr.Tensor
) -> Steps:
    main, startup, executor = gr.static.Program(), gr.static.Program(), gr.static.Executor()
    with gr.static.program_guard(main, startup):
        scores = make()(features)
        loss = F.cross_entropy(scores[nodes], labels)
        gr.optimizer.Adam(0.01).minimize(loss)
    test = main.clone(for_test=True)
    executor.run(startup)
    return (
        lambda: executor.run(main, fetch_list=[loss])[0].item(),
        lambda: executor.run(test, fetch_list=[scores])[0],
    )


def accuracy(graph: Graph, split: int, epochs: int, is_static: bool) -> float:
    """On all the nodes that were not trained on."""
    gr.seed(split)
    (links, features), classes = matrices(graph), graph.labels.max() + 1
    shuffled = np.random.default_rng(split).permutation(len(graph.labels))
    members = (shuffled[graph.labels[shuffled] == each] for each in range(classes))
    nodes = np.concatenate([each[: min(TRAINING_NODES, -(-len(each) // 2))] for each in members])
    step, scores = (statically if is_static else eagerly)(
        lambda: GCN(links, features.shape[1], classes),
        features,
        *map(gr.to_tensor, (nodes, graph.labels[nodes])),
    )
    for epoch in range(1, epochs + 1):
        loss, bar = step(), "#" * (30 * epoch // epochs)
        if sys.stderr.isatty() or epoch == epochs:
            line = f"split {split} [{bar:30}] {epoch}/{epochs}, loss {loss:.3f}"
            print(line, end="\n" if epoch == epochs else "\r", file=sys.stderr)
    return np.delete(scores().argmax(1) == graph.labels, nodes).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--static", action="store_true", help="train as a Program")
    parser.add_argument("--splits", type=int, default=1, help="random choices of training nodes")
    parser.add_argument("--epochs", type=int, default=200)
    args = parser.parse_args()
    if min(args.splits, args.epochs) < 1:
        parser.error("--splits and --epochs must be at least 1")
    try:
        graph = read(args.folder) if args.folder else generated()
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read the graph in {args.folder}: {type(error).__name__}: {error}")
    found = [accuracy(graph, split, args.epochs, args.static) for split in range(args.splits)]
    print(f"accuracy {np.mean(found):.1%} ± {np.std(found):.1%}")


if __name__ == "__main__":
    main()
