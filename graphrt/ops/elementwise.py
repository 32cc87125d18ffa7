"""What elementwise ops share: broadcasting, casts, a NumPy kernel and a loop form."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphrt.backends.cpu import memory, ufuncs
from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.faults import guarded
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import Array, DType, DTypeLike, name_of
from graphrt.core.loading import imported
from graphrt.core.quiet import quiet
from graphrt.core.registry import DEVICES, OPS, Launch, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.loops import ir
from graphrt.loops.group import kernel_from_loop, runs_as_loop
from graphrt.ops import looping
from graphrt.ops.operands import Pulls, TensorLike, as_tensor
from graphrt.ops.promotion import common_dtype, pair_of_tensors
from graphrt.tensor import Tensor, method, method_of

# The NumPy kinds that an op's operands may promote to.
REAL, NUMBERS, NOT_BOOL, WHOLE = "biuf", "biufc", "iufc", "biu"
_NUMBERS, MAX_SCALARS = frozenset([int, float]), 64


class Unary(Protocol):
    def __call__(self, x: TensorLike) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike) -> Tensor: ...


class Guard(NamedTuple):
    """The second operands that an integer op takes, and its error for the least of them."""

    takes_negatives: bool
    takes_zero: bool
    message: str

    def around(self, launch: Launch, op: str, device: str) -> Launch:
        def verify(y: Array) -> None:
            if not ((self.takes_negatives or (y >= 0).all()) and (self.takes_zero or y.all())):
                raise ValueError(f"{op}: {self.message.format(y.min())}")

        def on_cpu(x: Array, y: Array) -> Array:
            verify(y)
            return launch(x, y)

        def on_gpu(x: DeviceArray, y: DeviceArray) -> DeviceArray:
            check_range = imported("graphrt.backends.cuda.ranges").check_range
            least = ~dtypes.INT64_MAX if self.takes_negatives else 0
            check = check_range(y, least, dtypes.INT64_MAX, verify, zero=self.takes_zero)
            return guarded(launch(x, y), [check])

        return on_cpu if device == "cpu" else on_gpu


def broadcast(op: str, *shapes: Dims) -> Dims:
    """The shape that NumPy's rule gives. An unknown dim may turn out to be 1."""
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        fixed: set[Dim] = {size for size in sizes if isinstance(size, int)}
        if len(fixed) > 1:
            shown = " and ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"{op}: the shapes must broadcast; got {shown}")
        choices = fixed or sizes or {1}
        result.append(choices.pop() if len(choices) == 1 else dims.fresh())
    return tuple(result)


def define(
    name: str,
    ufunc: Any,
    summary: str,
    kinds: str,
    gives: str = "same",
    element: Callable[..., ir.Expr] | bool = False,
    guard: Guard | None = None,
) -> Any:
    """Register an elementwise op, and return its public function.

    Args:
        ufunc: computes small ones on the CPU. With None, the op is unary and always runs as a loop.
        gives: the "same" dtype as the operands; a "float", also for integers; a "real", also for
            complex numbers; or a "bool".
        element: one element from those of the operands; True for the primitive of this name. With
            False, only the GPU has that primitive, and the op does not fuse.
        guard: the integers `y` for which there is a result.
    """

    def working_dtype(operands: Sequence[Any]) -> DType:
        dtype = common_dtype(name, operands, exact=gives == "bool")
        if dtype.kind not in kinds:
            raise TypeError(f"{name}: the operands must not be {name_of(dtype)}")
        return dtypes.float32 if gives == "float" and dtype.kind in "biu" else dtype

    def infer(*operands: TensorType) -> TensorType:
        dtype = working_dtype(operands)
        if gives == "bool":
            dtype = dtypes.bool_
        elif gives == "real" and dtype.kind == "c":
            dtype = np.finfo(dtype).dtype
        return TensorType(broadcast(name, *(x.shape for x in operands)), dtype)

    def read_as(operands: Sequence[Any]) -> DType:
        dtype = working_dtype(operands)
        is_mixed = gives != "bool" and any(x.dtype != dtype for x in operands)
        # 1e5 is no float16, but 1e5 times one may be.
        return dtypes.accumulator(dtype) if is_mixed else dtype

    def body(out: ir.Element, *operands: ir.Operand) -> ir.Expr:
        elements = [ir.cast(x.broadcast(out.index), read_as(operands)) for x in operands]
        return ir.cast(
            element(*elements) if callable(element) else ir.call(name, *elements), out.dtype
        )

    op, arity = register_op(name)(infer), ufunc.nin if ufunc else 1
    op.assumes(lambda *xs: len(xs) == arity and (ufunc or xs[0].dtype != dtypes.float16))
    op.loop(reads_whole=(0, 1), broadcasts=True, applies=lambda *_: bool(element))(body)
    looped = {device: kernel_from_loop(op, device) for device in DEVICES}

    def stage(device: str, out: TensorType, *operands: TensorType) -> Launch:
        dtype = read_as(operands)
        if not ufunc or device != "cpu":
            launch = looped[device](out, *operands)
        elif element and looping.repays_loop(out, *operands, is_scalar=name in ir.COSTLY):
            launch = looping.mapped(looped[device], out, *operands)
        else:
            launch = ufuncs.prepare(ufunc, out, operands, dtype)
        if guard and dtype.kind in "iu" and 0 not in operands[0].shape:
            return guard.around(launch, name, device)
        return launch

    for device in DEVICES:
        op.kernel(device, staged=True)(functools.partial(stage, device))

    def unary(x: TensorLike) -> Tensor:
        x = x if type(x) is Tensor else as_tensor(name, "x", x)
        if ufunc is None and x.dtype == dtypes.float16:  # which the CPU's loops lack
            return cast(apply(op, (cast(x, dtypes.float32),)), dtypes.float16)
        return apply(op, (x,))

    scalars: dict[tuple[Any, type, DType], Tensor] = {}

    def binary(x: TensorLike, y: TensorLike) -> Tensor:
        if type(x) is Tensor is type(y):
            return apply(op, (x, y))
        # A Python number is converted once. Zeros are not kept: 0.0 and -0.0 would share an entry.
        if not (type(x) is Tensor and (kind := type(y)) in _NUMBERS and y and x._data.ndim):
            return apply(op, pair_of_tensors(name, gives, x, y))
        if (scalar := scalars.get(key := (y, kind, x._data.dtype))) is None:
            if len(scalars) >= MAX_SCALARS:
                scalars.clear()
            scalar = scalars[key] = pair_of_tensors(name, gives, x, y)[1]
        return apply(op, (x, scalar))

    function: Any = binary if arity == 2 else unary
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return method(function)


def slopes(**rules: Callable[..., Pulls]) -> None:
    """Register the gradient rules of elementwise ops, under their names."""
    for name, rule in rules.items():
        OPS[name].gradient(rule)


@method
def cast(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """`x` in another numeric dtype. Floats become integers by truncation. Also `x.astype`.

    >>> gr.cast(gr.to_tensor([1.9, -1.9]), "int32")
    Tensor([ 1, -1], int32[2])
    """
    x = x if type(x) is Tensor else as_tensor("cast", "x", x)
    dtype = dtypes.as_dtype("cast", dtype)
    return x._handle() if x._data.dtype == dtype else apply(CAST, (x,), dtype)


method_of(Tensor, astype=cast)


def as_update(op: str, name: str, value: TensorLike, x: Tensor) -> Tensor:
    """What is to be written into `x`, in its dtype."""
    dtype = x.dtype
    is_complex = (
        value.dtype.kind == "c" if isinstance(value, Tensor) else isinstance(value, complex)
    )
    if is_complex and dtype.kind not in "cb":
        raise TypeError(f"{op}: cannot write a complex value to {name_of(dtype)}")
    if dtype.kind in "iu" and isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{op}: cannot write {value} to {dtype}")
    return cast(as_tensor(op, name, value, dtype), dtype)


@register_op("cast")
def CAST(x: TensorType, dtype: DType) -> TensorType:
    if dtypes.string in (x.dtype, dtype):
        raise TypeError(f"cast: cannot convert {name_of(x.dtype)} to {name_of(dtype)}")
    return TensorType(x.shape, dtype)


@CAST.kernel("cpu", staged=True)
def _cast(out: TensorType, x: TensorType, dtype: DType) -> Launch:
    if x.dtype.kind != "c" and out.nbytes < memory.MIN_RECYCLED_BYTES:
        return lambda x: quiet().run(x.astype, dtype)
    return lambda x: ufuncs.cast(x, dtype)


@CAST.loop(reads_whole=(0,), applies=lambda x, dtype: x.dtype.kind != "f" or dtype.kind in "fb")
def _cast_element(out: ir.Element, x: ir.Operand, dtype: DType) -> ir.Expr:
    return ir.cast(x[out.index], dtype)


runs_as_loop(CAST, "cuda")
CAST.passes_gradient()
