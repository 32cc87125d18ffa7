"""An elementwise op from a function of numbers, which is traced into the loop IR."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from graphrt.core import dims, dtypes
from graphrt.core.dtypes import DType
from graphrt.core.quiet import quiet
from graphrt.core.registry import DEVICES, Launch, Op
from graphrt.core.types import TensorType
from graphrt.loops import ir
from graphrt.loops.group import kernel_from_loop
from graphrt.ops.elementwise import broadcast

F = TypeVar("F", bound=Callable[..., Any])

# The loops' primitives, by NumPy's names.
_OF_FLOATS = {name: name for name in ("divide", "exp", "log", "tanh", "sqrt", "floor", "ceil")}
_PRIMITIVES = _OF_FLOATS | {"negative": "neg", "absolute": "abs", "invert": "bitwise_not"}
_PRIMITIVES |= {"less": "less_than", "greater": "greater_than"}
_SAME = "add subtract multiply maximum minimum equal not_equal less_equal greater_equal"
_PRIMITIVES |= {name: name for name in (*_SAME.split(), "bitwise_and", "bitwise_or", "bitwise_xor")}


def scalar_body(op: Op) -> Callable[[F], F]:
    """Make the decorated function all of an elementwise op's kernels, which also fuse.

    It takes an element of each input, after broadcasting, and then the attrs. It may use Python's
    arithmetic and comparisons, `abs`, and NumPy's `where`, `maximum`, `minimum`, `exp`, `log`,
    `tanh`, `sqrt`, `floor` and `ceil`.
    """

    def register(function: F) -> F:
        def body(out: ir.Element, *arguments: Any) -> ir.Expr:
            count = sum(hasattr(x, "broadcast") for x in arguments)
            elements = (x.broadcast(out.index) for x in arguments[:count])
            wide = (_Scalar(ir.cast(x, dtypes.accumulator(x.dtype))) for x in elements)
            result = function(*wide, *arguments[count:])
            if _dtype([result]).kind == "f" and out.dtype.kind in "iu":
                raise TypeError(f"{op.name}: its body gives floats, but its inference {out.dtype}")
            return _element(result, out.dtype)

        op.loop(reads_whole=tuple(range(function.__code__.co_argcount)), broadcasts=True)(body)
        for device in DEVICES:
            looped = kernel_from_loop(op, device)
            op.kernel(device, staged=True)(functools.partial(_stage, function, device, looped))
        infer = op.infer
        op.infer = functools.wraps(infer)(functools.partial(_elementwise, op.name, infer))
        return function

    return register


def _elementwise(op: str, infer: Any, *arguments: Any) -> TensorType:
    """A loop reads its inputs wherever the output has an element."""
    out, inputs = infer(*arguments), [x for x in arguments if isinstance(x, TensorType)]
    if any(x.dtype.kind not in "biuf" for x in inputs):
        raise TypeError(f"{op}: it takes real numbers; got {', '.join(map(str, inputs))}")
    shape = broadcast(op, *(x.shape for x in inputs))
    if (
        not isinstance(out, TensorType)
        or out.ndim != len(shape)
        or any(map(dims.differ, out.shape, shape))
    ):
        raise ValueError(f"{op}: a scalar body gives the shape {list(shape)}; inference says {out}")
    return TensorType(shape, out.dtype)


def _stage(function: Any, device: str, looped: Any, out: TensorType, *rest: Any) -> Launch:
    inputs = [x for x in rest if isinstance(x, TensorType)]
    if device == "cuda" or all(x.dtype in ir.DTYPES for x in (out, *inputs)):
        return looped(out, *rest)

    def by_numpy(*arrays: Any) -> Any:  # the CPU's loops lack float16
        wide = (x.astype(dtypes.accumulator(x.dtype)) for x in arrays)
        return np.broadcast_to(function(*wide, *rest[len(inputs) :]), out.sizes).astype(out.dtype)

    return lambda *arrays: quiet().run(by_numpy, *arrays)


class _Scalar(NDArrayOperatorsMixin):
    def __init__(self, expr: ir.Expr) -> None:
        self.expr = expr

    def __array_ufunc__(self, ufunc: np.ufunc, _: Any, *operands: Any, **__: Any) -> Any:
        name, (x, *rest) = ufunc.__name__, operands
        if name == "square" or (name == "power" and type(rest[0]) is int and 0 < rest[0] < 17):
            return functools.reduce(np.multiply, [x] * (rest[0] if rest else 2))
        if name not in _PRIMITIVES:
            raise TypeError(f"a scalar body cannot use {name}; give the op kernels instead")
        dtype = _dtype(operands)
        dtype = dtypes.float32 if name in _OF_FLOATS and dtype.kind != "f" else dtype
        return _Scalar(ir.call(_PRIMITIVES[name], *(_element(x, dtype) for x in operands)))

    def __array_function__(self, function: Any, _: Any, operands: Any, __: Any) -> Any:
        if function is not np.where:
            raise TypeError(f"a scalar body cannot use {function.__name__}; give the op kernels")
        yes, no = (_element(x, _dtype(operands[1:])) for x in operands[1:])
        return _Scalar(ir.where(_element(operands[0], dtypes.bool_), yes, no))

    def __bool__(self) -> NoReturn:
        raise TypeError("a scalar body cannot branch on an element; use np.where")


def _dtype(operands: Any) -> DType:
    """Plain numbers can raise the category, and not the width."""
    strong = [np.dtype(x.expr.dtype) for x in operands if isinstance(x, _Scalar)]
    weak = [np.asarray(x).dtype.kind for x in operands if not isinstance(x, _Scalar)]
    if set(weak) - set("bif"):
        raise TypeError(f"a scalar body computes with real numbers; got {operands}")
    dtype = functools.reduce(dtypes.promote, strong, dtypes.bool_)
    return functools.reduce(dtypes.promote_weak, map(dtypes.DEFAULTS.__getitem__, weak), dtype)


def _element(x: Any, dtype: DType) -> ir.Expr:
    return ir.cast(x.expr, dtype) if isinstance(x, _Scalar) else ir.literal(x, dtype)
