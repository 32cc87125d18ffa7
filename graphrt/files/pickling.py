"""How Programs and their tensors pickle: a block as its saved nodes, and the rest as places in it.

Pickling the objects themselves would recurse along every chain of nodes.
"""

import copyreg
import itertools
from typing import Any

from graphrt.core import dims
from graphrt.core.dims import Dim, Poly
from graphrt.core.graph import Block, Value
from graphrt.dispatch import mode_set, stray
from graphrt.files import nodes
from graphrt.files.container import Unreadable
from graphrt.programs.program import Program, program_guard


def _of_block(block: Block) -> tuple[Any, ...]:
    writer = nodes.Writer("pickle", with_lines=True)
    content, names = writer.nodes(block.nodes), [x.name for n in block.nodes for x in n.outputs]
    return _block, (content, writer.arrays, writer.states, names, next(block._value_numbers))


def _block(content: Any, arrays: Any, states: Any, names: list[str], count: int) -> Block:
    block = (program := Program())._block
    with program_guard(program), mode_set(scope=()):
        try:
            nodes.Reader(arrays, None, states).nodes(content)
        except Unreadable as error:
            raise ValueError(f"a pickled Program {error}") from None
    for value, name in zip((x for node in block.nodes for x in node.outputs), names, strict=True):
        value.name = name
    block._value_numbers = itertools.count(count)
    return block


def _of_value(value: Value) -> tuple[Any, ...]:
    node = value.node
    if node.block.parent:
        raise stray("pickle", value)
    return _value, (node.block, node.position, node.outputs.index(value))


def _value(block: Block, position: int, number: int) -> Value:
    return block.nodes[position].outputs[number]


def _of_dim(dim: Poly) -> tuple[Any, ...]:
    return _dim, ([(n, [x.source for x in dims.factors(product)]) for product, n in dim.terms],)


def _dim(terms: list[Any]) -> Dim:
    return sum(
        n * dims.product(x.element(at) if inside else x.shape[at] for x, at, inside in sources)
        for n, sources in terms
    )


copyreg.pickle(Block, _of_block)
copyreg.pickle(Value, _of_value)
copyreg.pickle(Poly, _of_dim)
