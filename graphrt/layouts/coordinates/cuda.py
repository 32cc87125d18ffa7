"""Moving coordinates on the GPU.

An offset may pass 64 bits, so it is never formed. Horner's rule runs on the new coordinates
themselves, as the digits of a number whose radices are the new sizes.
"""

import numpy as np

from graphrt.backends.cuda.array import DeviceArray, constant, empty
from graphrt.backends.cuda.faults import Check, guarded
from graphrt.backends.cuda.jit import Each, Pointer, cuda, helper, int64, split
from graphrt.core.arrays import MAX_RANK
from graphrt.core.dtypes import Array, DType
from graphrt.core.types import Sizes
from graphrt.layouts.coordinates import cpu


def relocate(
    op: str,
    indices: DeviceArray,
    old: Sizes,
    new: Sizes,
    dtype: DType,
    *,
    axis: int,
    strict: bool = True,
) -> DeviceArray:
    """As on the CPU. An entry that is out of range fails the result's check, and moves to 0."""

    def explain(indices: Array) -> None:
        cpu.relocate(op, indices, old, new, dtype, axis=axis, strict=strict)

    nnz, check = indices.shape[1 - axis], Check(explain, indices)
    out = empty((nnz, len(new)) if axis else (len(new), nnz), dtype)
    if nnz and 0 in old:
        explain(np.asarray(indices))
    # For each side: its sizes, its rank, and the steps between entries and between dims.
    before, after = (
        (constant(np.array(shape, np.int64)), len(shape), *((len(shape), 1) if axis else (1, nnz)))
        for shape in (old, new)
    )
    _move_entry(nnz, indices, before, out, after, strict, np.iinfo(dtype).max, check.flag)
    return guarded(out, [check])


@helper
def _add_below(quotient: int, rest: int, addend: int, size: int) -> tuple[int, int]:
    """Add to a quotient and remainder a number below `size`, with no overflow."""
    if rest >= size - addend:
        return quotient + 1, rest - (size - addend)
    return quotient, rest + addend


@helper
def _scaled(digit: int, factor: int, carry: int, size: int) -> tuple[int, int]:
    """`divmod(digit * factor + carry, size)`, for a digit below `size`."""
    if not (digit | factor) >> 31 and not carry >> 62:
        return split(digit * factor + carry, size)
    quotient, rest = 0, 0
    for bit in range(62, -1, -1):
        quotient, rest = _add_below(2 * quotient, rest, rest, size)
        if factor >> bit & 1:
            quotient, rest = _add_below(quotient, rest, digit, size)
    carried, left = split(carry, size)
    return _add_below(quotient + carried, rest, left, size)


@Each
def _move_entry(
    entry: int, indices: Pointer, before: tuple[Pointer, int, int, int],
    out: Pointer, after: tuple[Pointer, int, int, int], strict: int, most: int, flag: Pointer,
) -> None:  # fmt: skip
    (old, old_rank, old_step, old_gap), (new, new_rank, new_step, new_gap) = before, after
    digits, is_outside = cuda.local.array(MAX_RANK, np.int64), False
    for dim in range(new_rank):
        digits[dim] = 0
    for source in range(old_rank):
        carry = int64(indices[entry * old_step + source * old_gap])
        if carry < 0 or (strict and carry >= old[source]):
            is_outside, carry = True, 0
        for dim in range(new_rank - 1, -1, -1):
            carry, digits[dim] = _scaled(digits[dim], old[source], carry, new[dim])
        is_outside |= carry != 0
    for dim in range(new_rank):
        is_outside |= digits[dim] > most
    for dim in range(new_rank):
        out[entry * new_step + dim * new_gap] = 0 if is_outside else digits[dim]
    if is_outside:
        flag[0] = 1
