"""The functions that generated kernels call, with NumPy's results in every corner.

Numba compiles `math` and `cmath` for the GPU, but in the simulator those raise on inf and NaN, so
NumPy's own functions stand in for them there.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cuda import teams
from graphrt.backends.cuda.jit import cuda, helper, split
from graphrt.backends.cuda.tiles import BLOCK, PIECE, SIMULATED, UNROLL

NAMES: dict[str, Any] = {"np": np, "inf": math.inf, "nan": math.nan, "cuda": cuda, "split": split}
NAMES |= {
    "BLOCK": BLOCK,
    "PIECE": PIECE,
    "UNROLL": UNROLL,
    "team_total": teams.team_total,
    "erf": math.erf,
}
NAMES |= {name: getattr(teams, name) for name in ("add", "multiply", "maximum", "minimum")}

_TRIGONOMETRY = [
    f"{a}{name}{h}" for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")
]
for _name in "exp", "log", "log10", "sqrt", *_TRIGONOMETRY:
    NAMES[_name] = getattr(np if SIMULATED else math, _name)
    NAMES[f"complex_{_name}"] = getattr(np if SIMULATED else cmath, _name)
for _name in "expm1", "log1p", "log2", "atan2", "floor", "ceil", "trunc", "fmod", "pow":
    NAMES[_name] = getattr(np if SIMULATED else math, _name)
NAMES["round_float32"] = np.rint if SIMULATED else cuda.libdevice.rintf
NAMES["round_float64"] = np.rint if SIMULATED else cuda.libdevice.rint
exp, expm1, log, sin, cos = (NAMES[name] for name in ("exp", "expm1", "log", "sin", "cos"))
atan2, floor, fmod, rint = (NAMES[name] for name in ("atan2", "floor", "fmod", "round_float64"))
complex_exp, complex_log = NAMES["complex_exp"], NAMES["complex_log"]


def _primitive(function: Callable[..., Any]) -> Any:
    NAMES[function.__name__] = helper(function)
    return NAMES[function.__name__]


@_primitive
def sigmoid(x: Any) -> Any:
    one, small = np.float32(1), exp(-abs(x))
    return (one if x >= 0 else small) / (one + small)


@_primitive
def sign(x: Any) -> Any:
    return x if x != x else np.int8(x > 0) - np.int8(x < 0)


@_primitive
def remainder(x: Any, y: Any) -> Any:
    rest = fmod(x, y)
    if rest == 0:
        return math.copysign(0.0, y)
    return rest + y if (rest < 0) != (y < 0) else rest


@_primitive
def floor_divide(x: Any, y: Any) -> Any:
    """It agrees with `remainder`. `floor(x / y)` is one too high where the quotient rounds up."""
    if y == 0:
        return x / y
    rest = fmod(x, y)
    quotient = (x - rest) / y
    if rest != 0 and (rest < 0) != (y < 0):
        quotient -= np.float32(1)
    if quotient == 0:
        return math.copysign(0.0, x / y)
    whole = floor(quotient)
    return whole + np.float32(1) if quotient - whole > 0.5 else whole


@_primitive
def integer_floor_divide(x: Any, y: Any) -> Any:
    return -np.int64(x) if y == -1 else np.int64(x) // np.int64(y)


@_primitive
def integer_pow(x: Any, y: Any) -> Any:
    result, base, exponent = np.int64(1), np.int64(x), np.int64(y)
    while exponent > 0:
        if exponent & 1:
            result *= base
        base, exponent = base * base, exponent >> 1
    return result


@_primitive
def bitwise_left_shift(x: Any, y: Any) -> Any:
    return np.int64(x) << np.int64(y) if 0 <= y < 64 else np.int64(0)


@_primitive
def bitwise_right_shift(x: Any, y: Any) -> Any:
    return np.int64(x) >> (np.int64(y) if 0 <= y < 64 else 63)


@_primitive
def to_integer(x: Any, limit: float) -> Any:
    """As on x86, a float outside the integers below `limit` gives the lowest of them."""
    return np.int64(x if -limit <= np.float64(x) < limit else -limit)


@_primitive
def complex_round(z: Any) -> Any:
    return complex(rint(np.float64(z.real)), rint(np.float64(z.imag)))


@_primitive
def complex_sign(z: Any) -> Any:
    size, x, y = abs(z), z.real, z.imag
    if math.isinf(x) != math.isinf(y):
        return complex(math.copysign(1, x), 0) if math.isinf(x) else complex(0, math.copysign(1, y))
    return complex(x / size, y / size) if size else 0j


@_primitive
def complex_log2(z: Any) -> Any:
    found = complex_log(z)
    return complex(found.real / math.log(2), found.imag / math.log(2))


@_primitive
def complex_log1p(z: Any) -> Any:
    x = z.real + np.float32(1)
    return complex(log(math.hypot(x, z.imag)), atan2(z.imag, x))


@_primitive
def complex_expm1(z: Any) -> Any:
    half = sin(z.imag / 2)
    return complex(expm1(z.real) * cos(z.imag) - 2 * half * half, exp(z.real) * sin(z.imag))


@_primitive
def complex_pow(x: Any, y: Any) -> Any:
    """A small whole power is a product, which is exact where it can be."""
    base, result = np.complex128(x), np.complex128(1)
    if y == 0:
        return result
    if x == 0:
        return np.complex128(0j if y.real > 0 else complex(math.nan, math.nan))
    if y.imag != 0 or not abs(y.real) < 100 or y.real != floor(y.real):
        return complex_exp(complex_log(base) * y)
    exponent = np.int64(abs(y.real))
    while exponent:
        if exponent & 1:
            result *= base
        base, exponent = base * base, exponent >> 1
    return np.divide(np.complex128(1), result) if y.real < 0 else result


@_primitive
def whole_pieces(start: int, stop: int) -> tuple[int, int]:
    """The range of the pieces that lie within a span, which may be empty."""
    first, last = (start + PIECE - 1) // PIECE, stop // PIECE
    return first, max(first, last)


@_primitive
def add_pieces(
    combine: Any, total: Any, pieces: Any, first: int, last: int, count: int,
    width: int, column: int, slot: int, depth: int,
) -> Any:  # fmt: skip
    """`total` with one thread's share of a range of the `count` pieces.

    After them come pieces of whole pieces, and so on, so no thread takes many of any level.
    """
    level = 0
    while first < last:
        low, high = whole_pieces(first, last)
        skipped = (high - low) * PIECE
        for n in range(first + slot, last - skipped, depth):
            piece = n if n < low * PIECE else n + skipped
            total = combine(pieces[(level + piece) * width + column], total)
        first, last, level, count = low, high, level + count, count // PIECE
    return total
