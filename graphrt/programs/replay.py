"""Doing the nodes of a graph again, on other tensors: to record a changed copy of it."""

from collections.abc import Sequence
from typing import Any

from graphrt.core.dims import Poly, Symbol
from graphrt.core.graph import Call, Constant, Feed, Node, Value
from graphrt.dispatch import apply, mode_set
from graphrt.programs.placeholders import data
from graphrt.programs.program import default_main_program
from graphrt.tensor import Compound, Tensor, following, wrap


class Replay:
    """`tensors` holds what stands for each value that has been done."""

    def __init__(self) -> None:
        self.tensors: dict[Value, Tensor] = {}

    def do(self, node: Node) -> None:
        if isinstance(node, Call):
            with mode_set(origin=node.origin):
                made = self.call(node)
        elif isinstance(node, Constant):
            made = following(wrap(node.array))
        else:
            assert isinstance(node, Feed)
            made = _declared(node)
        self.tensors.update(zip(node.outputs, made if isinstance(made, Sequence) else [made]))

    def call(self, call: Call) -> Any:
        return apply(call.op, list(map(self.tensor, call.inputs)), *self.sizes(call.attrs))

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


def _declared(feed: Feed) -> list[Tensor]:
    keys = (
        size.symbol.key if isinstance(size, Poly) and size.symbol else size
        for size in feed.type.shape
    )
    shape = [key if isinstance(key, int | str) else None for key in keys]
    first, options = feed.outputs[0], dict[str, Any]()
    if feed.layout != "dense":
        count = first.shape[0] if feed.layout == "coo" else None
        options = {"index_dtype": first.dtype, "sparse_dim": count}
    data(feed.name, shape, feed.type.dtype, feed.layout, **options)
    return list(map(wrap, default_main_program()._block.feeds[feed.name].outputs))
