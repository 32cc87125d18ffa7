"""Nodes as JSON. Reading records each node again, and so infers and checks its type."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from graphrt.compiler.graph import Graph
from graphrt.compiler.plan import Body
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Poly, Symbol
from graphrt.core.dtypes import Array
from graphrt.core.graph import Block, Call, Constant, Feed, Node, Origin, State, Value
from graphrt.core.registry import OPS
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, mode, mode_set
from graphrt.files import items
from graphrt.files.container import Unreadable
from graphrt.files.verification import MAX_DEGREE, MAX_TERMS, verified
from graphrt.programs.placeholders import arguments_of, declare
from graphrt.tensor import Tensor, wrap


class Writer(items.Writer):
    """Values are numbered as they are made. A body numbers its own, from its parameters on."""

    def __init__(self, op: str, *, with_lines: bool = False) -> None:
        super().__init__(op)
        self.states: list[Tensor] = []
        self._with_lines, self._depth = with_lines, 0
        self._numbers: dict[Value, int] = {}
        self._constants: dict[int, str] = {}  # by the id of an array, which bodies may share

    def nodes(self, nodes: Iterable[Node]) -> list[Any]:
        found = []
        for node in nodes:
            found.append(self._node(node))
            self._numbers |= {x: len(self._numbers) + at for at, x in enumerate(node.outputs)}
        return found

    def _node(self, node: Node) -> Any:
        if isinstance(node, State):
            self.states.append(node.tensor)
            return {"state": len(self.states) - 1, "name": node.name, "type": _spelled(node.type)}
        if isinstance(node, Feed):
            return {"feed": self.item(arguments_of(node))}
        if isinstance(node, Constant):
            if id(node.array) not in self._constants:
                self._constants[id(node.array)] = self.array(node.array)
            return {"constant": self._constants[id(node.array)]}
        assert isinstance(node, Call)
        found = {
            "op": node.op.name,
            "inputs": [self._numbers[x] for x in node.inputs],
            "attrs": self.item(node.attrs),
            "outputs": len(node.outputs),
            "scope": list(node.origin.scope),
            "entry": node.origin.entry,
        }
        return found | {"line": node.origin[:2]} if self._with_lines else found

    def dense(self, x: Tensor, hint: str) -> int:
        return self._numbers[x._data]

    def item(self, x: Any, path: tuple[Any, ...] = ()) -> Any:
        if isinstance(x, Poly):
            terms = ([n, *map(self._source, dims.factors(product))] for product, n in x.terms)
            return {"dim": sorted(terms, key=str)}
        return {"body": self._body(x.graph)} if isinstance(x, Body) else super().item(x, path)

    def _source(self, symbol: Symbol) -> list[Any]:
        assert symbol.source
        value, position, is_element = symbol.source
        return ["element" if is_element else "axis", position, self._numbers[value]]

    def _body(self, graph: Any) -> Any:
        outer, self._numbers = self._numbers, {x: at for at, x in enumerate(graph.parameters)}
        self._depth += 1
        if self._depth > items.MAX_DEPTH:
            raise ValueError(f"{self.op}: branches and loops may be nested {items.MAX_DEPTH} deep")
        found = {
            "parameters": [_spelled(x.type) for x in graph.parameters],
            "nodes": self.nodes(graph.nodes),
            "results": [self._numbers[x] for x in graph.results],
        }
        self._numbers, self._depth = outer, self._depth - 1
        return found


def _spelled(type_: TensorType) -> list[Any]:
    return [dtypes.name_of(type_.dtype), [n if type(n) is int else None for n in type_.shape]]


class Reader(items.Reader):
    """Records nodes into the current block.

    Args:
        path: of the file that they are from. Without one they are this program's own: nothing is
            added to check them, and they may name `states`.
    """

    def __init__(
        self, named: Mapping[str, Array], path: str | None, states: Sequence[Tensor] = ()
    ) -> None:
        super().__init__(named)
        self._path, self._states, self._depth = path, states, 0
        self._values: list[Tensor] = []

    def nodes(self, nodes: list[Any]) -> None:
        if missing := sorted(set(_op_names(nodes)) - OPS.keys()):
            raise Unreadable(f"needs the ops {missing}; register them before loading it")
        for number, node in enumerate(nodes):
            self._values += self._node(number, node)

    def _node(self, number: int, node: Any) -> Sequence[Tensor]:
        assert mode.block
        match node:
            case {"constant": str(name)}:
                return [wrap(mode.block.add_constant(self.arrays[name]))]
            case {"feed": list(arguments)}:
                return list(map(wrap, declare(*self.item(arguments)).outputs))
            case {"state": int(at), "name": name, "type": type_}:
                return [wrap(mode.block.add_state(self._states[at], name, self._type(type_)))]
            case {"op": name, "inputs": list(inputs), "attrs": list(attrs), "outputs": int(count)}:
                with mode_set(origin=self._origin(number, node)):
                    record = verified if self._path else apply
                    made = record(OPS[name], list(map(self.dense, inputs)), *self.item(attrs))
                if len(made := made if type(made) is tuple else (made,)) != count:
                    raise ValueError(f"{name} has {len(made)} outputs, and not {count}")
                return made
        raise ValueError(f"it holds a node of no known form: {str(node)[:80]}")

    def _origin(self, number: int, node: Any) -> Origin:
        file, line = (self._path, number) if self._path else node["line"]
        scope = tuple(map(str, node["scope"][: items.MAX_DEPTH]))
        return Origin(file, line, scope, str(node["entry"]))

    def dense(self, stored: Any) -> Tensor:
        if type(stored) is not int or not 0 <= stored < len(self._values):
            raise ValueError(f"the value {stored} is used before it is made")
        return wrap(self._values[stored]._data)

    def item(self, x: Any) -> Any:
        match x:
            case {"dim": list(terms)} if len(terms) <= MAX_TERMS:
                return sum(self._term(*term) for term in terms)
            case {"body": {"parameters": list(given), "nodes": list(nodes), "results": list(kept)}}:
                return self._body(given, nodes, kept)
        return super().item(x)

    def _term(self, n: int, *sources: Any) -> Dim:
        factors = [self._size(*source) for source in sources[: MAX_DEGREE + 1]]
        terms = math.prod(len(x.terms) for x in factors if isinstance(x, Poly))
        if type(n) is not int or len(factors) > MAX_DEGREE or terms > MAX_TERMS:
            raise ValueError("a symbolic dim is malformed or too large")
        return dims.product(factors) * n

    def _size(self, kind: str, position: int, number: int) -> Dim:
        value = self.dense(number)._data
        if kind == "axis":
            return value.shape[position]
        is_small = value.dtype in dtypes.INTEGERS and dims.known(value.shape)
        if not (is_small and type(position) is int and 0 <= position < math.prod(value.shape)):
            raise ValueError(f"{value!r} has no size at {position}")
        return value.element(position)

    def _type(self, spelled: Any) -> TensorType:
        name, shape = spelled
        sizes = self.dims([0 if n is None else n for n in shape])
        if not all(type(n) is int and 0 <= n <= dtypes.INT64_MAX for n in sizes):
            raise ValueError(f"{shape} is no shape")
        sizes = tuple(dims.fresh() if n is None else n for n in shape)
        return TensorType(sizes, dtypes.as_dtype("a type", name))

    def _body(self, given: list[Any], nodes: list[Any], kept: list[Any]) -> Body:
        if self._depth >= items.MAX_DEPTH:
            raise RecursionError
        block, outer, self._values = Block(mode.block), self._values, []
        for number, type_ in enumerate(map(self._type, given)):
            (value,) = block.add_feed(Feed(f"in{number}", type_, "dense"), {f"in{number}": type_})
            self._values.append(wrap(value))
        parameters, self._depth = [x._data for x in self._values], self._depth + 1
        with mode_set(block=block):
            for number, node in enumerate(nodes):
                self._values += self._node(number, node)
        results = [self.dense(number)._data for number in kept]
        self._values, self._depth = outer, self._depth - 1
        return Body(Graph.of(block, results, parameters))


def _op_names(nodes: list[Any]) -> Iterable[str]:
    for node in (node for node in nodes if "op" in node):
        yield node["op"]
        for attr in node["attrs"]:
            if isinstance(attr, dict) and "body" in attr:
                yield from _op_names(attr["body"]["nodes"])
