"""The devices that tensors live on."""

import re
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class CPUPlace:
    """The host."""

    def __repr__(self) -> str:
        return "Place(cpu)"


@dataclass(frozen=True)
class CUDAPlace:
    """The CUDA device with the given number."""

    index: int = 0

    def __repr__(self) -> str:
        return f"Place(gpu:{self.index})"


Place: TypeAlias = CPUPlace | CUDAPlace
PlaceLike: TypeAlias = Place | str | None


def as_place(op: str, place: PlaceLike) -> Place:
    """Read a `place` argument of `op`, and refuse a device that cannot be used."""
    if place in (None, "cpu", CPUPlace()):
        return CPUPlace()
    if isinstance(place, CUDAPlace) or re.fullmatch(r"gpu(:\d+)?", str(place)):
        raise ValueError(
            f"{op}: cannot use {place!r}: this version of graphrt runs on the CPU only"
        )
    kind = ValueError if isinstance(place, str) else TypeError
    raise kind(f"{op}: place must be a CPUPlace, a CUDAPlace, 'cpu' or 'gpu:N'; got {place!r}")


def set_device(device: str) -> Place:
    """Choose the device for new tensors: `"cpu"` is the only one so far."""
    return as_place("set_device", device)


def get_device() -> str:
    """The name of the device that new tensors go to."""
    return "cpu"


def is_compiled_with_cuda() -> bool:
    """Whether a `CUDAPlace` can be used."""
    return False
