"""`apply`: the one place that knows whether an op runs now or is recorded."""

import sys
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from numpy import asarray, ndarray

from graphrt.backends.cpu import memory
from graphrt.backends.cuda import calls, device
from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.places import CPUPlace, Place, default, default_set, some_gpu
from graphrt.core.graph import Block, Call, Origin, Value, sources_of
from graphrt.core.registry import Attrs, Op
from graphrt.core.types import TensorType
from graphrt.tensor import Compound, Tensor, following, wrap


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
    # Both branches are `_run` on the CPU, written out: on small inputs that is a third quicker.
    if len(inputs) == 1 and type(a := inputs[0]._data) is ndarray and not inputs[0]._follows:
        key: Attrs = attrs, a.shape, a.dtype
        result = (op.launches.get(key) or op.remember(key, [a], attrs))(a)
    elif (
        len(inputs) == 2
        and type(a := inputs[0]._data) is ndarray is type(b := inputs[1]._data)
        and not (inputs[0]._follows and inputs[1]._follows)
    ):
        key = attrs, a.shape, a.dtype, b.shape, b.dtype
        result = (op.launches.get(key) or op.remember(key, [a, b], attrs))(a, b)
    else:
        return _run(op, inputs, attrs)
    if type(result) is tuple:
        return tuple(map(wrap, result))
    tensor = Tensor()
    tensor._data = result
    return tensor


def _run(op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    arrays, follows = [], bool(inputs)
    for tensor in inputs:
        if type(array := tensor._data) is Value:
            raise stray(op.name, array)
        if type(array) is TensorType:  # a quantised tensor, which has rules of its own
            return tensor._apply(op, inputs, attrs)
        arrays.append(array)
        follows &= tensor._follows
    if not device.opened:
        result = op.run(arrays, attrs)
    elif not follows and inputs and ndarray not in map(type, arrays):
        result = calls.run(op, arrays, attrs)
    elif common_place(op.name, inputs).device == "cpu":
        result = op.run(list(map(asarray, arrays)), attrs)
    else:
        result = calls.run(op, list(map(calls.to_device, arrays)), attrs)
    if type(result) is tuple:
        return tuple([_result(array, follows) for array in result])
    return _result(result, follows)


def _result(array: Any, follows: bool) -> Tensor:
    return following(wrap(array)) if follows or array.dtype.kind == "T" else wrap(array)


def common_place(op: str, tensors: Iterable[Tensor]) -> Place:
    """Where an op on these runs: where those are that stay put, or else by default."""
    dense = (x._values if isinstance(x, Compound) else x for x in tensors)
    kinds = {type(x._data) for x in dense if not x._follows and x._data.dtype.kind != "T"}
    if DeviceArray not in kinds:
        return CPUPlace() if ndarray in kinds else default.place
    if ndarray in kinds:
        raise ValueError(
            f"{op}: the tensors must be on one place; got Place(cpu) and {some_gpu()}. "
            "Move one with .cuda() or .cpu()"
        )
    return some_gpu()


def beside(op: str, *tensors: Tensor) -> AbstractContextManager[None]:
    """A context in which new tensors are made where these are."""
    return default_set(common_place(op, tensors)) if device.opened else nullcontext()


def owns_memory(x: Tensor) -> bool:
    """Whether an op that ran now could overwrite `x` and change no other tensor or array."""
    if mode.block is not None or type(x._data) not in (ndarray, DeviceArray):
        return False
    is_own = memory.is_own_memory if type(x._data) is ndarray else DeviceArray.is_own_memory
    return is_own(x._data) and _references(x) == _references(wrap(ndarray(0)))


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
    if TensorType in map(type, operands):
        return inputs[list(map(type, operands)).index(TensorType)]._apply(op, inputs, attrs)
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
