"""The caching allocator. The driver's own is slow, and waits for the GPU to free anything.

A block can be handed out again at once, because all work runs in order on one stream.
"""

import contextlib
from collections import defaultdict

from graphrt.backends.cuda import device

MIN_BYTES = 512

# Addresses by size. A block may come back inside any allocation, through the garbage collector, so
# no lock guards this: each step is one atomic operation.
_idle: defaultdict[int, list[int]] = defaultdict(list)


class Lease:
    """A block of device memory, which returns to the cache when nothing refers to it."""

    __slots__ = ("_home", "address")

    def __init__(self, address: int, home: list[int]) -> None:
        self.address, self._home = address, home

    def __del__(self) -> None:
        self._home.append(self.address)


def lease(nbytes: int) -> Lease:
    nbytes = max(nbytes, MIN_BYTES)
    size = nbytes + -nbytes % (1 << nbytes.bit_length() - 4)  # eight sizes to each doubling
    home = _idle[size]
    try:
        return Lease(home.pop(), home)
    except IndexError:
        return Lease(_allocate(size), home)


def _allocate(size: int) -> int:
    if size >> 63:
        raise MemoryError
    with contextlib.suppress(MemoryError):
        return device.current().allocate(size)
    empty_cache()
    return device.current().allocate(size)


def empty_cache() -> None:
    """Give the GPU memory that no tensor uses back to the driver, for other libraries to use."""
    for home in list(_idle.values()):
        with contextlib.suppress(IndexError):
            while True:
                address = home.pop()
                device.current().free(address)
