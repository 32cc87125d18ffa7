"""Checking on the device that integers lie in a range."""

from collections.abc import Callable
from typing import Any

from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.faults import Check
from graphrt.backends.cuda.jit import Each, Pointer


def check_range(
    x: DeviceArray, low: int, high: int, explain: Callable[..., Any], *, zero: bool = True
) -> Check:
    """A check that fails if an element is outside [low, high], or is 0 without `zero`."""
    check = Check(explain, x)
    _flag_outside(x.size, x, low, high, zero, check.flag)
    return check


@Each
def _flag_outside(i: int, x: Pointer, low: int, high: int, zero: int, flag: Pointer) -> None:
    if not low <= x[i] <= high or not (zero or x[i]):
        flag[0] = 1


def copy_within(target: DeviceArray, x: DeviceArray, size: int, check: Check) -> None:
    """Copy indices that kernels trust. One outside [0, size) fails the check, and becomes 0."""
    _copy_or_flag(x.size, target, x, size - 1, check.flag)
    if x.size and not size:  # even 0 is outside
        check.settle()


@Each
def _copy_or_flag(i: int, out: Pointer, x: Pointer, last: int, flag: Pointer) -> None:
    if 0 <= x[i] <= last:
        out[i] = x[i]
    else:
        out[i], flag[0] = 0, 1
