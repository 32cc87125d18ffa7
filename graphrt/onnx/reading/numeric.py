"""ONNX's elementwise ops, reductions and products. Each gives the dtype that ONNX says."""

import functools
import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim
from graphrt.core.graph import Call, Value
from graphrt.core.shape import public
from graphrt.dispatch import apply
from graphrt.onnx.elements import dtype_of
from graphrt.onnx.reading import READERS, known, reads
from graphrt.ops import arithmetic, functions, logic, reduction
from graphrt.ops.creation import arange, full
from graphrt.ops.joining import pad
from graphrt.ops.layout import reshaped
from graphrt.ops.logic import where
from graphrt.tensor import Tensor, wrap

_SAME = "Abs Ceil Floor Neg Reciprocal Relu Round Sign Sqrt"
READERS |= {name: getattr(arithmetic, name.lower()) for name in _SAME.split()}
_SAME = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Exp Expm1 Log1p Sigmoid Sin Sinh Tan Tanh"
READERS |= {name: getattr(functions, name.lower()) for name in _SAME.split()}
for _name in "And", "Or", "Xor", "Not":
    READERS[_name] = getattr(logic, f"logical_{_name.lower()}")
    READERS[f"Bitwise{_name}"] = getattr(logic, f"bitwise_{_name.lower()}")
READERS |= {
    "Add": arithmetic.add,
    "Sub": arithmetic.subtract,
    "Mul": arithmetic.multiply,
    "Equal": logic.equal,
    "Less": logic.less_than,
    "LessOrEqual": logic.less_equal,
    "Greater": logic.greater_than,
    "GreaterOrEqual": logic.greater_equal,
    "IsNaN": logic.isnan,
    "Where": where,
    "Erf": lambda x: x.erf().cast(x.dtype),
    "Max": lambda *xs: functools.reduce(arithmetic.maximum, xs),
    "Min": lambda *xs: functools.reduce(arithmetic.minimum, xs),
    "Sum": lambda *xs: functools.reduce(arithmetic.add, xs),
    "Mean": lambda *xs: functools.reduce(arithmetic.add, xs) / len(xs),
    "BitShift": lambda x, y, direction: x << y if direction == "LEFT" else x >> y,
    "MatMul": lambda x, y: x @ y,
}


@reads("Div")
def _divide(x: Tensor, y: Tensor) -> Tensor:
    """Integers round toward zero."""
    return x / y if x.dtype.kind == "f" else (x - _modulo(x, y, fmod=1)) // y


@reads("Mod")
def _modulo(x: Tensor, y: Tensor, fmod: int = 0) -> Tensor:
    rest = x % y
    if not fmod:
        return rest
    if x.dtype.kind == "f":
        return abs(x) % abs(y) * x.sign()
    return where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


@reads("Pow")
def _(x: Tensor, y: Tensor) -> Tensor:
    if not y.ndim and known.constant(y) == 2:
        return x.square()  # which fuses
    is_whole = x.dtype.kind == y.dtype.kind == "i"
    if is_whole:  # a negative power is 0, but for 1 and -1
        powers = x.cast("int64") ** where(y < 0, y & 1, y).cast("int64")
        return where((y < 0) & (abs(x) != 1), 0, powers).cast(x.dtype)
    wide = x.dtype if x.dtype == y.dtype else dtypes.float64
    return (x.cast(wide) ** y.cast(wide)).cast(x.dtype)


@reads("Clip")
def _(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    return x.clip(low, high)


@reads("IsInf")
def _(x: Tensor, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))


def _cast(x: Tensor, dtype: dtypes.DType) -> Tensor:
    if x.dtype != dtype and dtypes.string in (x.dtype, dtype):
        raise NotImplementedError("casts between strings and numbers")
    return x.cast(dtype)


# The other attributes are for 8-bit floats.
reads("Cast")(lambda x, to, saturate=1, round_mode="up": _cast(x, dtype_of(to)))
reads("CastLike")(lambda x, y, saturate=1, round_mode="up": _cast(x, y.dtype))


def _extreme(x: Tensor, axes: Any, keepdim: bool, is_max: bool) -> Tensor:
    """Of no elements, it is the far end of the dtype."""
    if x.dtype.kind == "b":
        return (x.any if is_max else x.all)(axes, keepdim)
    if x.dtype.kind == "f":
        peak = apply(reduction.PEAK, (x if is_max else -x,), axes, keepdim)
        return peak if is_max else -peak
    counts = [
        (axes is None or axis in axes) and not dims.exceeds(size, 0)
        for axis, size in enumerate(x._type.shape)
    ]
    limits = np.iinfo(x.dtype)
    if any(counts):
        x = pad(
            x,
            [n * count for count in counts for n in (0, 1)],
            value=limits.min if is_max else limits.max,
        )
    return (x.max if is_max else x.min)(axes, keepdim)


def _total(x: Tensor, axes: Any, keepdim: bool) -> Tensor:
    return x.sum(axes, keepdim=keepdim)


def _wide(x: Tensor) -> Tensor:
    return x.cast(dtypes.accumulator(x.dtype) if x.dtype.kind == "f" else dtypes.float64)


def peak_and_rest(x: Tensor, axes: Any) -> tuple[Tensor, Tensor]:
    """Two terms of `log(sum(exp(x)))`. The second is exact even where one element is nearly all."""
    peak = apply(reduction.PEAK, (x,), axes, True)
    others = _total(where(x == peak, 0, (x - peak).exp()), axes, True)
    return peak, (others + (_total(x == peak, axes, True) - 1)).log1p()


def _log_sum_exp(x: Tensor, axes: Any, keepdim: bool) -> Tensor:
    total = arithmetic.add(*peak_and_rest(_wide(x), axes))
    return total if keepdim else total.squeeze(axes)


@reads("Log")
def _(x: Tensor) -> Tensor:
    """That of a sum of exponentials is one op, which neither overflows nor loses small terms."""
    total = x._data.node if isinstance(x._data, Value) else None
    if isinstance(total, Call) and total.op is reduction.SUM:
        powers = total.inputs[0].node
        if isinstance(powers, Call) and powers.op.name == "exp":
            axes, keepdim = total.attrs
            return _log_sum_exp(wrap(powers.inputs[0]), axes, bool(keepdim)).cast(x.dtype)
    return x.log()


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def read(
        x: Tensor, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        listed = [] if axes is None else known.numbers("axes", axes)
        if noop_with_empty_axes and not listed:  # each element is reduced alone
            return function(x[..., None], (x.ndim,), False).cast(x.dtype)
        return function(x, reduction.as_axes("axes", listed, x.ndim), bool(keepdims)).cast(x.dtype)

    return read


for _name, _function in {
    "Sum": _total,
    "Prod": reduction.prod,
    "Mean": lambda x, *rest: _wide(x).mean(*rest),
    "Max": functools.partial(_extreme, is_max=True),
    "Min": functools.partial(_extreme, is_max=False),
    "L1": lambda x, *rest: _total(abs(x), *rest),
    "L2": lambda x, *rest: _total(_wide(x).square(), *rest).sqrt(),
    "SumSquare": lambda x, *rest: _total(x.square(), *rest),
    "LogSum": lambda x, *rest: _total(_wide(x), *rest).log(),
    "LogSumExp": _log_sum_exp,
}.items():
    READERS[f"Reduce{_name}"] = _reduction(_function)  # type: ignore[arg-type]


def _position(
    name: str, x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    if select_last_index:
        return (x.shape[axis] - 1) - _position(name, x.flip(axis), axis, keepdims)
    return getattr(x, name)(axis, bool(keepdims))


READERS |= {name: functools.partial(_position, name.lower()) for name in ("ArgMax", "ArgMin")}


def _shifted(x: Tensor, axis: int, count: int, blank: int) -> Tensor:
    """`x` moved along `axis` by `count` places."""
    counts = [n for at in range(x.ndim) for n in (count * (at == axis), 0)]
    return pad(x, counts, value=blank).slice([axis], [0], [x.shape[axis]])


def _running_product(x: Tensor, axis: int) -> Tensor:
    """Each round doubles the reach."""
    if not isinstance(length := x._type.shape[axis], int):
        raise known.NeedsValue("CumProd along an axis of unknown length")
    for power in range(max(length - 1, 0).bit_length()):
        x = x * _shifted(x, axis, 1 << power, 1)
    return x


def _running(
    function: Any, blank: int, x: Tensor, axis: Any, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    axis = range(x.ndim)[known.numbers("an axis", axis)[0]]
    x = x.flip(axis) if reverse else x
    found = function(_shifted(x, axis, 1, blank) if exclusive else x, axis).cast(x.dtype)
    return found.flip(axis) if reverse else found


READERS["CumSum"] = functools.partial(_running, lambda x, axis: x.cumsum(axis), 0)
READERS["CumProd"] = functools.partial(_running, _running_product, 1)


@reads("Gemm")
def _(
    a: Tensor, b: Tensor, c: Tensor | None = None,
    alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0,
) -> Tensor:  # fmt: skip
    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else _wide(x) * factor

    product = scaled(a.matmul(b, transA, transB), alpha)
    return (product if c is None or not beta else product + scaled(c, beta)).cast(a.dtype)


@reads("Einsum")
def _(*operands: Tensor, equation: str) -> Tensor:
    """Operands are joined from the left, by one batched product each."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    spare = "".join(c for c in string.printable if not c.isalpha() and c != ".")
    terms, most = [], 0
    for term, x in zip(left.split(","), operands, strict=True):
        count = x.ndim - len(term.replace("...", ""))
        terms.append(term.replace("...", spare[:count][::-1]))
        most = max(most, count)
    once = "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    wanted = (right if arrow else "..." + once).replace("...", spare[:most][::-1])
    x, held = _contracted(operands[0], terms[0], wanted + "".join(terms[1:]))
    for at in range(1, len(terms)):
        later = wanted + "".join(terms[at + 1 :])
        x, held = _joined(x, held, *_contracted(operands[at], terms[at], later + held), later)
    return x.transpose(list(map(held.index, wanted)))


def _contracted(x: Tensor, term: str, needed: str) -> tuple[Tensor, str]:
    """`x` with its diagonals taken, and the axes summed that are not needed."""
    for letter in (c for c in dict.fromkeys(term) if term.count(c) > 1):
        along = arange(x.shape[term.index(letter)])
        axes = sorted(range(x.ndim), key=lambda axis: term[axis] != letter)
        x, term = (
            x.transpose(axes)[(along,) * term.count(letter)],
            letter + term.replace(letter, ""),
        )
    if gone := [axis for axis, letter in enumerate(term) if letter not in needed]:
        x = x.sum(gone, x.dtype)
    return x, "".join(letter for letter in term if letter in needed)


def _stretched(x: Tensor, axis: int, size: Dim) -> Tensor:
    return where(full([public(size), *[1] * (x.ndim - 1 - axis)], True), x, x)


def _joined(x: Tensor, first: str, y: Tensor, second: str, needed: str) -> tuple[Tensor, str]:
    batch = [c for c in first if c in second and c in needed]
    inner = [c for c in first if c in second and c not in needed]
    rows, columns = [c for c in first if c not in second], [c for c in second if c not in first]
    for c in inner:  # a size of 1 broadcasts
        (i, own), (j, other) = (
            (t.index(c), z._type.shape[t.index(c)]) for z, t in ((x, first), (y, second))
        )
        if own != other:
            x, y = _stretched(x, i, other), _stretched(y, j, own)

    def matrices(x: Tensor, term: str, *groups: list[str]) -> Tensor:
        x = x.transpose([term.index(c) for group in (batch, *groups) for c in group])
        for at, group in enumerate(groups, len(batch)):
            x = x.flatten(at, at + len(group) - 1) if group else x.unsqueeze(at)
        return x

    product = matrices(x, first, rows, inner) @ matrices(y, second, inner, columns)
    sizes = [x._type.shape[first.index(c)] for c in rows]
    sizes += [y._type.shape[second.index(c)] for c in columns]
    return reshaped(product, (*product._type.shape[:-2], *sizes)), "".join(batch + rows + columns)
