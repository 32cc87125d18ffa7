"""Computing each common subexpression once."""

from collections.abc import Hashable

import numpy as np

from graphrt.compiler.graph import Graph
from graphrt.core.graph import Call, Constant, Node, Value
from graphrt.dispatch import IDENTITY

MAX_COMPARED_BYTES = 256  # larger constants are the same only if they are one array


def merge_duplicates(graph: Graph) -> Graph:
    """A duplicate becomes an identity, which stays only if a result or a size refers to it."""
    first: dict[Hashable, Node] = {}
    same: dict[Value, Value] = {}
    nodes: list[Node] = []
    for node in graph.nodes:
        if isinstance(node, Call):
            node = node.replaced(inputs=tuple(same.get(value, value) for value in node.inputs))
            if node.op is IDENTITY and _ones(node.inputs[0]) == _ones(node.outputs[0]):
                same[node.outputs[0]] = node.inputs[0]
        earlier = first.setdefault(_key(node), node)
        if earlier is not node:
            # Loops are written for declared types, so a use must not see its 1s change.
            same.update(
                pair
                for pair in zip(node.outputs, earlier.outputs)
                if _ones(pair[0]) == _ones(pair[1])
            )
        if earlier is not node and isinstance(node, Call):
            pairs = zip(earlier.outputs, node.outputs)
            nodes += (
                node.replaced(op=IDENTITY, inputs=(a,), attrs=(), outputs=(b,)) for a, b in pairs
            )
        else:
            nodes.append(node)
    return graph.with_nodes(nodes)


def _ones(value: Value) -> list[bool]:
    return [size == 1 for size in value.shape]


def _key(node: Node) -> Hashable:
    if isinstance(node, Call) and node.op.pure:
        return node.op, node.inputs, node.attrs, node.op.spelling(node.attrs)
    if (
        isinstance(node, Constant)
        and type(node.array) is np.ndarray
        and node.array.dtype.kind != "T"
        and node.array.nbytes <= MAX_COMPARED_BYTES
    ):
        return node.array.shape, node.array.dtype, node.array.tobytes()  # -0.0 is not 0.0
    return node
