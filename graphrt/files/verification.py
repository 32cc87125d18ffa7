"""Recording a call that a file asks for, which no public function has vouched for."""

import functools
import inspect
import types
import typing
from collections.abc import Hashable, Sequence
from typing import Any

from graphrt.compiler.graph import Graph
from graphrt.compiler.plan import Body
from graphrt.core import arrays, dims
from graphrt.core.dims import Dims, Poly
from graphrt.core.graph import Value
from graphrt.core.registry import Attrs, Op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, mode_set
from graphrt.ops import claims
from graphrt.programs.control_flow import COND, WHILE
from graphrt.tensor import Tensor, wrap

# Limits on a dim. A chain of products could otherwise square its size at each node.
MAX_TERMS, MAX_DEGREE, MAX_BITS = 1024, 64, 128


def verified(op: Op, inputs: Sequence[Tensor], *attrs: Hashable) -> Any:
    """As `apply`. What cannot be checked now is checked by nodes of its own, in each run."""
    if claims.is_check(op, attrs):  # whatever needs it claims it again
        return inputs[0]
    if not _suits(op, [x._type for x in inputs], attrs):
        given = ", ".join(map(str, [*(x._type for x in inputs), *attrs]))
        raise ValueError(f"{op.name} cannot take {given}")
    if op in (COND, WHILE):
        inputs, attrs = (_cond if op is COND else _while)(list(inputs), *attrs)
    made = apply(op, op.claims(*inputs, *attrs) if op.claims else inputs, *attrs)
    for x in made if type(made) is tuple else [made]:
        _check_dims(x._type.shape)
    return made


def _cond(inputs: list[Tensor], true: Any, false: Any) -> tuple[list[Tensor], Attrs]:
    parameters = [*true.graph.parameters, *false.graph.parameters]
    return [inputs[0], *map(_as_declared, inputs[1:], parameters)], (true, false)


def _while(inputs: list[Tensor], cond: Any, body: Any, count: Any) -> tuple[list[Tensor], Attrs]:
    own = body.graph.parameters
    inputs = list(map(_as_declared, inputs, [*cond.graph.parameters, *own[count:]]))
    inputs[:count] = map(_as_declared, inputs[:count], own)
    with mode_set(block=own[0].node.block):
        results = map(_as_declared, map(wrap, body.graph.results[:count]), own)
        values = [x._data for x in map(_as_declared, results, cond.graph.parameters)]
    return inputs, (
        cond,
        Body(Graph.of(own[0].node.block, [*values, *body.graph.results[count:]], own)),
        count,
    )


def _as_declared(x: Tensor, parameter: Value) -> Tensor:
    """The sizes that a body declares are claims too."""
    return claims.sized(x, tuple(map(dims.merge, x._type.shape, parameter.shape)))


def _check_dims(shape: Dims) -> None:
    if len(shape) > arrays.MAX_RANK:
        raise ValueError(f"a value has {len(shape)} dims")
    for size in shape:
        terms = list(size.terms) if isinstance(size, Poly) else [(frozenset(), size)]
        degree = max(sum(power for _, power in product) for product, _ in terms)
        bits = max(n.bit_length() for _, n in terms)
        if len(terms) > MAX_TERMS or degree > MAX_DEGREE or bits > MAX_BITS:
            raise ValueError("a dim is too large")


def _suits(op: Op, inputs: list[TensorType], attrs: Attrs) -> bool:
    """Whether the arguments are as `infer` is annotated, and as the op assumes."""
    signature, hints = _declared(op.infer)
    if (op.attrs and len(op.attrs) != len(attrs)) or not _is_plain(attrs, op.holds_arrays):
        return False
    for name, given in signature.bind(*inputs, *attrs).arguments.items():
        is_many = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        if not all(_is_a(x, hints.get(name, Any)) for x in (given if is_many else [given])):
            return False
    return not op.premise or bool(op.premise(*inputs, *attrs))


def _is_plain(attr: Any, may_be_body: bool) -> bool:
    if type(attr) is tuple:
        return all(_is_plain(x, may_be_body) for x in attr)
    if isinstance(attr, Body | Tensor):
        return may_be_body and isinstance(attr, Body)
    return isinstance(attr, Hashable)


@functools.cache
def _declared(infer: Any) -> tuple[inspect.Signature, dict[str, Any]]:
    return inspect.signature(infer), typing.get_type_hints(infer)


def _is_a(x: Any, hint: Any) -> bool:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return any(_is_a(x, part) for part in parts)
    if kind is tuple and parts:
        parts = parts[:1] * len(x) if parts[-1] is ... and type(x) is tuple else parts
        return type(x) is tuple and len(x) == len(parts) and all(map(_is_a, x, parts))
    if kind in (int, float):
        return type(x) in (int, kind)
    return kind is Any or not isinstance(kind, type) or isinstance(x, kind)
