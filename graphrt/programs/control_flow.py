"""Control flow that depends on data, in both modes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt.compiler.graph import Graph
from graphrt.compiler.plan import Body
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dims
from graphrt.core.dtypes import Array
from graphrt.core.graph import Block, Feed, Value
from graphrt.core.registry import DEVICES, register_op
from graphrt.core.shape import UnknownSize
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, mode, mode_set, seen_in
from graphrt.layouts.handles import SparseTensor
from graphrt.layouts.quantized import Quantized
from graphrt.ops.composite import in_ops
from graphrt.ops.creation import zeros_like
from graphrt.ops.elementwise import cast
from graphrt.ops.joining import stack
from graphrt.ops.layout import shape as shape_of
from graphrt.ops.operands import Pulls, as_scalar, as_tensor
from graphrt.programs.replay import pulled_through
from graphrt.programs.structures import leaves, map_leaves
from graphrt.tensor import Compound, Tensor, following, wrap

_CARRIED = Tensor, np.ndarray, np.generic, int, float, complex, str, UnknownSize


class Mismatch(TypeError):
    """Two branches, or two steps of a loop, give results of different kinds."""


def cond(
    pred: Any, true_fn: Callable[[], Any] | None = None, false_fn: Callable[[], Any] | None = None
) -> Any:
    """`true_fn()` if the one-element bool `pred` holds, and otherwise `false_fn()`.

    In static mode both are traced, and only one runs. They must give the same structure, dtypes and
    ranks; sizes may differ. Numbers in the result become tensors.

    >>> x = gr.to_tensor([1, 2, 3])
    >>> gr.static.nn.cond(x.sum() > 5, lambda: x[:1], lambda: -x)
    Tensor([1], int64[1])
    """
    pred = _as_condition("cond", "pred", pred)
    functions = _callables("cond", *(type(None) if x is None else x for x in (true_fn, false_fn)))
    if mode.block is None:
        return _as_tensors("cond", functions[not pred]())
    blocks = Block(mode.block, is_branch=True), Block(mode.block, is_branch=True)
    found = []
    for block, function in zip(blocks, functions):
        with mode_set(block=block):
            found.append(_as_tensors("cond", function()))
    found[1] = _alike("cond", "the branches", *found)
    bodies = [_body(block, each) for block, each in zip(blocks, found)]
    if not bodies[0].graph.results:
        return found[0]
    outputs = apply(COND, [pred, *_captured(bodies)], *bodies)
    return _assembled(found[0], outputs if isinstance(outputs, tuple) else [outputs])


def while_loop(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Sequence[Any]
) -> list[Any]:
    """Set `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds, and return them.

    Each keeps its structure, dtype and rank, but its sizes may change from step to step. In static
    mode the functions are traced, again if a size proves to change.

    >>> gr.static.nn.while_loop(lambda x: x.sum() < 5, lambda x: gr.concat([x, x]), [gr.ones([2])])
    [Tensor([1., 1., 1., 1., 1., 1., 1., 1.], float32[8])]
    """
    if not isinstance(loop_vars, list | tuple) or not any(x is not None for x in leaves(loop_vars)):
        raise TypeError(f"while_loop: loop_vars must be a list of tensors; got {loop_vars!r}")
    state, (cond, body) = (
        _as_tensors("while_loop", list(loop_vars)),
        _callables("while_loop", cond, body),
    )

    def holds(state: list[Any]) -> Any:
        return cond(*_as_tensors("while_loop", state))

    def step(state: list[Any]) -> tuple[Any, list[Tensor]]:
        after = body(*_as_tensors("while_loop", state))
        is_bare = len(state) == 1 and not (isinstance(after, list | tuple) and len(after) == 1)
        return [after] if is_bare or not isinstance(after, list | tuple) else list(after), []

    if mode.block is not None:
        return repeated(holds, step, state)[0]
    while _goes_on(holds, state):
        state = _stepped(step, state)[0]
    return state


def _goes_on(holds: Callable[[Any], Any], state: list[Any]) -> Tensor:
    return _as_condition("while_loop", "the result of cond", holds(state))


def _stepped(step: Callable[[Any], Any], state: list[Any]) -> list[Any]:
    after, rows = _as_tensors("while_loop", step(state))
    return [_alike("while_loop", "loop_vars and the result of body", state, after), rows]


def repeated(
    holds: Callable[[Any], Any], step: Callable[[Any], Any], state: list[Any]
) -> tuple[list[Any], list[Tensor]]:
    """Record a loop. `step` gives the next state and some rows, each of which is stacked."""
    initial, advance = _parts(state), functools.partial(_stepped, step)
    shapes = [part._type.shape for part in initial]
    while True:
        try:
            body = _traced(advance, state, initial, shapes)
        except (IndexError, ValueError):  # perhaps in a branch that these sizes never take
            unknown: list[Any] = [(None,) * len(shape) for shape in shapes]
            if shapes == unknown or any(isinstance(x, Compound) for x in leaves(state)):
                raise
            shapes = unknown
            continue
        pairs = zip(body.graph.parameters, shapes, _types(body))
        widened = [_kept(value.shape, shape, after.shape) for value, shape, after in pairs]
        if widened == shapes:
            break
        shapes = widened
    bodies = [_traced(functools.partial(_goes_on, holds), state, initial, shapes), body]
    found = apply(WHILE, [*initial, *_captured(bodies, len(initial))], *bodies, len(initial))
    outputs = list(found) if isinstance(found, tuple) else [found]
    return _assembled(state, outputs), outputs[len(initial) :]


def _callables(op: str, *functions: Any) -> tuple[Callable[..., Any], ...]:
    if not all(map(callable, functions)):
        raise TypeError(f"{op}: it takes two functions; got {' and '.join(map(repr, functions))}")
    return functions


def _as_condition(op: str, name: str, pred: Any) -> Tensor:
    pred = as_tensor(op, name, pred)
    if pred.dtype != dtypes.bool_:
        raise TypeError(f"{op}: {name} must be bool; got {pred._type}")
    return as_scalar(op, name, pred)


def _as_tensors(op: str, structure: Any) -> Any:
    """Handles of their own, so that an update inside a body changes nothing outside it."""

    def leaf(x: Any) -> Any:
        if x is not None and not isinstance(x, _CARRIED):
            raise TypeError(
                f"{op}: can carry only tensors, numbers and None; got {type(x).__name__}"
            )
        if isinstance(x, SparseTensor):  # ops differ in the dtype of the indices that they give
            *indices, values = x._components().values()
            return x._rebuilt([*(cast(part, dtypes.int64) for part in indices), values], x._shape)
        return x if x is None else as_tensor(op, "a value", x)._handle()

    return map_leaves(leaf, structure)


def _alike(op: str, what: str, first: Any, second: Any) -> Any:
    """`second` in the containers and key order of `first`, with which it must agree."""
    a, b = _form(first), _form(second)
    if a != b:
        raise Mismatch(f"{op}: {what} must agree in structure, dtype and rank; got {a} and {b}")
    return map_leaves(lambda _, x: x, first, second)


def _form(x: Any) -> Any:
    if isinstance(x, dict):
        return {key: _form(item) for key, item in x.items()}
    if isinstance(x, list | tuple):
        return list(map(_form, x))
    if isinstance(x, SparseTensor):
        return f"{x.ndim}-d {x.layout} of {_form(x._components())}"
    if isinstance(x, Quantized):
        return f"{x.ndim}-d quantised along {list(x._axes)}"
    return x if x is None else f"{x.ndim}-d {dtypes.name_of(x.dtype)}"


def _parts(structure: Any) -> list[Tensor]:
    """The dense tensors in a structure. Another one gives its components and then its shape."""
    parts = []
    for x in leaves(structure):
        if isinstance(x, Compound):
            parts += [*x._components().values(), shape_of(x)]
        elif x is not None:
            parts.append(x)
    return parts


def _assembled(like: Any, parts: Sequence[Tensor]) -> Any:
    """Undo `_parts`."""
    rest = iter(parts)

    def leaf(x: Tensor | None) -> Tensor | None:
        if isinstance(x, Compound):
            x = x._rebuilt([next(rest) for _ in x._components()], next(rest)._elements())
            return x._unordered() if isinstance(x, SparseTensor) else x
        return None if x is None else next(rest)

    return map_leaves(leaf, like)


def _body(block: Block, structure: Any, given: Sequence[Value] = ()) -> Body:
    with mode_set(block=block):
        return Body(
            Graph.of(block, [seen_in(block, part)._data for part in _parts(structure)], given)
        )


def _traced(
    function: Callable[[Any], Any], like: Any, initial: list[Tensor], shapes: list[Any]
) -> Body:
    """The body of `function` on loop values of these shapes, in which None is any size."""
    block, given = Block(mode.block), list[Value]()
    for number, (part, shape) in enumerate(zip(initial, shapes)):
        type_ = TensorType(
            tuple(dims.fresh() if size is None else size for size in shape), part.dtype
        )
        given += block.add_feed(Feed(f"loop{number}", type_, "dense"), {f"loop{number}": type_})
    with mode_set(block=block):
        return _body(block, function(_assembled(like, list(map(wrap, given)))), given)


def _kept(given: Dims, assumed: Any, after: Dims) -> tuple[Any, ...]:
    return tuple(
        size if before == later else None for before, size, later in zip(given, assumed, after)
    )


def _types(body: Body) -> list[TensorType]:
    return [result.type for result in body.graph.results if isinstance(result, Value)]


def _captured(bodies: Sequence[Body], carried: int = 0) -> list[Tensor]:
    """The outside values that the bodies read, with the slots of those that gradients flow to."""
    tensors = []
    for graph in (body.graph for body in bodies):
        tracked = {
            x for call in graph.calls() for x, flag in zip(call.inputs, call.tracked) if flag
        }
        for value in graph.parameters[carried:]:
            tensors.append(tensor := wrap(value))
            tensor._slot = value.slot if value in tracked or value in graph.results else None
    return tensors


def _outer_types(first: Sequence[TensorType], second: Sequence[TensorType]) -> Any:
    """What holds of values that have one or the other of these types."""
    types = tuple(
        TensorType(
            tuple(
                m if isinstance(m, int) and m == n else dims.fresh()
                for m, n in zip(a.shape, b.shape)
            ),
            a.dtype,
        )
        for a, b in zip(first, second)
    )
    return types if len(types) > 1 else types[0]


@register_op("cond", aliases=True, pure=False, holds_arrays=True, attrs=("true", "false"))
def COND(*arguments: Any) -> Any:
    return _outer_types(*map(_types, arguments[-2:]))


@COND.gradient
def _(out: Any, pred: Tensor, *arguments: Any) -> Pulls:
    """The branch that ran is run again, and so must give what it gave."""
    *captured, true, false = arguments
    cut = len(true.graph.parameters)
    return None, *_through(pred, true, captured[:cut]), *_through(~pred, false, captured[cut:])


def _through(is_taken: Tensor, body: Body, inputs: list[Tensor]) -> list[Callable[[Any], Any]]:
    """The rule for one branch's inputs. One backward branch serves them all."""
    latest: list[Any] = [None, None]

    def of_input(at: int, g: Any) -> Tensor | None:
        given, found = iter([g] if isinstance(g, Tensor) else g), [None] * len(inputs)

        def taken() -> list[Any]:
            seeds = [next(given) if type_.dtype.kind == "f" else None for type_ in _types(body)]
            found[:] = pulled_through("cond", body.graph, inputs, seeds)
            return found

        if latest[0] is not g:
            latest[:] = g, cond(is_taken, taken, lambda: list(map(_nothing, inputs, found)))
        return latest[1][at]

    return [functools.partial(of_input, at) for at in range(len(inputs))]


def _nothing(x: Tensor, g: Tensor | None) -> Tensor | None:
    """A gradient of zero, of the kind that the other branch gives."""
    if not isinstance(g, SparseTensor):
        return None if g is None else zeros_like(x)
    shape = x._type.shape
    return g._rebuilt([x._zeros((1, 0), dtypes.int64), x._zeros((0, *shape[1:]), x.dtype)], shape)


def _cond(device: str, pred: Array, *arguments: Any) -> Any:
    *captured, true, false = arguments
    cut = len(true.graph.parameters)
    branch, own = (true, captured[:cut]) if pred else (false, captured[cut:])
    results = branch.plan(device).run(own)
    return tuple(results) if len(results) > 1 else results[0]


@register_op(
    "while_loop", aliases=True, pure=False, holds_arrays=True, attrs=("cond", "body", "carried")
)
def WHILE(*arguments: Any) -> Any:
    """The body's results after the `carried` ones are stacked, over all steps."""
    results, count = _types(arguments[-2]), arguments[-1]
    stacks = [TensorType((dims.fresh(), *x.shape), x.dtype) for x in results[count:]]
    return _outer_types([*arguments[:count], *stacks], [*results[:count], *stacks])


def _kinds(values: Sequence[Any]) -> list[tuple[dtypes.DType, int]]:
    return [(x.dtype, x.ndim) for x in values]


@COND.assumes
def _(pred: TensorType, *arguments: Any) -> bool:
    *captured, true, false = arguments
    return (
        pred == TensorType((), dtypes.bool_)
        and _kinds(captured) == _kinds([*true.graph.parameters, *false.graph.parameters])
        and _kinds(true.graph.results) == _kinds(false.graph.results) != []
    )


@WHILE.assumes
def _(*arguments: Any) -> bool:
    *inputs, cond, body, count = arguments
    carried = _kinds(body.graph.results[:count])
    return (
        type(count) is int
        and 0 < count == len(carried)
        and _types(cond) == [TensorType((), dtypes.bool_)]
        and _kinds(inputs) == _kinds([*cond.graph.parameters, *body.graph.parameters[count:]])
        and _kinds(cond.graph.parameters[:count])
        == _kinds(body.graph.parameters[:count])
        == carried
    )


def _while(device: str, *arguments: Any) -> Any:
    *inputs, cond, body, count = arguments
    cut, steps = len(cond.graph.parameters), []
    state, for_cond, for_body = inputs[:count], inputs[count:cut], inputs[cut:]
    holds, step = cond.plan(device).run, body.plan(device).run
    while holds(state + for_cond)[0]:
        results = step(state + for_body)
        state = results[:count]
        if results[count:]:
            steps.append(results[count:])
    for at, type_ in enumerate(_types(body)[count:]):
        state.append(in_ops(device, _stacked, type_, *(rows[at] for rows in steps)))
    return tuple(state) if len(state) > 1 else state[0]


def _stacked(type_: TensorType, *rows: Tensor) -> Tensor:
    if rows:
        return stack(rows)
    shape = [0, *(size if isinstance(size, int) else 0 for size in type_.shape)]
    return following(wrap(np.empty(shape, type_.dtype)))


for _device in DEVICES:
    COND.kernel(_device)(functools.partial(_cond, _device))
    WHILE.kernel(_device)(functools.partial(_while, _device))
