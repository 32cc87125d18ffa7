"""What a Program that trains has, and its copy for testing lacks."""

from typing import NamedTuple

from graphrt.backends.cuda.array import DeviceArray
from graphrt.compiler.graph import Graph, constant
from graphrt.compiler.plan import Body
from graphrt.core.graph import Call, Node, State
from graphrt.dispatch import mode_set
from graphrt.tensor import Tensor


class Update(NamedTuple):
    """A new value for a tensor, or for some of its rows."""

    value: Tensor
    rows: Tensor | None = None


def parts(updates: dict[Tensor, Update]) -> list[Tensor]:
    return [part for update in updates.values() for part in update if part is not None]


def commit(updates: dict[Tensor, Update], computed: list[Tensor]) -> None:
    """Make the updates, from what a run computed for their `parts`, unless it has a late error."""
    for part in computed:
        if type(part._data) is DeviceArray:
            part._data.settle()
    rest = iter(computed)
    with mode_set(block=None, tracks=False):
        for target, update in updates.items():
            write(target, Update(next(rest), None if update.rows is None else next(rest)))


def write(target: Tensor, update: Update) -> None:
    """Rows are written in place, unless something shares the memory."""
    if update.rows is None:
        target._data = update.value._data
        return
    if target.place != update.value.place:
        target._data = target._to(update.value.place)._data
    target[update.rows] = update.value


def for_test(graph: Graph) -> Graph:
    """`graph` with each attr that is named `training` off, in its bodies too."""

    def tested(node: Node) -> Node:
        if not isinstance(node, Call):
            return node
        attrs = (
            Body(for_test(attr.graph))
            if isinstance(attr, Body)
            else attr
            if name != "training"
            else False
            for name, attr in node.named_attrs().items()
        )
        return node.replaced(attrs=tuple(attrs))

    return graph.with_nodes(list(map(tested, graph.nodes)))


def frozen(graph: Graph) -> Graph:
    """`graph` with the present values of its parameters as constants."""
    states = {x: x.node.tensor for x in graph.parameters if isinstance(x.node, State)}
    constants = [constant(value, tensor._stored("a Program")) for value, tensor in states.items()]
    return Graph(
        [x for x in graph.parameters if x not in states], [*constants, *graph.nodes], graph.results
    )
