"""`apply`: the one place that knows whether an op runs now or is recorded."""

import os
import sys
import threading
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from numpy import asarray, ndarray

from graphrt.backends.cpu import memory
from graphrt.backends.cuda import calls, device
from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.places import CPUPlace, Place, default, default_set, some_gpu
from graphrt.core.graph import Block, Call, Origin, Value, sources_of
from graphrt.core.registry import DEVICES, Attrs, Op, register_op
from graphrt.core.tape import Slot
from graphrt.core.types import TensorType
from graphrt.tensor import Compound, Tensor, following, method_of, reads, wrap
from graphrt.tracking import track


class Mode(threading.local):
    """What a thread's ops do. The class attributes are what threads see outside any guard."""

    block: Block | None = None  # where ops are recorded; None runs them at once
    scope: tuple[str, ...] = ()
    origin: Origin | None = None  # in place of the user's line
    tracks: bool = True  # ops on tensors that want a gradient go on the tape


mode = Mode()
_PACKAGE = os.path.dirname(__file__) + os.sep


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
    if (
        len(inputs) == 1
        and type(a := (x := inputs[0])._data) is ndarray
        and not (x._follows or x._slot)
    ):
        key: Attrs = attrs, a.shape, a.dtype
        result = (op.launches.get(key) or op.remember(key, [a], attrs))(a)
    elif (
        len(inputs) == 2
        and type(a := (x := inputs[0])._data) is ndarray is type(b := (y := inputs[1])._data)
        and not ((x._follows and y._follows) or x._slot or y._slot)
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
    arrays, follows, is_tracked = [], bool(inputs), False
    for tensor in inputs:
        if type(array := tensor._data) is Value:
            raise stray(op.name, array)
        if type(array) is TensorType:  # a quantised tensor, which has rules of its own
            return tensor._apply(op, inputs, attrs)
        arrays.append(array)
        follows &= tensor._follows
        is_tracked |= tensor._slot is not None
    if not device.opened:
        result = op.run(arrays, attrs)
    elif not follows and inputs and ndarray not in map(type, arrays):
        result = calls.run(op, arrays, attrs)
    elif common_place(op.name, inputs).device == "cpu":
        result = op.run(list(map(asarray, arrays)), attrs)
    else:
        result = calls.run(op, list(map(calls.to_device, arrays)), attrs)
    if type(result) is tuple:
        result = tuple([_result(array, follows) for array in result])
    else:
        result = _result(result, follows)
    if is_tracked and mode.tracks:
        track(op, [tensor._snapshot() for tensor in inputs], attrs, result)
    return result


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
    if mode.tracks and x._slot and not x._slot.step:  # `update` will refuse it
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
    values = (x._data for x in inputs if not x._parameter_name)
    for value in (*values, *sources_of(attrs)):
        if isinstance(value, Value) and not block.sees(value):
            raise stray(op.name, value)
    types = op.infer(*(tensor._type for tensor in inputs), *attrs)
    if op.is_custom and reads.flags is not None:
        reads.flags.append((op, "version", op.version))
    seen = [seen_in(block, tensor) for tensor in inputs]
    tracked = tuple(mode.tracks and x._slot is not None for x in seen)
    call = Call(op, tuple(x._data for x in seen), attrs, mode.origin or origin(), tracked)
    outputs = tuple(
        map(wrap, block.add_call(call, [types] if isinstance(types, TensorType) else types))
    )
    result = outputs[0] if isinstance(types, TensorType) else outputs
    if any(tracked):
        track(op, seen, attrs, result, call.origin)
        for tensor in outputs:
            tensor._data.slot = tensor._slot
    return result


def seen_in(block: Block, tensor: Tensor) -> Tensor:
    """What stands for a dense tensor in `block`: an eager one becomes a constant or a state."""
    if isinstance(data := tensor._data, Value) and block.sees(data):
        return tensor._snapshot()
    if isinstance(data, Value) and not tensor._parameter_name:
        raise stray("a result", data)
    if not (tensor._slot or tensor._parameter_name):
        return wrap(block.add_constant(tensor._read()))
    twin = wrap(value := block.add_state(tensor, tensor.name, tensor._type))
    if tensor._slot:
        twin._slot = value.slot = value.slot or Slot()
    return twin


def update(op: str, x: Tensor, result: Tensor) -> None:
    """Make `x` the result of an update of it."""
    if x._parameter_name and mode.block is not None and reads.log is None:
        raise ValueError(f"{op}: a Program cannot update {x.name}; use an optimizer, or set_value")
    if mode.tracks and x._slot and not x._slot.step:
        raise ValueError(f"{op}: a tensor that gathers a gradient can be updated only in no_grad()")
    if reads.updates is not None and type(x._data) is not Value:
        reads.updates.append((weakref.ref(x), x._snapshot()))
    x._data = result._data
    if mode.tracks:
        x._slot = result._slot
    elif type(x._data) is Value and x._slot:
        x._data.slot = x._slot


@register_op("identity", aliases=True)
def IDENTITY(x: TensorType) -> TensorType:
    """A copy with a gradient of its own; or a value that a pass has found elsewhere."""
    return x


IDENTITY.kernel(*DEVICES)(lambda x: x)
method_of(Tensor, _identity=lambda x: apply(IDENTITY, (x,)))


@IDENTITY.gradient
def _(out: Tensor, x: Tensor) -> tuple[Any]:
    place = x.place  # the copy may since have moved
    return (lambda g: g if g.place == place else g._to(place),)


def origin() -> Origin:
    """The user's line that is running."""
    frame, entry = sys._getframe(), ""
    while frame.f_back and frame.f_code.co_filename.startswith((_PACKAGE, "<graphrt")):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(("graphrt.nn.layer", "graphrt.jit")):  # which only pass calls on
            entry = f"{module}.{frame.f_code.co_name}"
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno, mode.scope, entry)
