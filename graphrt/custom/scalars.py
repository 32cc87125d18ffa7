"""An elementwise op from a function of numbers, which is traced into the loop IR."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from graphrt.core import dims, dtypes
from graphrt.core.arrays import convert
from graphrt.core.dtypes import DType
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
_SIGNED = "subtract", "negative"
MAX_FUSED_INPUTS = 32


def scalar_body(op: Op) -> Callable[[F], F]:
    """Make the decorated function all of an elementwise op's kernels, which also fuse.

    It takes an element of each input, after broadcasting, and then the attrs. It may use `+ - * /`,
    `**` with an int from 1 to 16, comparisons, `& | ^ ~`, `abs`, and NumPy's `where`, `maximum`,
    `minimum`, `exp`, `log`, `tanh`, `sqrt`, `floor` and `ceil`.
    """

    def register(function: F) -> F:
        def body(out: ir.Element, *arguments: Any) -> ir.Expr:
            inputs = [x for x in arguments if hasattr(x, "broadcast")]
            is_wide = dtypes.float64 in [x.dtype for x in (out, *inputs)]
            real = dtypes.float64 if is_wide else dtypes.float32
            elements = (
                ir.cast(x.broadcast(out.index), dtypes.accumulator(x.dtype)) for x in inputs
            )
            result = function(*(_Scalar(x, real) for x in elements), *arguments[len(inputs) :])
            if _dtype([result], real).kind == "f" and out.dtype.kind in "iu":
                raise TypeError(f"{op.name}: its body gives floats, but its inference {out.dtype}")
            return _element(result, out.dtype)

        op.form, infer = None, op.infer
        for device in DEVICES:
            looped = kernel_from_loop(op, device)
            op.kernel(device, staged=True)(looped if device == "cuda" else _widening(looped))
        op.loop(reads_whole=tuple(range(MAX_FUSED_INPUTS)), broadcasts=True)(body)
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


def _widening(looped: Callable[..., Launch]) -> Callable[..., Launch]:
    """The CPU's loops lack float16."""

    def stage(out: TensorType, *arguments: Any) -> Launch:
        types = [out, *(x for x in arguments if isinstance(x, TensorType))]
        wide = [TensorType(x.shape, dtypes.accumulator(x.dtype)) for x in types]
        launch = looped(*wide, *arguments[len(types) - 1 :])
        if wide == types:
            return launch
        return lambda *xs: convert(
            launch(*(convert(x, dtypes.accumulator(x.dtype)) for x in xs)), out.dtype
        )

    return stage


class _Scalar(NDArrayOperatorsMixin):
    def __init__(self, expr: ir.Expr, real: DType) -> None:
        self.expr, self.real = expr, real  # the dtype where floats arise from other numbers

    def __array_ufunc__(self, ufunc: np.ufunc, _: Any, *operands: Any, **__: Any) -> Any:
        name, (x, *rest) = ufunc.__name__, operands
        if name == "square" or (name == "power" and type(rest[0]) is int and 0 < rest[0] < 17):
            return functools.reduce(np.multiply, [x] * (rest[0] if rest else 2))
        if name not in _PRIMITIVES:
            raise TypeError(f"a scalar body cannot use {name}; give the op kernels instead")
        primitive, dtype = _PRIMITIVES[name], _dtype(operands, self.real)
        if dtype.kind == ("f" if "bitwise" in primitive else "b" if name in _SIGNED else ""):
            raise TypeError(f"a scalar body cannot use {name} on {dtype}")
        if dtype.kind != "f" and name in ("floor", "ceil"):
            return x
        if dtype.kind != "f" and name in _OF_FLOATS:
            dtype = self.real
        elif dtype.kind != "f" and primitive in ir.COMPARISONS:  # the number may not fit
            dtype = dtypes.int64
        return _Scalar(ir.call(primitive, *(_element(x, dtype) for x in operands)), self.real)

    def __array_function__(self, function: Any, _: Any, operands: Any, __: Any) -> Any:
        if function is not np.where:
            raise TypeError(f"a scalar body cannot use {function.__name__}; give the op kernels")
        yes, no = (_element(x, _dtype(operands[1:], self.real)) for x in operands[1:])
        return _Scalar(ir.where(_element(operands[0], dtypes.bool_), yes, no), self.real)

    def __bool__(self) -> NoReturn:
        raise TypeError("a scalar body cannot branch on an element; use np.where")

    def __float__(self) -> NoReturn:
        raise TypeError("a scalar body cannot make a float of an element; use NumPy's functions")


def _dtype(operands: Any, real: DType) -> DType:
    """Plain numbers can raise the category, and not the width."""
    strong = [np.dtype(x.expr.dtype) for x in operands if isinstance(x, _Scalar)]
    weak = [np.asarray(x).dtype.kind for x in operands if not isinstance(x, _Scalar)]
    if set(weak) - set("bif"):
        raise TypeError(f"a scalar body computes with real numbers; got {operands}")
    dtype = functools.reduce(dtypes.promote, strong, dtypes.bool_)
    if "f" in weak and dtype.kind != "f":
        return real
    return functools.reduce(dtypes.promote_weak, map(dtypes.DEFAULTS.__getitem__, weak), dtype)


def _element(x: Any, dtype: DType) -> ir.Expr:
    return ir.cast(x.expr, dtype) if isinstance(x, _Scalar) else ir.literal(x, dtype)
