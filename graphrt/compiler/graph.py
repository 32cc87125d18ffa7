"""What the passes work on: a list of nodes over the Program's own values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from graphrt.core.dims import Dims
from graphrt.core.dtypes import Array
from graphrt.core.graph import Block, Call, Constant, Feed, Node, Value, needed_for, sources_of

Result: TypeAlias = Value | Dims  # an array to compute, or a shape to evaluate


@dataclass(frozen=True)
class Graph:
    """A pass returns other nodes that make the same values, so dims keep their sources.

    `value.node` is therefore only where a value was first made: ask `makers` for where it is now.
    """

    parameters: Sequence[Value]
    nodes: Sequence[Node]  # constants and calls, in running order
    results: Sequence[Result]

    @staticmethod
    def of(block: Block, results: Sequence[Result], given: Sequence[Value] = ()) -> Graph:
        """What `results` need. After the `given` ones, its parameters are the outputs of the feeds
        that are needed, and then the values that it reads from outside `block`."""
        wanted = list(values_read(results))
        nodes = needed_for(block, wanted)
        fed = (value for node in nodes if isinstance(node, Feed) for value in node.outputs)
        read = [*(value for node in nodes for value in node.operands()), *wanted]
        outside = (value for value in read if value.node.block is not block)
        parameters = list(dict.fromkeys([*given, *fed, *outside]))
        return Graph(parameters, [node for node in nodes if not isinstance(node, Feed)], results)

    def with_nodes(self, nodes: Sequence[Node]) -> Graph:
        return replace(self, nodes=nodes)

    def calls(self) -> list[Call]:
        return [node for node in self.nodes if isinstance(node, Call)]

    def constants(self) -> dict[Value, Array]:
        return {node.outputs[0]: node.array for node in self.nodes if isinstance(node, Constant)}

    def makers(self) -> dict[Value, Call]:
        return {value: call for call in self.calls() for value in call.outputs}

    def uses(self) -> dict[Value, list[tuple[Call | None, int | None]]]:
        """The call and input position of each use. A result has no call, and a size no position."""
        uses: dict[Value, list[tuple[Call | None, int | None]]] = defaultdict(list)
        for call in self.calls():
            for position, value in enumerate(call.inputs):
                uses[value].append((call, position))
            for value in sources_of(call.attrs):
                uses[value].append((call, None))
        for value in values_read(self.results):
            uses[value].append((None, None))
        return uses


def values_read(results: Sequence[Result]) -> Iterator[Value]:
    return (v for r in results for v in ([r] if isinstance(r, Value) else sources_of(r)))


def constant(value: Value, array: Array) -> Constant:
    node = Constant(array)
    node.outputs = (value,)
    return node
