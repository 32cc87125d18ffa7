"""Errors that a kernel finds while the host has gone on.

The kernel sets a flag and carries on safely. Its result, and all that is computed from it, holds
the check. Reading one of those reads the flag, and the CPU's own code then words the error.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphrt.backends.cuda.array import DeviceArray, upload
from graphrt.core.graph import Origin, blamed_on

MAX_PENDING = 64  # checks that one array holds, each with its indices; more make the host wait
FLAGS_AT_ONCE = 256  # cleared by one upload

_spare_flags: list[DeviceArray] = []
serials = itertools.count()


def clear_flag() -> DeviceArray:
    """An int32 that is 0."""
    while True:
        try:
            return _spare_flags.pop()
        except IndexError:
            flags = upload(np.zeros((FLAGS_AT_ONCE, 1), np.int32))
            _spare_flags.extend(map(flags.row, range(FLAGS_AT_ONCE)))


class _Run(threading.local):
    checks: list["Check"] | None = None  # those made so far in the innermost run of a plan


_run = _Run()


class Check:
    """If a kernel sets `flag`, then `explain` of host copies of `evidence` raises the error."""

    __slots__ = ("_case", "flag", "origin", "serial")

    def __init__(self, explain: Callable[..., Any], *evidence: DeviceArray) -> None:
        self.flag, self.serial = clear_flag(), next(serials)
        self.origin = Origin("", 0, ())
        self._case: tuple[Callable[..., Any], tuple[DeviceArray, ...]] | None = explain, evidence
        if (made := _run.checks) is not None:
            if len(made) >= MAX_PENDING:
                settle(made)
                made.clear()
            made.append(self)

    @property
    def is_pending(self) -> bool:
        return self._case is not None

    def settle(self) -> None:
        if (case := self._case) is None:
            return
        if self.flag.item():
            explain, evidence = case
            with blamed_on(self.origin):
                explain(*map(np.asarray, evidence))
                raise IndexError("an index was out of range, and has been overwritten since")
        self._case = None


def settle(checks: Iterable[Check]) -> None:
    for check in checks:
        check.settle()


@contextmanager
def earlier_first(checks: Iterable[Check]) -> Iterator[None]:
    """An error inside gives way to that of one of `checks`, which may be its cause."""
    try:
        yield
    except Exception:
        settle(checks)
        raise


@contextmanager
def collected() -> Iterator[list[Check]]:
    """The checks that are made inside. Those of an inner run also count for the outer one."""
    outer = _run.checks
    _run.checks = checks = [] if outer is None else outer
    try:
        yield checks
    finally:
        _run.checks = outer


def guarded(array: DeviceArray, checks: Iterable[Check]) -> DeviceArray:
    """`array`, in a view that also depends on `checks`."""
    view = array.view(array.shape)
    pending = {check for check in (*array.checks, *checks) if check.is_pending}
    view.checks = tuple(sorted(pending, key=lambda check: check.serial))
    if len(view.checks) > MAX_PENDING:
        view.settle()
        view.checks = ()
    return view
