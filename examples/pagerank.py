"""PageRank as one Program, with a loop that runs until the ranks stop changing.

    python examples/pagerank.py [GRAPH.mtx[.gz]]

An entry (i, j) of the Matrix Market file is a link from i to j. With no file, a graph is generated.
"""

import argparse
import gzip
import sys
import zlib
from pathlib import Path

import numpy as np

import graphrt as gr

DAMPING, TOLERANCE, MAX_STEPS = 0.85, 1e-10, 1000


@gr.jit.to_static
def pagerank(sources: gr.Tensor, targets: gr.Tensor, weights: gr.Tensor, start: gr.Tensor):
    """The ranks, and the number of steps taken. Nodes with no links share their rank as `start`."""
    nodes = start.numel()
    total = gr.geometric.segment_sum(weights, sources, nodes)
    shares = gr.where(weights > 0, weights / total[sources], 0)
    links = gr.sparse.sparse_coo_tensor(gr.stack([targets, sources]), shares, [nodes, nodes])
    links = links.to_sparse_csr()

    def step(ranks, change, steps):
        stranded = gr.where(total == 0, ranks, 0).sum()
        updated = DAMPING * (links @ ranks + stranded * start) + (1 - DAMPING) * start
        return updated, abs(updated - ranks).sum(), steps + 1

    def unsettled(ranks, change, steps):
        return (change > TOLERANCE) & (steps < MAX_STEPS)

    ranks, _, steps = gr.static.nn.while_loop(unsettled, step, [start, gr.ones([], "float64"), 0])
    return ranks, steps


def read_graph(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The sources, targets and weights of the links, and the number of nodes."""
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "rt", encoding="utf-8-sig", errors="replace"
    ) as file:
        banner = file.readline().lower().split()
        if banner[:3] != ["%%matrixmarket", "matrix", "coordinate"] or len(banner) != 5:
            raise ValueError(
                "expected the header '%%MatrixMarket matrix coordinate FIELD SYMMETRY'"
            )
        if banner[3] == "complex" or banner[4] not in ("general", "symmetric"):
            raise ValueError(f"a {banner[3]} {banner[4]} matrix is no graph of links")
        sizes, *lines = [line for line in file if line.strip()[:1] not in "%"] or [""]
    if len(sizes.split()) != 3:
        raise ValueError(f"expected the rows, columns and entries after the header; got {sizes!r}")
    nodes, columns, count = map(int, sizes.split())
    if not 0 < nodes == columns or len(lines) != count:
        raise ValueError(
            f"expected a square matrix and {count} entries; got {len(lines)} in {nodes} x {columns}"
        )
    fields = [("source", int), ("target", int), ("weight", float)][: 2 + (banner[3] != "pattern")]
    entries = (
        np.loadtxt(lines, fields, usecols=range(len(fields)), ndmin=1)
        if lines
        else np.zeros(0, fields)
    )
    ends = np.stack([entries["source"], entries["target"]]) - 1
    weights = entries["weight"] if len(fields) == 3 else np.ones(count)
    if not np.all((ends >= 0) & (ends < nodes) & (weights >= 0) & (weights < np.inf)):
        raise ValueError(f"nodes must be from 1 to {nodes}, and weights finite and not negative")
    if banner[4] == "symmetric":  # only one direction of each link is listed
        mirrored = ends[0] != ends[1]
        ends, weights = (
            np.hstack([ends, ends[::-1, mirrored]]),
            np.append(weights, weights[mirrored]),
        )
    return *ends, weights, nodes


def generated_graph(nodes: int = 100_000, links: int = 1_000_000):
    """Links that favour the low-numbered nodes."""
    gr.seed(0)
    targets = (gr.rand([links], "float64") ** 3 * nodes).astype("int64")
    return gr.randint(0, nodes, [links]), targets, gr.ones([links], "float64"), nodes


def main() -> None:
    parser = argparse.ArgumentParser(description="PageRank in graphrt.")
    parser.add_argument("graph", nargs="?", type=Path, help="a Matrix Market file; may be .gz")
    path = parser.parse_args().graph
    try:
        *links, nodes = read_graph(path) if path else generated_graph()
        start = gr.full([nodes], 1 / nodes, "float64")
    except (OSError, EOFError, ValueError, MemoryError, zlib.error) as error:
        sys.exit(f"error: cannot read {path}: {error}")
    ranks, steps = pagerank(*links, start)
    print(f"{nodes} nodes, {len(links[0])} links, {steps.item()} steps. The highest ranks:")
    for rank, node in zip(*gr.topk(ranks, min(10, nodes))):
        print(f"{node.item() + 1:8d}  {rank.item():.8f}")


if __name__ == "__main__":
    main()
