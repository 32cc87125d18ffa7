"""Replacing a call, and the one that feeds it, by a better one."""

from collections.abc import Callable
from typing import Any

from graphrt.compiler.graph import Graph
from graphrt.compiler.passes.dead_code import drop_dead_code
from graphrt.core import dtypes
from graphrt.core.graph import Call, Node, Value
from graphrt.core.types import TensorType
from graphrt.layouts import selection
from graphrt.layouts.products import CSR_CSR, CSR_CSR_TOPK, CSR_DENSE, CSR_DENSE_TOPK
from graphrt.ops.indexing import READ, WHOLE, without_ellipsis
from graphrt.ops.layout import TRANSPOSE
from graphrt.ops.matmul import MATMUL, MATMUL_TOPK
from graphrt.ops.sort import ARGSORT, SORT, TOPK


class _Context:
    def __init__(self, graph: Graph) -> None:
        self.makers, self._uses = graph.makers(), graph.uses()

    def sole_source(self, call: Call) -> Call | None:
        """The call that makes the first input of `call`, if nothing else uses its outputs."""
        source = self.makers.get(call.inputs[0])
        uses = [use for value in source.outputs for use in self._uses[value]] if source else []
        is_sole = all(
            user and user.outputs[0] in call.outputs and at is not None for user, at in uses
        )
        return source if is_sole else None


def _transposes_fold_into_matmul(call: Call, context: _Context) -> Call | None:
    if call.op is not MATMUL:
        return None
    inputs, flags = list(call.inputs), list(call.attrs)
    for side, value in enumerate(call.inputs):
        maker, last = context.makers.get(value), value.ndim - 1
        if maker and maker.op is TRANSPOSE and maker.attrs == ((*range(last - 1), last, last - 1),):
            inputs[side], flags[side] = maker.inputs[0], not flags[side]
    return call.replaced(inputs=tuple(inputs), attrs=tuple(flags))


def _sort_then_slice_is_topk(call: Call, context: _Context) -> Call | None:
    source = context.sole_source(call) if call.op is READ and len(call.inputs) == 1 else None
    if source is None or source.op not in (SORT, ARGSORT) or not call.inputs[0].ndim:
        return None
    attrs: Any = (*source.attrs, dtypes.int64)[:3] + call.attrs
    axis, descending, dtype, written = attrs
    key = without_ellipsis(written, call.inputs[0].type, [])
    match [(at, item) for at, item in enumerate(key) if item != WHOLE]:
        case [(at, (None | 0, int(k), None | 1))] if at == axis and k >= 0:
            (kept,), (x,) = call.outputs, source.inputs
            spare = Value(
                call,
                f"{kept.name}.unused",
                TensorType(kept.shape, dtype if source.op is SORT else x.dtype),
            )
            outputs = (kept, spare) if source.op is SORT else (spare, kept)
            attrs = k, "at most", axis, descending, dtype
            return source.replaced(op=TOPK, attrs=attrs, outputs=outputs)
    return None


def _dense_product_streams_into_topk(call: Call, context: _Context) -> Call | None:
    source = context.sole_source(call) if call.op is TOPK else None
    if source is None or call.attrs[2] != call.inputs[0].ndim - 1:
        return None
    if source.op is MATMUL:
        x, y = source.inputs
        if (
            x.ndim
            and y.ndim == 2
            and x.dtype in (dtypes.float32, dtypes.float64)
            and (x.ndim <= 2 or not source.attrs[0])
        ):
            return call.replaced(
                op=MATMUL_TOPK, inputs=source.inputs, attrs=(*source.attrs, call.attrs)
            )
    if source.op is CSR_DENSE and call.inputs[0].ndim == 2:
        return call.replaced(
            op=CSR_DENSE_TOPK, inputs=source.inputs, attrs=(*source.attrs, call.attrs)
        )
    return None


def _sparse_product_streams_into_topk(call: Call, context: _Context) -> Call | None:
    source = context.sole_source(call) if call.op is selection.TOPK else None
    if source is None or source.op is not CSR_CSR or source.outputs != call.inputs:
        return None
    return call.replaced(op=CSR_CSR_TOPK, inputs=source.inputs, attrs=(*source.attrs, *call.attrs))


RULES: list[Callable[[Call, _Context], Call | None]] = [
    _transposes_fold_into_matmul,
    _sort_then_slice_is_topk,
    _dense_product_streams_into_topk,
    _sparse_product_streams_into_topk,
]


def rewrite(graph: Graph) -> Graph:
    for rule in RULES:
        context, nodes = _Context(graph), list[Node]()
        for node in graph.nodes:
            nodes.append((isinstance(node, Call) and rule(node, context)) or node)
        graph = drop_dead_code(graph.with_nodes(nodes))
    return graph
