"""Which results must be copied so that each belongs to the caller alone."""

from collections.abc import Sequence

from graphrt.core.graph import Call, Node, Value


def shared_results(nodes: Sequence[Node], results: Sequence[object]) -> list[bool]:
    """Whether each result may share memory with a feed, a constant or an earlier result."""
    buffers: dict[Value, frozenset[Value]] = {}  # the values whose memory each may lie in
    taken: set[Value] = set()
    for node in nodes:
        if not isinstance(node, Call):
            taken.update(node.outputs)
        viewed = node.inputs if isinstance(node, Call) and node.op.aliases else ()
        for value in node.outputs:
            buffers[value] = frozenset().union(*map(buffers.__getitem__, viewed)) or frozenset(
                [value]
            )
    shared = []
    for result in results:
        own = buffers[result] if isinstance(result, Value) else frozenset()
        shared.append(not taken.isdisjoint(own))
        taken |= own
    return shared
