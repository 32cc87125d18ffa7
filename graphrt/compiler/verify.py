"""Checking that a graph is well formed."""

from graphrt.compiler.graph import Graph, values_read
from graphrt.core import dims
from graphrt.core.graph import Call, Constant, Value
from graphrt.core.types import TensorType


def verify(graph: Graph) -> None:
    """Raise ValueError unless each value is made once, before its uses, and has its type."""
    made: set[Value] = set(graph.parameters)
    for node in graph.nodes:
        if late := [value for value in node.operands() if value not in made]:
            raise ValueError(f"{late[0]!r} is used before it is made")
        if isinstance(node, Call):
            inferred = node.op.infer(*(value.type for value in node.inputs), *node.attrs)
            types = [inferred] if isinstance(inferred, TensorType) else inferred
        else:
            assert isinstance(node, Constant)
            types = [TensorType(node.array.shape, node.array.dtype)]
        for value, type_ in zip(node.outputs, types, strict=True):
            if value in made:
                raise ValueError(f"{value!r} is made twice")
            differs = any(map(dims.differ, value.shape, type_.shape))
            if differs or (value.dtype, value.ndim) != (type_.dtype, type_.ndim):
                raise ValueError(f"{value!r} is made as {type_}")
            made.add(value)
    if missing := [value for value in values_read(graph.results) if value not in made]:
        raise ValueError(f"the result {missing[0]!r} is never made")
