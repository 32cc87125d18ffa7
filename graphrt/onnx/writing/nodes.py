"""An ONNX graph that is being written."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from graphrt.compiler.graph import Graph
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Poly, Symbol
from graphrt.core.dtypes import Array, DType
from graphrt.core.graph import Block, Call, Constant, Feed, Value
from graphrt.core.types import TensorType
from graphrt.dispatch import mode_set, seen_in
from graphrt.onnx.elements import NUMBERS
from graphrt.onnx.writing import LOWERINGS, WRITERS
from graphrt.tensor import Tensor, following, wrap


@dataclasses.dataclass
class Shared:
    """What all the graphs of a model share."""

    prefix: str  # with which no name of an input or an output starts
    constants: dict[str, Array] = dataclasses.field(default_factory=dict)
    by_content: dict[Any, str] = dataclasses.field(default_factory=dict)
    lacking: set[str] = dataclasses.field(default_factory=set)
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)


class Nodes:
    """`nodes.Add(a, b)` adds a node, and gives the name of its output."""

    def __init__(self, shared: Shared) -> None:
        self.shared, self.protos = shared, list[onnx.NodeProto]()
        self.names: dict[Value, str] = {}  # in the graph that is being written

    def __getattr__(self, op: str) -> Any:
        return lambda *inputs, **attributes: self.several(op, 1, *inputs, **attributes)[0]

    def fresh(self) -> str:
        return f"{self.shared.prefix}{next(self.shared.numbers)}"

    def several(self, op: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [self.fresh() for _ in range(count)]
        self.protos.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def constant(self, value: Any, dtype: DType | None = dtypes.int64) -> str:
        x = np.asarray(value, dtype)
        key = (x.dtype, x.shape, x.tobytes()) if x.size < 9 and x.dtype.kind != "T" else id(x)
        if key not in self.shared.by_content:
            self.shared.by_content[key] = name = self.fresh()
            self.shared.constants[name] = x
        return self.shared.by_content[key]

    def cast(self, name: str, source: DType, target: DType) -> str:
        return name if source == target else self.Cast(name, to=NUMBERS[target])

    def size(self, dim: Dim) -> str:
        """An int64 scalar."""
        if isinstance(dim, int):
            return self.constant(min(max(dim, ~dtypes.INT64_MAX), dtypes.INT64_MAX))
        terms = []
        for product, n in dim.terms:
            factors = [*map(self._symbol, dims.factors(product)), *[self.constant(n)] * (n != 1)]
            terms.append(functools.reduce(self.Mul, factors or [self.constant(1)]))
        return functools.reduce(self.Add, terms)

    def _symbol(self, symbol: Symbol) -> str:
        assert symbol.source
        value, position, is_element = symbol.source
        name = self.names[value]
        if is_element:
            name = self.Reshape(self.cast(name, value.dtype, dtypes.int64), self.constant([-1]))
        return self.Gather(name if is_element else self.Shape(name), self.constant(position))

    def sizes(self, shape: Sequence[Dim]) -> str:
        """An int64 vector."""
        if all(isinstance(n, int) and abs(n) <= dtypes.INT64_MAX for n in shape):
            return self.constant(shape)
        return self.Concat(
            *(self.Unsqueeze(self.size(n), self.constant([0])) for n in shape), axis=0
        )

    def graph(self, graph: Graph, given: Sequence[str]) -> list[str]:
        """Write the nodes of a graph, and give the names of its results."""
        outer, self.names = self.names, dict(zip(graph.parameters, given, strict=True))
        for node in graph.nodes:
            try:
                found = self._node(node)
            except NotImplementedError as error:  # carry on, to find all that is lacking
                self.shared.lacking.add(str(error))
                found = ["lacking"] * len(node.outputs)
            self.names.update(zip(node.outputs, [found] if isinstance(found, str) else found))
        results = [self.names[x] if isinstance(x, Value) else self.sizes(x) for x in graph.results]
        self.names = outer
        return results

    def _node(self, node: Any) -> Any:
        if isinstance(node, Constant):
            return self.constant(node.array, None)
        name, given = node.op.name, [self.names[x] for x in node.inputs]
        if any(x.dtype.kind == "c" for x in (*node.inputs, *node.outputs)):
            raise NotImplementedError(f"{name} of complex numbers")
        if name in LOWERINGS and (found := self._lowered(node, given)):
            return found
        if name not in WRITERS:
            raise NotImplementedError(name)
        return WRITERS[name](self, node, *given, *node.attrs)

    def _lowered(self, call: Call, given: list[str]) -> list[str] | None:
        """A lowering may give None, to leave a call to the op's writer."""
        block, parameters, extra = Block(), list[Value](), list[Dim]()

        def parameter(type_: TensorType) -> Value:
            parameters.extend(block.add_feed(Feed("", type_, "dense"), {"": type_}))
            return parameters[-1]

        @functools.cache
        def renewed(dim: Dim) -> Dim:
            return dim if isinstance(dim, int) else dims.fresh()

        def passed(attr: Any) -> Any:
            if isinstance(attr, Poly):
                extra.append(attr)
                return parameter(TensorType((), dtypes.int64)).element(0)
            return tuple(map(passed, attr)) if type(attr) is tuple else attr

        def operand(name: str, x: Value) -> Tensor:
            fed = wrap(parameter(TensorType(tuple(map(renewed, x.shape)), x.dtype)))
            stored = self.shared.constants.get(name)
            return fed if stored is None else following(wrap(stored))

        with mode_set(block=block, origin=call.origin):
            tensors = list(map(operand, given, call.inputs))
            if (made := LOWERINGS[call.op.name](*tensors, *passed(call.attrs))) is None:
                return None
            pairs = zip(
                made if isinstance(made, tuple | list) else [made], call.outputs, strict=True
            )
            results = [seen_in(block, x.cast(out.dtype))._data for x, out in pairs]
        return self.graph(Graph.of(block, results, parameters), [*given, *map(self.size, extra)])

    def finished(self, inputs: Any, results: Sequence[str], outputs: Any) -> onnx.GraphProto:
        """The graph, whose `outputs` have the values that `results` name."""
        for result, output in zip(results, outputs, strict=True):
            self.protos.append(helper.make_node("Identity", [result], [output.name]))
        return helper.make_graph(self.protos, self.fresh(), inputs, outputs)


def declared(name: str, type_: TensorType, *, with_sizes: bool = False) -> onnx.ValueInfoProto:
    def spelled(size: Dim) -> int | str | None:
        key = size.symbol.key if isinstance(size, Poly) and size.symbol else size
        return key if with_sizes and isinstance(key, int | str) else None

    return helper.make_tensor_value_info(
        name, NUMBERS[type_.dtype], list(map(spelled, type_.shape))
    )
