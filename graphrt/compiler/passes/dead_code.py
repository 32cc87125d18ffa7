"""Dropping the nodes that no result needs."""

from graphrt.compiler.graph import Graph, values_read


def drop_dead_code(graph: Graph) -> Graph:
    live, kept = set(values_read(graph.results)), []
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.outputs):
            live.update(node.operands())
            kept.append(node)
    return graph.with_nodes(kept[::-1])
