"""The passes, in their order. Each turns a graph into one with the same results and errors."""

from collections.abc import Callable

from graphrt.compiler.graph import Graph
from graphrt.compiler.passes.constants import fold_constants
from graphrt.compiler.passes.dead_code import drop_dead_code
from graphrt.compiler.passes.duplicates import merge_duplicates
from graphrt.compiler.passes.fusion import fuse
from graphrt.compiler.passes.rewrites import rewrite

PASSES: list[Callable[[Graph], Graph]] = [
    fold_constants,
    merge_duplicates,
    drop_dead_code,
    rewrite,
    fuse,
    drop_dead_code,
]


def optimize(graph: Graph) -> Graph:
    for step in PASSES:
        graph = step(graph)
    return graph
