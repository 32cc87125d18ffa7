"""Exponentials, logarithms, trigonometry and the parts of complex numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.loops import ir
from graphrt.loops.group import runs_as_loop
from graphrt.ops.creation import zeros_like
from graphrt.ops.elementwise import NUMBERS, REAL, Binary, Unary, broadcast, define, slopes
from graphrt.ops.operands import Pulls, TensorLike, as_tensor
from graphrt.ops.promotion import pair_of_tensors
from graphrt.tensor import Tensor, method


def _function(name: str, ufunc: Any, summary: str, fuses: bool = False) -> Unary:
    return define(name, ufunc, summary, NUMBERS if ufunc else REAL, "float", fuses)


exp = _function("exp", np.exp, "e to the power `x`.", True)
expm1 = _function("expm1", np.expm1, "`exp(x) - 1`, exact for small `x`.")
log = _function("log", np.log, "The natural logarithm.", True)
log2 = _function("log2", np.log2, "The logarithm to base 2.")
log10 = _function("log10", np.log10, "The logarithm to base 10.")
log1p = _function("log1p", np.log1p, "`log(1 + x)`, exact for small `x`.", True)
sigmoid = _function("sigmoid", None, "`1 / (1 + exp(-x))`, without overflow.", True)
erf = _function("erf", None, "The error function.", True)
sin = _function("sin", np.sin, "The sine, of radians.")
cos = _function("cos", np.cos, "The cosine, of radians.")
tan = _function("tan", np.tan, "The tangent, of radians.")
asin = _function("asin", np.arcsin, "The inverse sine.")
acos = _function("acos", np.arccos, "The inverse cosine.")
atan = _function("atan", np.arctan, "The inverse tangent.")
sinh = _function("sinh", np.sinh, "The hyperbolic sine.")
cosh = _function("cosh", np.cosh, "The hyperbolic cosine.")
tanh = _function("tanh", np.tanh, "The hyperbolic tangent.", True)
asinh = _function("asinh", np.arcsinh, "The inverse hyperbolic sine.")
acosh = _function("acosh", np.arccosh, "The inverse hyperbolic cosine.")
atanh = _function("atanh", np.arctanh, "The inverse hyperbolic tangent.")
atan2: Binary = define("atan2", np.arctan2, "The angle of the point (`y`, `x`).", REAL, "float")
conj: Unary = define("conj", np.conjugate, "The complex conjugate.", "iufc")


@method
def real(x: TensorLike) -> Tensor:
    """The real part."""
    x = as_tensor("real", "x", x)
    return apply(PART, (x,), "real") if x.dtype.kind == "c" else x._handle()


@method
def imag(x: TensorLike) -> Tensor:
    """The imaginary part."""
    x = as_tensor("imag", "x", x)
    return apply(PART, (x,), "imag") if x.dtype.kind == "c" else zeros_like(x)


@method
def angle(x: TensorLike) -> Tensor:
    """The angle of each complex number, in radians."""
    return atan2(imag(x), real(x))


def complex(real: TensorLike, imag: TensorLike) -> Tensor:
    """Complex numbers from their parts, which broadcast.

    >>> gr.complex([1.0, 2.0], 3.0)
    Tensor([1.+3.j, 2.+3.j], complex64[2])
    """
    return apply(COMPLEX, pair_of_tensors("complex", "same", real, imag))


@register_op("complex_part")
def PART(x: TensorType, part: str) -> TensorType:
    return TensorType(x.shape, np.finfo(x.dtype).dtype)


PART.assumes(lambda x, part: x.dtype.kind == "c" and part in ("real", "imag"))


PART.kernel("cpu")(lambda x, part: memory.copy(getattr(x, part)))
PART.loop()(lambda out, x, part: ir.call(part, x[out.index]))
runs_as_loop(PART, "cuda")


@register_op("complex")
def COMPLEX(real: TensorType, imag: TensorType) -> TensorType:
    if real.dtype.kind != "f" or imag.dtype.kind != "f":
        raise TypeError(f"complex: real and imag must be floats; got {real} and {imag}")
    dtype = np.result_type(real.dtype, imag.dtype, dtypes.complex64)
    return TensorType(broadcast("complex", real.shape, imag.shape), dtype)


@COMPLEX.kernel("cpu")
def _complex(real: Array, imag: Array) -> Array:
    dtype = np.result_type(real.dtype, imag.dtype, dtypes.complex64)
    result = memory.empty(np.broadcast_shapes(real.shape, imag.shape), dtype)
    result.real, result.imag = real, imag
    return result


@COMPLEX.loop(broadcasts=True)
def _complex_element(out: ir.Element, *parts: ir.Operand) -> ir.Expr:
    dtype = np.finfo(out.dtype).dtype
    return ir.node(
        "complex", out.dtype, tuple(ir.cast(x.broadcast(out.index), dtype) for x in parts)
    )


runs_as_loop(COMPLEX, "cuda")


def _times(slope: Callable[[Tensor], Tensor]) -> Callable[..., Pulls]:
    return lambda out, x: (lambda g: g * slope(x),)


slopes(
    exp=lambda out, x: (lambda g: g * out,),
    expm1=_times(exp),
    log=lambda out, x: (lambda g: g / x,),
    log2=lambda out, x: (lambda g: g / (x * math.log(2)),),
    log10=lambda out, x: (lambda g: g / (x * math.log(10)),),
    log1p=lambda out, x: (lambda g: g / (x + 1),),
    sigmoid=lambda out, x: (lambda g: g * out * (1 - out),),
    erf=_times(lambda x: exp(-x * x) * (2 / math.sqrt(math.pi))),
    sin=_times(cos),
    cos=_times(lambda x: -sin(x)),
    tan=lambda out, x: (lambda g: g * (1 + out * out),),
    asin=_times(lambda x: ((1 - x) * (1 + x)).rsqrt()),
    acos=_times(lambda x: -((1 - x) * (1 + x)).rsqrt()),
    atan=_times(lambda x: 1 / (1 + x * x)),
    sinh=_times(cosh),
    cosh=_times(sinh),
    tanh=lambda out, x: (lambda g: g * (1 - out * out),),
    asinh=_times(lambda x: (x * x + 1).rsqrt()),
    acosh=_times(lambda x: ((x - 1) * (x + 1)).rsqrt()),
    atanh=_times(lambda x: 1 / ((1 - x) * (1 + x))),
    atan2=lambda out, x, y: (lambda g: g * y / (x * x + y * y), lambda g: -g * x / (x * x + y * y)),
    conj=lambda *_: (lambda g: g,),
)
