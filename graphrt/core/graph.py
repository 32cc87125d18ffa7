"""The dataflow graph: values, the nodes that make them, and the block that orders the nodes."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphrt.core import dims
from graphrt.core.dims import Poly, Source, Symbol
from graphrt.core.dtypes import Array, DType
from graphrt.core.registry import Attrs, Op
from graphrt.core.tape import Slot
from graphrt.core.types import TensorType

BACKWARD = "backward"  # the name scope of gradients


class Origin(NamedTuple):
    """The user's line that built a node, and the name scopes around it."""

    file: str
    line: int
    scope: tuple[str, ...]
    entry: str = ""  # the function that the line called, with its module; for a layer, the layer's


def blame(error: Exception, origin: Origin) -> None:
    """Add to `error` the user's line that built the node that raised it, unless it has one."""
    if origin.file and not hasattr(error, "origin"):
        vars(error)["origin"], where = origin, f"in the node built at {origin.file}:{origin.line}"
        if error.args == (str(error),):
            error.args = (f"{error} ({where})",)
        else:
            error.add_note(where)


@contextmanager
def blamed_on(origin: Origin) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        blame(error, origin)
        raise


@dataclass(eq=False, repr=False)
class Value:
    """One dense output of a node."""

    node: Node
    name: str
    type: TensorType
    slot: Slot | None = None  # that of the tensors on it that want a gradient

    @property
    def shape(self) -> dims.Dims:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return self.type.ndim

    def element(self, position: int) -> Poly:
        """The integer at a flat position of this value, as a dim."""
        label = f"{self.name}[{position}]" if self.ndim else self.name
        source = Source(self, position, is_element=True)
        return dims.from_symbol(Symbol(source, label, source))

    def __repr__(self) -> str:
        return f"{self.name}: {self.type}"


@dataclass(eq=False, repr=False)
class Node:
    """Something that makes values."""

    block: Block = field(init=False)
    position: int = field(init=False)
    outputs: tuple[Value, ...] = field(init=False)

    def operands(self) -> Iterator[Value]:
        """The values that must exist before this node runs."""
        return iter(())


@dataclass(eq=False, repr=False)
class Feed(Node):
    """A placeholder. A sparse one has an output for each component, then one for its shape."""

    name: str
    type: TensorType
    layout: str


@dataclass(eq=False, repr=False)
class State(Feed):
    """A tensor that each run reads afresh: a parameter, or an eager one that wants a gradient."""

    tensor: Any


@dataclass(eq=False, repr=False)
class Constant(Node):
    array: Array


@dataclass(eq=False, repr=False)
class Call(Node):
    """An op applied to values. Its attrs may hold dims, which the run turns into ints."""

    op: Op
    inputs: tuple[Value, ...]
    attrs: Attrs
    origin: Origin
    tracked: tuple[bool, ...] = ()  # the inputs that gradients flow back to, if there are any

    def operands(self) -> Iterator[Value]:
        yield from self.inputs
        yield from sources_of(self.attrs)

    def named_attrs(self) -> dict[str, Any]:
        return self.op.name_attrs(len(self.inputs), self.attrs)

    def replaced(self, **changes: Any) -> Call:
        """A copy for a pass to put in its place. It is in no block, but has the same values."""
        twin = copy.copy(self)
        vars(twin).update(changes)
        return twin


def sources_of(item: object) -> Iterator[Value]:
    """The values from which a run reads the symbolic dims in `item`."""
    return (symbol.source.value for symbol in dims.symbols_in(item) if symbol.source)


def note_sizes_read(shape: dims.Dims) -> None:
    for value in sources_of(shape):
        block: Block | None = value.node.block
        while block:
            block.sizes_were_read, block = True, block.parent


class Block:
    """Nodes in an order in which they can run. Nodes are added, and never changed or removed."""

    def __init__(self, parent: Block | None = None, *, is_branch: bool = False) -> None:
        self.is_branch = is_branch
        self.parent = parent  # whose values the body of a branch or loop may use
        self.sizes_were_read = False  # by Python code, which may have acted on what it saw
        self.nodes: list[Node] = []
        self.feeds: dict[str, Feed] = {}  # the latest of each name
        self.states: dict[Any, Value] = parent.states if parent else {}  # by tensor
        self._constants: dict[int, Value] = {}  # by the id of an array that its node keeps alive
        self._value_numbers: Iterator[int] = parent._value_numbers if parent else itertools.count()
        self._symbol_numbers: Iterator[int] = (
            parent._symbol_numbers if parent else itertools.count()
        )

    def sees(self, value: Value) -> bool:
        return value.node.block is self or (self.parent is not None and self.parent.sees(value))

    def add_feed(self, feed: Feed, outputs: dict[str, TensorType]) -> tuple[Value, ...]:
        self.feeds[feed.name] = feed
        values = self._add(feed, outputs.items())
        if feed.layout != "dense":
            self._bind(values[-1], feed.type.shape, is_element=True)
        return values

    def add_state(self, tensor: Any, name: str | None, type_: TensorType) -> Value:
        if self.parent is not None:
            return self.parent.add_state(tensor, name, type_)
        if tensor not in self.states:
            ((number, _),) = self._numbered([type_])
            node = State(name or number, type_, "dense", tensor)
            (self.states[tensor],) = self._add(node, [(node.name, type_)])
        return self.states[tensor]

    def add_constant(self, array: Array) -> Value:
        if id(array) not in self._constants:
            outputs = self._numbered([TensorType(array.shape, array.dtype)])
            (self._constants[id(array)],) = self._add(Constant(array), outputs)
        return self._constants[id(array)]

    def add_call(self, call: Call, outputs: Sequence[TensorType]) -> tuple[Value, ...]:
        return self._add(call, self._numbered(outputs))

    def _numbered(self, types: Sequence[TensorType]) -> list[tuple[str, TensorType]]:
        return [(f"%{next(self._value_numbers)}", type_) for type_ in types]

    def _add(self, node: Node, outputs: Iterable[tuple[str, TensorType]]) -> tuple[Value, ...]:
        node.block, node.position = self, len(self.nodes)
        node.outputs = tuple(Value(node, name, type_) for name, type_ in outputs)
        for value in node.outputs:
            self._bind(value, value.shape, is_element=False)
        self.nodes.append(node)
        return node.outputs

    def _bind(self, value: Value, shape: dims.Dims, *, is_element: bool) -> None:
        """Make `value` the source of each symbol in `shape` that has none."""
        for position, dim in enumerate(shape):
            symbol = dim.symbol if isinstance(dim, Poly) else None
            if symbol and not symbol.source:
                symbol.source = Source(value, position, is_element)
                if not isinstance(symbol.key, str):
                    symbol.label = f"?{next(self._symbol_numbers)}"


def needed_for(block: Block, values: Iterable[Value]) -> list[Node]:
    """The nodes of `block` that `values` depend on, in running order."""
    pending = [value.node for value in values]
    found: set[Node] = set()
    while pending:
        node = pending.pop()
        if node not in found and node.block is block:
            found.add(node)
            pending.extend(value.node for value in node.operands())
    return sorted(found, key=lambda node: node.position)
