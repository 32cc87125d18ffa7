"""The devices that tensors live on, and how arrays and calls get there."""

import functools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from graphrt.backends.cpu import memory
from graphrt.backends.cuda import calls, device
from graphrt.backends.cuda.array import DeviceArray
from graphrt.core.graph import Call
from graphrt.core.loading import imported
from graphrt.core.registry import Attrs, Launch


@dataclass(frozen=True)
class CPUPlace:
    """The host."""

    device: ClassVar[str] = "cpu"  # whose kernels run here

    def __repr__(self) -> str:
        return "Place(cpu)"


@dataclass(frozen=True)
class CUDAPlace:
    """The CUDA GPU with the given number."""

    index: int = 0
    device: ClassVar[str] = "cuda"

    def __repr__(self) -> str:
        return f"Place(gpu:{self.index})"


Place: TypeAlias = CPUPlace | CUDAPlace
PlaceLike: TypeAlias = Place | str | None


class Default(threading.local):
    """Where new tensors go. The class attribute is what threads see outside `default_set`."""

    place: Place = CPUPlace()


default = Default()


@contextmanager
def default_set(place: Place) -> Iterator[None]:
    """Have this thread make its new tensors on `place` for a while."""
    before = vars(default).copy()
    default.place = place
    try:
        yield
    finally:
        del default.place
        vars(default).update(before)


def as_place(op: str, place: PlaceLike) -> Place:
    """Read a `place` argument of `op`, and refuse a device that cannot be used."""
    if place is None:
        return default.place
    if isinstance(place, str) and (named := re.fullmatch(r"gpu(?::([0-9]{1,9}))?", place)):
        place = CUDAPlace(int(named[1])) if named[1] else some_gpu()
    if isinstance(place, CUDAPlace) and _is_int(place.index):
        try:
            device.open_device(int(place.index))
        except ValueError as error:
            raise ValueError(f"{op}: cannot use {place!r}: {error}") from None
        return place
    if isinstance(place, str | CPUPlace) and place in ("cpu", CPUPlace()):
        return CPUPlace()
    kind = ValueError if isinstance(place, str) else TypeError
    raise kind(f"{op}: place must be a CPUPlace, a CUDAPlace, 'cpu' or 'gpu:N'; got {place!r}")


def _is_int(x: Any) -> bool:
    return isinstance(x, int | np.integer) and not isinstance(x, bool)


def some_gpu() -> CUDAPlace:
    """The GPU that is in use, or else the first."""
    return CUDAPlace(device.current().index if device.opened else 0)


def place_of(array: Any) -> Place:
    return some_gpu() if type(array) is DeviceArray else CPUPlace()


def moved(array: Any, device: str) -> Any:
    """An array that is only to be read, where the kernels of `device` want it."""
    return calls.to_device(array) if device == "cuda" else np.asarray(array)


def copied(array: Any) -> Any:
    """A copy on the same place."""
    if type(array) is not DeviceArray:
        return memory.copy(array)
    return imported("graphrt.backends.cuda.strided").copy(array)


def runner(call: Call, device: str) -> Callable[[Sequence[Any], Attrs], Any]:
    """`Op.run` for the op of a call, on either device."""
    if device == "cpu":
        return call.op.run
    return calls.blaming(call.origin, functools.partial(calls.run, call.op))


def prepared(call: Call, device: str) -> Launch:
    """`Op.prepare` for a call whose sizes are all known, on either device."""
    types = [value.type for value in call.inputs]
    if device == "cpu":
        return call.op.prepare(types, call.attrs)
    return calls.blaming(call.origin, calls.prepare(call.op, types, call.attrs))
