"""Doing the nodes of a graph again, on other tensors: to change it, or to differentiate it."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphrt.autograd.driver import pull_back
from graphrt.compiler.graph import Graph
from graphrt.compiler.plan import Body
from graphrt.core.dims import Poly, Symbol
from graphrt.core.graph import Call, Constant, Feed, Node, State, Value
from graphrt.dispatch import apply, mode, mode_set
from graphrt.programs.placeholders import arguments_of, declare
from graphrt.tensor import Compound, Tensor, following, wrap
from graphrt.tracking import refuse


class Replay:
    """`tensors` holds what stands for each value that has been done."""

    def __init__(self) -> None:
        self.tensors: dict[Value, Tensor] = {}

    def do(self, node: Node) -> None:
        if isinstance(node, Call):
            with mode_set(origin=node.origin):
                made = self.call(node)
        elif isinstance(node, State):
            made = node.tensor
        elif isinstance(node, Constant):
            made = following(wrap(node.array))
        else:
            assert isinstance(node, Feed)
            made = list(map(wrap, declare(*arguments_of(node)).outputs))
        self.tensors.update(zip(node.outputs, made if isinstance(made, Sequence) else [made]))

    def call(self, call: Call) -> Any:
        return apply(call.op, self.inputs(call), *self.sizes(call.attrs))

    def inputs(self, call: Call) -> list[Tensor]:
        """Gradients flow to those to which they did before."""
        pairs = zip(map(self.tensor, call.inputs), call.tracked)
        return [x if is_tracked or x.stop_gradient else x.detach() for x, is_tracked in pairs]

    def tensor(self, value: Value) -> Tensor:
        return self.tensors[value]

    def sizes(self, item: Any) -> Any:
        """Attrs or a shape, with each unknown size read from its new source."""
        if isinstance(item, Poly):
            return item.substituted(self._size)
        return tuple(map(self.sizes, item)) if type(item) is tuple else item

    def twin(self, x: Tensor) -> Tensor:
        """What stands for a tensor of the old graph, or an eager one."""
        if isinstance(x, Compound):
            return x._rebuilt(list(map(self.twin, x._components().values())), self.sizes(x._shape))
        return self.tensor(x._data) if isinstance(x._data, Value) else x

    def _size(self, symbol: Symbol) -> Any:
        assert symbol.source
        value, position, is_element = symbol.source
        source = self.tensors[value]
        return (source._elements() if is_element else source._type.shape)[position]


def pulled_through(
    op: str,
    graph: Graph,
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    drawn: Mapping[Value, Tensor] | None = None,
) -> list[Any]:
    """The gradients of a graph's parameters, or None, from those of its results.

    The graph is done again on `inputs`, so the gradients can have gradients themselves. Its random
    values must be among those already `drawn`.
    """
    replay, is_tracked = Replay(), mode.tracks
    with mode_set(tracks=True):
        sources = [x._handle() for x in inputs]  # one input may depend on another
        replay.tensors = dict(zip(graph.parameters, sources)) | dict(drawn or {})
        for node in (node for node in graph.nodes if node.outputs[0] not in (drawn or ())):
            if isinstance(node, Call) and (name := _random_op(node)):
                refuse(f"{op}: a body that calls {name} has no gradient; draw the numbers outside")
            replay.do(node)
    pairs = [
        (replay.tensors[y]._slot, g)
        for y, g in zip(graph.results, seeds)
        if isinstance(y, Value) and g is not None
    ]
    found = pull_back(
        pairs, {x._slot for x in sources if x._slot}, keeps_tape=True, is_tracked=is_tracked
    )
    return [x._slot and found.get(x._slot) for x in sources]


def is_draw(call: Call) -> bool:
    return not call.op.pure and not call.inputs


def _random_op(call: Call) -> str | None:
    inner = (each for attr in call.attrs if isinstance(attr, Body) for each in attr.graph.calls())
    return call.op.name if is_draw(call) else next(filter(None, map(_random_op, inner)), None)
