"""What is known of small tensors while a model is read.

ONNX computes shapes and axes with ordinary ops. Following those, in numbers and in symbolic dims,
gives the Program its ranks, and shows which of its sizes are equal.
"""

import contextlib
import operator
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphrt.core import dims, dtypes
from graphrt.core.dtypes import Array
from graphrt.core.graph import Block, Call, Constant, Value
from graphrt.core.shape import public
from graphrt.tensor import Tensor, following, wrap

MAX_KNOWN = 256  # elements
_ARITHMETIC = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_MOVES = {"gather", "getitem", "concat", "unit_dims", "reshape", "as_shape", "flatten", "scalar"}


class _Notes(threading.local):
    found: dict[Value, Array]  # an array holds objects if some of its elements are symbolic
    followed: dict[Block, int]


_notes = _Notes()


@contextlib.contextmanager
def noting() -> Iterator[None]:
    """The time of one model's reading."""
    _notes.found, _notes.followed = {}, {}
    try:
        yield
    finally:
        vars(_notes).clear()


class NeedsValue(NotImplementedError):
    """A rank or an axis depends on what is fed."""


def _follow(block: Block) -> None:
    """Work out what can be known of the nodes that are new."""
    first, _notes.followed[block] = _notes.followed.get(block, 0), len(block.nodes)
    if block.parent:
        _follow(block.parent)
    for node in block.nodes[first:]:
        counts = [dims.product(x.shape) for x in node.outputs if dims.known(x.shape)]
        is_small = len(counts) == len(node.outputs) and not dims.exceeds(sum(counts), MAX_KNOWN)
        if isinstance(node, Constant) and is_small:
            _notes.found[node.outputs[0]] = np.asarray(node.array)
        elif isinstance(node, Call) and node.op.pure and is_small:
            with contextlib.suppress(KeyError, TypeError, ValueError, IndexError):
                result = _evaluated(node, [_notes.found[x] for x in node.inputs])
                _notes.found.update(
                    zip(node.outputs, result if type(result) is tuple else [result])
                )


def _evaluated(call: Call, inputs: list[Array]) -> Any:
    name, is_symbolic = call.op.name, any(x.dtype == object for x in inputs)
    if not (is_symbolic or any(dims.symbols_in(call.attrs))):
        return call.op.run(inputs, call.attrs)
    if call.outputs[0].dtype != dtypes.int64:
        raise KeyError(name)
    if name == "sizes":
        return _simplified(call.attrs[0])
    if name in _ARITHMETIC:
        return _simplified(_ARITHMETIC[name](*(x.astype(object) for x in inputs)))
    if name not in _MOVES or any(dims.symbols_in(call.attrs)):
        raise KeyError(name)
    moved, elements = list(inputs), list[Any]()  # the op moves positions in place of the elements
    for at, x in enumerate(inputs if name == "concat" else inputs[:1]):
        moved[at] = np.arange(len(elements), len(elements) + x.size).reshape(x.shape)
        elements += x.ravel().tolist()
    return _simplified(np.array(elements, object)[call.op.run(moved, call.attrs)])


def _simplified(elements: Any) -> Array:
    found = np.array(elements, object)
    return found.astype(np.int64) if dims.known(found.flat) else found


def _elements(x: Tensor) -> Array | None:
    if not isinstance(value := x._data, Value):
        return np.asarray(value) if value.size <= MAX_KNOWN else None
    _follow(value.node.block)
    return _notes.found.get(value)


def folded(x: Any) -> Any:
    """A constant in place of a tensor whose numbers are known."""
    found = _elements(x) if isinstance(x, Tensor) and isinstance(x._data, Value) else None
    return x if found is None or found.dtype == object else following(wrap(found))


def constant(x: Any) -> Any:
    """The numbers in an attribute, or in an input if they are known, as `tolist` gives them."""
    found = _elements(x) if isinstance(x, Tensor) else np.array(x)
    return None if found is None or found.dtype == object else found.tolist()


def numbers(name: str, x: Any) -> list[Any]:
    """As `constant`, in a flat list, for those that must be known."""
    found = [] if isinstance(x, Tensor) and 0 in x._type.shape else constant(x)
    if found is None:
        raise NeedsValue(f"{name} that only a run would know")
    return np.ravel(found).tolist()


def sizes(x: Any) -> list[Any]:
    """The elements of an integer tensor, as ints and unknown sizes."""
    if not isinstance(x, Tensor):
        return list(x)
    if not dims.known(x._type.shape):
        raise NeedsValue("a rank that only a run would know")
    found = _elements(x)
    return list(map(public, x._elements() if found is None else found.ravel().tolist()))


def evaluated(x: Tensor) -> Any:
    """The element of an integer scalar, as a size."""
    return sizes(x)[0]


def are_sizes(x: Tensor) -> bool:
    """Whether the elements are numbers or dims of tensors, and so hide no -1."""
    found = _elements(x)
    return found is not None and all(type(n) is int or n.symbol for n in found.ravel().tolist())
