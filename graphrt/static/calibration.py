"""Turning a float Program into one that keeps its data in int8 where it can."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphrt.compiler.graph import Graph
from graphrt.compiler.passes.constants import fold_constants
from graphrt.compiler.passes.dead_code import drop_dead_code
from graphrt.compiler.plan import Plan
from graphrt.composites import quantization
from graphrt.composites.picking import index_select
from graphrt.core.graph import Call, Node, Value
from graphrt.dispatch import apply, mode_set
from graphrt.layouts.quantized import RULES, Quantized
from graphrt.nn.functional import embedding, embedding_bag
from graphrt.ops.elementwise import cast
from graphrt.ops.gather import GATHER, gather
from graphrt.ops.sort import ARGSORT, SORT, TOPK, argsort, sort, topk
from graphrt.programs import feeds
from graphrt.programs.program import Program, feeds_of, program_guard
from graphrt.programs.replay import Replay
from graphrt.programs.training import frozen
from graphrt.tensor import Tensor, following, wrap

_OP = "static.quantize"
_GAINS = GATHER, SORT, ARGSORT, TOPK  # the other ops with a rule only pass int8 on
# The gathers inside other functions, such as that of a softmax's totals, need their precision.
_ENTRIES = {
    f"{function.__module__}.{function.__name__}"
    for function in (
        gather,
        index_select,
        Tensor.__getitem__,
        embedding,
        embedding_bag,
        sort,
        argsort,
        topk,
    )
}
Range = tuple[float, float]


def quantize(
    program: Program, fetch_list: Any, calibration: Iterable[Mapping[Any, Any]]
) -> tuple[Program, list[Tensor]]:
    """A Program with the same float feeds and results that gathers, sorts and selects in int8.

    A constant table is stored as int8, with a range for each row. Other data gets the range that it
    has over `calibration`, some feed dicts, and saturates outside it. NaN or inf in a table or a
    feed is a ValueError. A computed value that has them, such as masked scores, stays in floats.

    >>> with gr.static.program_guard(program := gr.static.Program()):
    ...     y = gr.gather(gr.static.data("x", [None]), [1])
    >>> small, fetches = gr.static.quantize(program, [y], [{"x": [0.0, 255.0]}])
    >>> gr.static.Executor().run(small, {"x": [0.0, 7.2]}, fetches)
    [array([7.], dtype=float32)]
    """
    if not isinstance(program, Program):
        raise TypeError(f"{_OP}: program must be a Program; got {type(program).__name__}")
    if isinstance(calibration, Mapping) or not isinstance(calibration, Iterable):
        raise TypeError(f"{_OP}: calibration must be an iterable of feed dicts")
    fetches = program._fetches(_OP, fetch_list)
    graph = drop_dead_code(fold_constants(frozen(program._graph(_OP, fetches))))
    sources, constants = _sources(graph), graph.constants()
    ranges = _ranges(program, graph, [x for x in sources if x not in constants], calibration)
    for x in sources:
        if x in constants and not np.isfinite(np.asarray(constants[x])).all():
            raise ValueError(f"{_OP}: the constant {x!r} holds NaN or inf")
    with mode_set(block=None):
        tables = {
            x: quantization.quantize(
                following(wrap(constants[x])), 0 if x.ndim > 1 and by_row else None
            )
            for x, by_row in sources.items()
            if x in constants
        }
    replay, result = _InInt8(tables, ranges), Program()
    with program_guard(result):
        for node in *feeds_of(graph), *graph.nodes:
            replay.do(node)
        return result, list(map(replay.twin, fetches))


def _sources(graph: Graph) -> dict[Value, bool]:
    """Where data turns into int8, and whether only its rows are gathered."""
    sources: dict[Value, bool] = {}
    makers = graph.makers()
    for call in graph.calls():
        if (
            call.op in _GAINS
            and call.origin.entry in _ENTRIES
            and (x := call.inputs[0]).dtype.kind == "f"
        ):
            by_row = call.op is GATHER and call.attrs[:2] in ((0, 0), (None, 0))
            while x in makers and makers[x].op in RULES and x is makers[x].outputs[0]:
                x, by_row = makers[x].inputs[0], True
            sources[x] = sources.get(x, True) and by_row
    return sources


def _ranges(
    program: Program, graph: Graph, values: list[Value], calibration: Iterable[Mapping[Any, Any]]
) -> dict[Value, Range]:
    """The ranges of those of `values` that are always finite, and not always 0."""
    fed = feeds_of(graph)
    plan = Plan(drop_dead_code(Graph(graph.parameters, graph.nodes, values)), "cpu", copies=False)
    reader, seen = feeds.Reader(fed, "cpu"), []
    for number, feed in enumerate(calibration):
        arrays = reader.read(feeds.by_name(program._block, feed))
        for value, array in zip(graph.parameters, arrays):
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError(
                    f"{_OP}: {value.name} holds NaN or inf in calibration feed {number}"
                )
        seen.append([(x.min(initial=0), x.max(initial=0)) for x in plan.run(arrays)])
    if not seen:
        raise ValueError(f"{_OP}: calibration must hold at least one feed")
    extremes = np.array(seen, float).reshape(len(seen), len(values), 2)
    found = zip(values, extremes[..., 0].min(0), extremes[..., 1].max(0))
    return {x: (low, high) for x, low, high in found if 0 < high - low < np.inf}


class _InInt8(Replay):
    def __init__(self, tables: dict[Value, Quantized], ranges: dict[Value, Range]) -> None:
        super().__init__()
        self._tables, self._ranges = tables, ranges
        self._quantised: dict[Value, Quantized] = {}  # activations, beside their floats

    def do(self, node: Node) -> None:
        super().do(node)
        for value in node.outputs:
            if value in self._tables:
                self.tensors[value] = self._tables[value]
            elif value in self._ranges:
                x = quantization.finite(cast(self.tensors[value], "float32"))
                low, high = (np.full((1,) * x.ndim, end, np.float32) for end in self._ranges[value])
                self._quantised[value] = quantization.within(x, wrap(low), wrap(high), ())

    def call(self, call: Call) -> Any:
        if call.op not in RULES or (call.op in _GAINS and call.origin.entry not in _ENTRIES):
            return super().call(call)
        x, *others = call.inputs
        inputs = self._quantised.get(x, self.tensors[x]), *map(self.tensor, others)
        return apply(call.op, inputs, *self.sizes(call.attrs))

    def tensor(self, value: Value) -> Tensor:
        found = self.tensors[value]
        if not isinstance(found, Quantized):
            return found
        real, most = found.dequantize(), float(np.finfo(value.dtype).max)
        return cast(real.clip(-most, most) if value.dtype.itemsize < 4 else real, value.dtype)
