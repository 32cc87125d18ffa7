"""`apply`: the one place that knows whether an op runs now or is recorded."""

import sys
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numpy import ndarray

from graphrt.backends.cpu import memory
from graphrt.core.graph import Block, Call, Origin, Value, sources_of
from graphrt.core.registry import Attrs, Op
from graphrt.core.types import TensorType
from graphrt.tensor import Tensor, wrap


class Mode(threading.local):
    """What a thread's ops do. The class attributes are what threads see outside any guard."""

    block: Block | None = None  # where ops are recorded; None runs them at once
    scope: tuple[str, ...] = ()
    origin: Origin | None = None  # in place of the user's line


mode = Mode()


@contextmanager
def mode_set(**settings: Any) -> Iterator[None]:
    """Change fields of this thread's `mode` for a while."""
    own = vars(mode)
    before = {name: own[name] for name in settings if name in own}
    own.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del own[name]
        own.update(before)


def apply(op: Op, inputs: Sequence[Tensor], *attrs: Hashable) -> Any:
    """Run or record `op`, and return its output tensor or a tuple of them."""
    if mode.block is not None:
        return _record(mode.block, op, inputs, attrs)
    # The first two branches are the third, written out: on small inputs that is a third quicker.
    if len(inputs) == 1 and type(a := inputs[0]._data) is ndarray:
        key: Attrs = attrs, a.shape, a.dtype
        result = (op.launches.get(key) or op.remember(key, [a], attrs))(a)
    elif len(inputs) == 2 and type(a := inputs[0]._data) is ndarray is type(b := inputs[1]._data):
        key = attrs, a.shape, a.dtype, b.shape, b.dtype
        result = (op.launches.get(key) or op.remember(key, [a, b], attrs))(a, b)
    else:
        arrays = [tensor._data for tensor in inputs]
        for array in arrays:
            if type(array) is Value:
                raise stray(op.name, array)
        result = op.run(arrays, attrs)
    if type(result) is tuple:
        return tuple(map(wrap, result))
    tensor = Tensor()
    tensor._data = result
    return tensor


def owns_memory(x: Tensor) -> bool:
    """Whether an op that ran now could overwrite `x` and change no other tensor or array."""
    if mode.block is not None or type(x._data) is not ndarray:
        return False
    return memory.is_own_memory(x._data) and _references(x) == _references(wrap(ndarray(0)))


def _references(x: Tensor) -> int:
    return sys.getrefcount(x._data)


def stray(op: str, value: Value) -> ValueError:
    """The error for a symbolic tensor that is used away from its Program."""
    if value.node.block.parent is not None:
        return ValueError(
            f"{op}: {value!r} was made inside cond or while_loop, and cannot leave it by an update "
            "of an outside tensor; return it from the branch, or make it one of loop_vars"
        )
    where = "outside its program_guard" if mode.block is None else "in another Program"
    return ValueError(f"{op}: {value!r} belongs to a Program, and cannot be used {where}")


def _record(block: Block, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    operands = [tensor._data for tensor in inputs]
    for value in (*operands, *sources_of(attrs)):
        if isinstance(value, Value) and not block.sees(value):
            raise stray(op.name, value)
    types = op.infer(*(tensor._type for tensor in inputs), *attrs)
    call = Call(
        op, tuple(value_of(block, tensor) for tensor in inputs), attrs, mode.origin or _origin()
    )
    if isinstance(types, TensorType):
        return wrap(*block.add_call(call, [types]))
    return tuple(map(wrap, block.add_call(call, types)))


def value_of(block: Block, tensor: Tensor) -> Value:
    """What stands for a dense tensor in `block`: an eager one becomes a constant."""
    if isinstance(tensor._data, Value):
        if not block.sees(tensor._data):
            raise stray("a result", tensor._data)
        return tensor._data
    return block.add_constant(tensor._read())


def _origin() -> Origin:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("graphrt."):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno, mode.scope)
