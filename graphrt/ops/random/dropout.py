"""Dropout. Its mask is a hash of a key and each position, so it fuses and is never stored."""

import numpy as np

from graphrt.backends.cuda.array import upload
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.registry import DEVICES, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, beside, mode, mode_set
from graphrt.loops import ir
from graphrt.loops.group import runs_as_loop
from graphrt.loops.trace import offset_of
from graphrt.ops.elementwise import cast
from graphrt.ops.random import generator
from graphrt.tensor import Tensor

# SplitMix64's step, and the shifts and factors with which it mixes, as signed numbers.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = (30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64)


def dropped(x: Tensor, p: float, scales: tuple[float, float]) -> Tensor:
    """`x` with each element 0 by chance `p`. `scales` are for training and for a test."""
    block = mode.block
    while block and block.is_branch:  # whose gradient runs it again, and needs the same key
        block = block.parent
    with beside("dropout", x), mode_set(block=block):
        key = apply(KEY, (), True)
    return cast(
        apply(DROPOUT, (cast(x, dtypes.accumulator(x.dtype)), key), p, scales, True), x.dtype
    )


@register_op("dropout_key", pure=False)
def KEY(training: bool) -> TensorType:
    return TensorType((), dtypes.int64)


@KEY.kernel("cpu")
def _key(training: bool) -> Array:
    return np.array(generator().bit_generator.random_raw() >> 1 if training else 0, np.int64)


KEY.kernel("cuda")(lambda training: upload(_key(training)))


@register_op("dropout")
def DROPOUT(
    x: TensorType, key: TensorType, p: float, scales: tuple[float, float], training: bool
) -> TensorType:
    if x.dtype.kind != "f":
        raise TypeError(f"dropout: x must hold floats; got {x}")
    return x


DROPOUT.assumes(
    lambda x, key, p, *_: x.dtype in ir.DTYPES and key == KEY.infer(True) and 0 <= p <= 1
)


@DROPOUT.loop(reads_whole=(0,))
def _element(
    out: ir.Element,
    x: ir.Operand,
    key: ir.Operand,
    p: float,
    scales: tuple[float, float],
    training: bool,
) -> ir.Expr:
    if not training:
        return x[out.index] * scales[1]
    position = offset_of(out.index, [x.size(axis) for axis in range(x.ndim)])
    bits = key[()] + ir.cast(position, dtypes.int64) * _GOLDEN
    for shift, factor in _ROUNDS:
        high = ir.call("bitwise_right_shift", bits, shift) & (1 << 64 - shift) - 1
        bits = ir.call("bitwise_xor", bits, high) * factor
    is_kept = bits > min(int(p * 2**64) - 2**63, dtypes.INT64_MAX)
    return ir.where(is_kept, x[out.index] * scales[0], 0)


runs_as_loop(DROPOUT, *DEVICES)
DROPOUT.gradient(lambda out, x, key, *attrs: (lambda g: apply(DROPOUT, (g, key), *attrs),))
