"""exp, log, log1p, tanh, sigmoid and erf on vectors, without branches or calls, within 4 ulp."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from graphrt.backends.cpu.lanes import Lanes
from graphrt.backends.cpu.simd import REGISTER_BYTES


class _Format(NamedTuple):
    mantissa_bits: int
    bias: int
    ln2: tuple[float, float]  # a head short enough that its multiples are exact, and the rest
    exp_terms: int
    log_terms: int
    erf_near: tuple[float, ...]
    erf_far: tuple[float, ...]
    erf_limit: float  # from here on, erf rounds to 1


# The erf polynomials are Chebyshev fits at 60 digits, highest power first. Near: erf(x)/x - 1 in
# x**2, for x up to 1. Far: erfc(x) * exp(x**2) in (x - 2)/(x + 2), for x from 1 to the limit.
# fmt: off
_FORMATS = {
    32: _Format(
        23, 127, (0.693145751953125, 1.4286068203094173e-06), 7, 5,
        (7.875875062685488e-05, -0.000801686428716587, 0.005189087423433974, -0.026854212010626412,
         0.11283594715160218, -0.37612626666720334, 0.12837916584835093),
        (0.006837366787588274, 0.003592670700682327, -0.07897195229375492, 0.24166402506158718,
         -0.4271858882870654, 0.25539564033045964),
        4.0,
    ),
    64: _Format(
        52, 1023, (0.6931471803691238, 1.9082149292705877e-10), 13, 10,
        (-7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
         1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707,
         -0.0008548325975389692, 0.0052239776071164225, -0.02686617064323777, 0.11283791670945006,
         -0.37612638903183543, 0.12837916709551256),
        (3.917059299925389e-06, 1.820143195975009e-06, -1.4067532694582058e-05,
         -2.7647305443610053e-05, 2.754312818566672e-05, 0.00017436697232946864,
         4.3554202452705896e-05, -0.0009819773208131022, -0.0008471431980760424,
         0.006997461747753573, 0.00373289240349224, -0.07897858101585253, 0.24165819424246987,
         -0.4271858474139579, 0.25539567631050575),
        6.0,
    ),
}
# fmt: on


def _multiply_add(a: Lanes, b: Lanes | float, c: Lanes | float) -> Lanes:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.lift(coefficients[0])
    for coefficient in coefficients[1:]:
        total = _multiply_add(total, x, coefficient)
    return total


def _at_most(x: Lanes, limit: float) -> Lanes:
    return (x > limit).choose(limit, x)  # NaN stays


def _reduced(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """k, as floats and as integers, and small r with `x = k * log(2) + r`."""
    form = _FORMATS[x.width]
    rounder = x.lift(1.5 * 2.0**form.mantissa_bits)  # adding it leaves an integer in the low bits
    shifted = _multiply_add(x, 1 / math.log(2), rounder)
    k = shifted - rounder
    r = _multiply_add(k, -form.ln2[1], _multiply_add(k, -form.ln2[0], x))
    return k, shifted.reinterpreted() - rounder.reinterpreted(), r


def _exp_series(r: Lanes, first: int) -> Lanes:
    """The terms of `exp(r)` from the power `first` on, divided by that power."""
    powers = range(_FORMATS[r.width].exp_terms, first - 1, -1)
    return _polynomial(r, [1 / math.factorial(n) for n in powers])


def _split_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """Integers k and fractions f with `exp(x) = 2**k * (1 + f)`."""
    _, k, r = _reduced(x)
    return k, _multiply_add(_exp_series(r, 2), r * r, r)


def _power_of_two(k: Lanes) -> Lanes:
    form = _FORMATS[k.width]
    return (k + form.bias << form.mantissa_bits).reinterpreted()


def _scaled(x: Lanes, power: Lanes) -> Lanes:
    """`x * 2**power` for float32, in AVX-512's one instruction."""
    if x.type.lanes > 16:
        low, high = map(_scaled, x.halves(), power.halves())
        return x.like(x.e.shuffle(low.value, high.value, list(range(x.type.lanes))))
    options = x.value, ir.IntType(16)(-1), ir.IntType(32)(4)  # all lanes, and the usual rounding
    name = "llvm.x86.avx512.mask.scalef.ps.512"
    return x.like(x.e.call(name, x.value.type, x.value, power.value, *options))


def exp(x: Lanes) -> Lanes:
    reach = 0.9 * _FORMATS[x.width].bias  # past overflow and underflow, within two powers of two
    x = _at_most(x, reach)
    power, k, r = _reduced((x < -reach).choose(-reach, x))
    mantissa = _exp_series(r, 0)
    if REGISTER_BYTES == 64 and x.width == 32 and x.type.lanes >= 16:
        return _scaled(mantissa, power)
    # Scaling in two steps reaches the denormals and infinity.
    return mantissa * _power_of_two(k >> 1) * _power_of_two(k - (k >> 1))


def log(x: Lanes) -> Lanes:
    """With `x = 2**k * m` and m near 1, `log(m)` is `2 * atanh((m - 1) / (m + 1))`."""
    form = _FORMATS[x.width]
    is_denormal = x < 2.0 ** (1 - form.bias)
    bits = is_denormal.choose(x * 2.0**form.mantissa_bits, x).reinterpreted()
    exponent = bits - x.lift(math.sqrt(0.5)).reinterpreted() >> form.mantissa_bits
    f = (bits - (exponent << form.mantissa_bits)).reinterpreted() - 1.0
    k = is_denormal.choose(exponent - form.mantissa_bits, exponent).to(x.type.dtype)
    s = f / (f + 2.0)
    series = _polynomial(s * s, [2 / (2 * n + 1) for n in range(form.log_terms, 0, -1)])
    small = _multiply_add(s, _multiply_add(series, s * s, -f), k * form.ln2[1])  # 2s is f - s*f
    result = _multiply_add(k, form.ln2[0], f + small)
    special = x.equals(0.0).choose(-math.inf, (x < 0.0).choose(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).choose(result, special)


def log1p(x: Lanes) -> Lanes:
    """The logarithm of the rounded `1 + x`, plus the slope there times what rounding lost."""
    whole = x + 1.0
    lost = ((whole > 0.0) & (whole < math.inf)).choose((x - (whole - 1.0)) / whole, x.lift(0.0))
    return x.equals(0.0).choose(x, log(whole) + lost)


def tanh(x: Lanes) -> Lanes:
    k, f = _split_exp(_at_most(abs(x), 20.0) * 2.0)
    scale = _power_of_two(k)
    grown = _multiply_add(f, scale, scale - 1.0)  # exp(2|x|) - 1, without cancellation
    return (grown / (grown + 2.0)).intrinsic("copysign", x)


def sigmoid(x: Lanes) -> Lanes:
    small = exp(-abs(x))
    return (x >= 0.0).choose(1.0, small) / (small + 1.0)


def erf(x: Lanes) -> Lanes:
    form = _FORMATS[x.width]
    size = _at_most(abs(x), form.erf_limit)
    square = size * size
    near = _multiply_add(_polynomial(square, form.erf_near), size, size)
    k, f = _split_exp(-square)
    tail = _polynomial((size - 2.0) / (size + 2.0), form.erf_far) * _power_of_two(k)
    far = x.lift(1.0) - _multiply_add(tail, f, tail)
    return (size < 1.0).choose(near, far).intrinsic("copysign", x)
