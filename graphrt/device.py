"""Choosing the device, and waiting for it."""

import contextlib

from graphrt.backends import places
from graphrt.backends.cuda import device
from graphrt.backends.cuda.memory import empty_cache
from graphrt.backends.places import CUDAPlace, Place, PlaceLike

__all__ = ["empty_cache", "get_device", "is_compiled_with_cuda", "set_device", "synchronize"]


def set_device(device: PlaceLike) -> Place:
    """Choose where new tensors and Executors go, in every thread: "cpu", "gpu" or "gpu:N".

    A GPU that cannot be used is a ValueError that says what is missing.

    >>> gr.set_device("cpu")
    Place(cpu)
    """
    places.Default.place = places.as_place("set_device", device)
    return places.Default.place


def get_device() -> str:
    """The name of the device that new tensors go to."""
    place = places.default.place
    return f"gpu:{place.index}" if isinstance(place, CUDAPlace) else "cpu"


def is_compiled_with_cuda() -> bool:
    """Whether a `CUDAPlace` can be used."""
    with contextlib.suppress(ValueError):
        return device.count() > 0
    return False


def synchronize() -> None:
    """Wait until the GPU, if one is in use, has done all that it was given."""
    for gpu in device.opened:
        gpu.synchronize()
