"""The ops that ONNX has too. They compute in dtypes for which runtimes have kernels."""

import functools
import math
import sys
from typing import Any

from graphrt.core import dtypes
from graphrt.core.dims import Dims
from graphrt.core.dtypes import DType
from graphrt.core.graph import Call, sources_of
from graphrt.core.types import TensorType
from graphrt.onnx.writing import WRITERS, writes
from graphrt.onnx.writing.nodes import Nodes, Shared, declared
from graphrt.ops.indexing import WHOLE, without_ellipsis
from graphrt.ops.promotion import common_dtype

_FUNCTIONS = "exp log erf sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sqrt"
_ELEMENTWISE = {name: name.title() for name in _FUNCTIONS.split()}
_ELEMENTWISE |= {name: name.title() for name in ("add", "neg", "abs", "reciprocal", "pow", "round")}
_ELEMENTWISE |= {"subtract": "Sub", "multiply": "Mul", "divide": "Div"}
_ELEMENTWISE |= {
    "maximum": "Max",
    "relu": "Max",
    "minimum": "Min",
    "floor": "Floor",
    "ceil": "Ceil",
}
_ELEMENTWISE |= {f"bitwise_{x}": f"Bitwise{x.title()}" for x in ("and", "or", "xor", "not")}
_COMPARISONS = {"equal": "Equal", "less_than": "Less", "less_equal": "LessOrEqual"}
_COMPARISONS |= {"greater_than": "Greater", "greater_equal": "GreaterOrEqual"}
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _wide(dtype: DType) -> DType:
    if dtype.itemsize >= 4:
        return dtype
    return dtypes.float32 if dtype.kind == "f" else dtypes.int32


def _all_in(nodes: Nodes, call: Call, names: Any, dtype: DType) -> list[str]:
    return [nodes.cast(name, x.dtype, dtype) for name, x in zip(names, call.inputs)]


def _computed(
    nodes: Nodes, call: Call, op: str, names: Any, *others: str, **attributes: Any
) -> str:
    """A node on the first inputs in the output's dtype, or in a wider one."""
    dtype = call.outputs[0].dtype
    found = getattr(nodes, op)(*_all_in(nodes, call, names, _wide(dtype)), *others, **attributes)
    return nodes.cast(found, _wide(dtype), dtype)


def _elementwise(op: str, nodes: Nodes, call: Call, *names: str) -> str:
    return _computed(nodes, call, op, names)


def _comparison(op: str, nodes: Nodes, call: Call, *names: str) -> str:
    dtype = common_dtype(op, [x.type for x in call.inputs], exact=True)
    if dtype == dtypes.string and op != "Equal":
        raise NotImplementedError("the order of strings")
    return getattr(nodes, op)(*_all_in(nodes, call, names, _wide(dtype)))


def _logical(op: str, nodes: Nodes, call: Call, *names: str) -> str:
    return getattr(nodes, op)(*_all_in(nodes, call, names, dtypes.bool_))


for _name, _op in _ELEMENTWISE.items():
    WRITERS[_name] = functools.partial(_elementwise, _op)
for _name, _op in _COMPARISONS.items():
    WRITERS[_name] = functools.partial(_comparison, _op)
for _op in "And", "Or", "Xor", "Not":
    WRITERS[f"logical_{_op.lower()}"] = functools.partial(_logical, _op)

# An exported model checks nothing that graphrt's own checks would.
writes("identity", "shaped", "same_sizes", "same_shape", "ids", "within", "claim", "quantize")(
    lambda nodes, call, x, *_: x
)
writes("sparse.fits")(lambda nodes, call, x, *_: x)
writes("sparse.coo")(lambda nodes, call, indices, values, _: [indices, values])
writes("dropout_key")(lambda nodes, *_: nodes.constant(0))
writes("cast")(lambda nodes, call, x, dtype: nodes.cast(x, call.inputs[0].dtype, dtype))
writes("scalar")(lambda nodes, call, x, *_: nodes.Reshape(x, nodes.constant([])))
writes("full")(lambda nodes, call, x, shape: nodes.Expand(x, nodes.sizes(shape)))
writes("transpose")(lambda nodes, call, x, perm: nodes.Transpose(x, perm=perm) if perm else x)
writes("as_shape")(lambda nodes, call, x, shape: nodes.Reshape(x, nodes.sizes(shape), allowzero=1))
writes("matmul")(lambda nodes, call, x, y, *_: _computed(nodes, call, "MatMul", [x, y]))
writes("gather", "lookup")(lambda nodes, call, x, at, axis, *_: nodes.Gather(x, at, axis=axis or 0))


@writes("where")
def _(nodes: Nodes, call: Call, *names: str) -> str:
    dtype = call.outputs[0].dtype
    _, x, y = _all_in(nodes, call, names, _wide(dtype)) if dtype != dtypes.string else names
    return nodes.cast(nodes.Where(names[0], x, y), _wide(dtype), dtype)


def _divisible(nodes: Nodes, call: Call, names: Any) -> tuple[str, str]:
    """A runtime may refuse a 0 even where there is nothing to divide."""
    x, y = _all_in(nodes, call, names, dtypes.int64)
    return x, nodes.Where(nodes.Equal(y, nodes.constant(0)), nodes.constant(1), y)


@writes("remainder")
def _remainder(nodes: Nodes, call: Call, *names: str) -> str:
    if (dtype := call.outputs[0].dtype).kind != "f":
        return nodes.cast(nodes.Mod(*_divisible(nodes, call, names)), dtypes.int64, dtype)
    x, y = _all_in(nodes, call, names, _wide(dtype))
    rest, zero = nodes.Mod(x, y, fmod=1), nodes.constant(0, _wide(dtype))
    is_opposed = nodes.Less(nodes.Mul(nodes.Sign(rest), y), zero)
    return nodes.cast(nodes.Where(is_opposed, nodes.Add(rest, y), rest), _wide(dtype), dtype)


@writes("floor_divide")
def _(nodes: Nodes, call: Call, *names: str) -> str:
    """ONNX's division of integers rounds toward zero."""
    dtype = call.outputs[0].dtype
    x, y = _divisible(nodes, call, names)
    return nodes.cast(nodes.Div(nodes.Sub(x, nodes.Mod(x, y)), y), dtypes.int64, dtype)


@writes("sizes")
def _(nodes: Nodes, call: Call, sizes: Any, dtype: DType, _: str) -> str:
    return nodes.cast(
        (nodes.sizes if type(sizes) is tuple else nodes.size)(sizes), dtypes.int64, dtype
    )


@writes("arange")
def _(nodes: Nodes, call: Call, *attrs: Any) -> str:
    *bounds, dtype = attrs
    exact = dtypes.float64 if float in map(type, bounds) else dtypes.int64
    names = (
        nodes.constant(x, exact)
        if type(x) is float
        else nodes.cast(nodes.size(x), dtypes.int64, exact)
        for x in bounds
    )
    return nodes.cast(nodes.Range(*names), exact, dtype)


@writes("random_floats")
def _(nodes: Nodes, call: Call, distribution: str, shape: Dims, dtype: DType) -> str:
    like = nodes.Expand(nodes.constant(0, _wide(dtype)), nodes.sizes(shape))
    return nodes.cast(
        getattr(nodes, f"Random{distribution.title()}Like")(like), _wide(dtype), dtype
    )


@writes("reshape")
def _(nodes: Nodes, call: Call, x: str, shape: Dims) -> str:
    """A 0 keeps a dim, unless only a real 0 fits."""
    found = call.outputs[0].shape
    if all(value in nodes.names for value in sources_of(found)):
        return nodes.Reshape(x, nodes.sizes(found), allowzero=1)
    new, zero = nodes.sizes(shape), nodes.constant(0)
    old = nodes.sizes((call.inputs[0].shape + (0,) * len(shape))[: len(shape)])
    kept = nodes.Where(nodes.Equal(new, zero), old, new)
    fits = nodes.Or(
        nodes.Equal(nodes.ReduceProd(kept), nodes.Size(x)), nodes.Less(nodes.ReduceMin(new), zero)
    )
    return nodes.Reshape(x, nodes.Where(fits, kept, new), allowzero=1)


@writes("unit_dims")
def _(nodes: Nodes, call: Call, x: str, sources: tuple[int | None, ...]) -> str:
    if gone := [axis for axis in range(call.inputs[0].ndim) if axis not in sources]:
        x = nodes.Squeeze(x, nodes.constant(gone))
    new = [axis for axis, source in enumerate(sources) if source is None]
    return nodes.Unsqueeze(x, nodes.constant(new)) if new else x


@writes("getitem")
def _(nodes: Nodes, call: Call, x: str, key: Any) -> str:
    """The lowering has left only slices."""
    for axis, (start, stop, step) in enumerate(without_ellipsis(key, call.inputs[0].type, [])):
        if (start, stop, step) != WHOLE:
            if step is not None and not isinstance(step, int):
                raise NotImplementedError("a slice whose step is not known")
            ends = (0, dtypes.INT64_MAX) if (step or 1) > 0 else (-1, -dtypes.INT64_MAX)
            bounds = [end if n is None else n for n, end in zip((start, stop), ends)]
            first, last, *rest = (nodes.sizes([n]) for n in (*bounds, axis, step or 1))
            if start is not None and (step or 1) < 0:  # from before the axis, ONNX starts at 0
                is_before = nodes.Less(first, nodes.Neg(nodes.Shape(x, start=axis, end=axis + 1)))
                last = nodes.Where(is_before, nodes.constant(0), last)
            x = nodes.Slice(x, first, last, *rest)
    return x


@writes("concat")
def _(nodes: Nodes, call: Call, *arguments: Any) -> str:
    return nodes.Concat(*_all_in(nodes, call, arguments, call.outputs[0].dtype), axis=arguments[-2])


@writes("expand")
def _(nodes: Nodes, call: Call, x: str, shape: Dims) -> str:
    return nodes.Expand(x, nodes.Abs(nodes.sizes(shape)))  # ONNX's 1 keeps a dim, as a -1 does here


@writes("tile")
def _(nodes: Nodes, call: Call, x: str, repeats: Dims) -> str:
    extra = len(repeats) - call.inputs[0].ndim
    x = nodes.Unsqueeze(x, nodes.constant(range(extra))) if extra > 0 else x
    return nodes.Tile(x, nodes.sizes((1,) * -extra + repeats)) if call.outputs[0].ndim else x


@writes("pad")
def _(nodes: Nodes, call: Call, x: str, value: str, pairs: Any, mode: str) -> str:
    if (dtype := call.outputs[0].dtype) == dtypes.string:
        raise NotImplementedError("pad of strings")
    x, value = _all_in(nodes, call, [x, value], _wide(dtype))
    counts = nodes.sizes([pair[side] for side in (0, 1) for pair in pairs])
    padded = nodes.Pad(x, counts, value, mode=_PAD_MODES[mode]) if pairs else x
    return nodes.cast(padded, _wide(dtype), dtype)


@writes("sum", "prod", "max", "min", "peak")
def _(nodes: Nodes, call: Call, x: str, axes: Any, keepdim: bool) -> str:
    name, dtype = call.op.name.replace("peak", "max"), call.inputs[0].dtype
    listed = [nodes.constant(axes)] if axes else []
    found = _computed(nodes, call, f"Reduce{name.title()}", [x], *listed, keepdims=int(keepdim))
    if name not in ("max", "min") or dtype.kind != "f":
        return found
    nans = nodes.Where(nodes.IsNaN(x), *(nodes.constant(n, dtypes.float32) for n in (math.nan, 0)))
    marks = nodes.cast(nodes.ReduceSum(nans, *listed, keepdims=int(keepdim)), dtypes.float32, dtype)
    return nodes.Sub(found, marks)  # ONNX leaves NaN open


@writes("cumsum")
def _(nodes: Nodes, call: Call, x: str, axis: int) -> str:
    return _computed(nodes, call, "CumSum", [x], nodes.constant(axis))


@writes("nonzero")
def _(nodes: Nodes, call: Call, flags: str) -> str:
    return nodes.Squeeze(
        nodes.NonZero(nodes.Reshape(flags, nodes.constant([-1]))), nodes.constant([0])
    )


@writes("topk")
def _(nodes: Nodes, call: Call, x: str, k: Any, rule: str, axis: int, *rest: Any) -> list[str]:
    (largest, dtype), source = rest, call.inputs[0].dtype
    if source == dtypes.string:
        raise NotImplementedError("the order of strings")
    count, keys = nodes.sizes([k]), nodes.cast(x, source, _wide(source))
    if rule == "0 is all":
        length = nodes.Shape(x, start=axis, end=axis + 1)
        count = nodes.Where(nodes.Equal(count, nodes.constant(0)), length, count)
    if source.kind == "f":  # ONNX leaves NaN's order open, so it becomes inf, and inf gives way
        keys = nodes.cast(x, source, dtypes.float64)
        most, infinity = (nodes.constant(n, None) for n in (sys.float_info.max, math.inf))
        keys = nodes.Where(nodes.IsNaN(keys), infinity, nodes.Min(keys, most))
    _, positions = nodes.several("TopK", 2, keys, count, axis=axis, largest=int(largest))
    return [
        nodes.GatherElements(x, positions, axis=axis),
        nodes.cast(positions, dtypes.int64, dtype),
    ]


@writes("scatter")
def _(nodes: Nodes, call: Call, x: str, index: str, rows: str, how: str, _: str) -> str:
    """Elementwise, as that applies repeated updates in turn."""
    dtype, ndim = call.outputs[0].dtype, call.outputs[0].ndim
    wide = _wide(dtype)
    x, rows = nodes.cast(x, dtype, wide), nodes.cast(rows, call.inputs[2].dtype, wide)
    shape = nodes.Concat(nodes.Shape(index), nodes.Shape(x, start=1), axis=0)
    index = nodes.Unsqueeze(index, nodes.constant(range(1, ndim))) if ndim > 1 else index
    index, rows = nodes.Expand(index, shape), nodes.Expand(rows, shape)
    return nodes.cast(nodes.ScatterElements(x, index, rows, reduction=how[:3]), wide, dtype)


def _body(shared: Shared, write: Any, given: list[TensorType], types: list[TensorType]) -> Any:
    """The graph of a function from a `Nodes` and the inputs' names to the outputs' names."""
    inner = Nodes(shared)
    inputs, outputs = ([declared(inner.fresh(), x) for x in each] for each in (given, types))
    return inner.finished(inputs, write(inner, *(x.name for x in inputs)), outputs)


@writes("cond")
def _(nodes: Nodes, call: Call, pred: str, *arguments: Any) -> list[str]:
    *captured, true, false = arguments
    cut, types = len(true.graph.parameters), [x.type for x in call.outputs]
    first = _body(nodes.shared, lambda inner: inner.graph(true.graph, captured[:cut]), [], types)
    second = _body(nodes.shared, lambda inner: inner.graph(false.graph, captured[cut:]), [], types)
    return nodes.several("If", len(types), pred, then_branch=first, else_branch=second)


@writes("while_loop")
def _(nodes: Nodes, call: Call, *arguments: Any) -> list[str]:
    *inputs, cond, body, count = arguments
    cut, flag = len(cond.graph.parameters), TensorType((), dtypes.bool_)

    def step(inner: Nodes, _: str, __: str, *state: str) -> list[str]:
        found = inner.graph(body.graph, [*state, *inputs[cut:]])
        return inner.graph(cond.graph, [*found[:count], *inputs[count:cut]]) + found

    types = [x.type for x in body.graph.results]
    given = [TensorType((), dtypes.int64), flag, *types[:count]]
    going, graph = (
        nodes.graph(cond.graph, inputs[:cut]),
        _body(nodes.shared, step, given, [flag, *types]),
    )
    return nodes.several("Loop", len(types), "", *going, *inputs[:count], body=graph)
