"""Arrays in GPU memory, and their way to and from the host."""

from __future__ import annotations

import functools
import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt.backends.cpu import memory as host
from graphrt.backends.cuda import device, memory
from graphrt.core.dtypes import Array, DType, name_of

if TYPE_CHECKING:
    from graphrt.backends.cuda.faults import Check

MAX_CONSTANT_BYTES = 256  # scalars, shapes and short lists


class DeviceArray:
    """A C-contiguous array, which kernels may not have finished writing.

    Attributes:
        owner: what keeps the memory alive.
        checks: those that its elements depend on. Reading it raises the error of one that failed.
        known: the elements of a constant, which can be read without waiting.
    """

    __slots__ = (
        "__weakref__",
        "address",
        "checks",
        "dtype",
        "known",
        "owner",
        "shape",
        "size",
        "writeable",
    )

    def __init__(self, address: int, shape: tuple[int, ...], dtype: DType, owner: Any) -> None:
        self.address, self.shape, self.dtype, self.owner = address, shape, dtype, owner
        self.size = math.prod(shape)
        self.checks: tuple[Check, ...] = ()
        self.known: Array | None = None
        self.writeable = True

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def view(self, shape: tuple[int, ...], dtype: DType | None = None, at: int = 0) -> DeviceArray:
        """The same memory from the flat position `at` on, in another shape or dtype."""
        address = self.address + at * self.dtype.itemsize
        view = DeviceArray(address, shape, self.dtype if dtype is None else dtype, self.owner)
        view.checks, view.writeable = self.checks, self.writeable
        if self.known is not None and dtype is None:
            view.known = self.known[at : at + view.size]
        return view

    reshape = view  # NumPy's name, for kernels that serve both devices

    def row(self, number: int) -> DeviceArray:
        return self.view(self.shape[1:], at=number * math.prod(self.shape[1:]))

    def settle(self) -> None:
        """Wait for the checks, and raise the error of the first that failed."""
        for check in self.checks:
            check.settle()

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("asarray: a tensor on the GPU cannot be read without a copy")
        self.settle()
        if self.known is not None:
            return self.known.reshape(self.shape).copy()
        result = host.empty(self.shape, self.dtype)
        if self.size:
            device.current().download(result, self.address)
        return result

    def item(self, at: int = 0) -> Any:
        return np.asarray(self.view((), at=at)).item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (np.asarray(self), device.current().index)

    def is_own_memory(self) -> bool:
        """Whether nothing but this array refers to its memory."""
        alone = DeviceArray(0, (), self.dtype, object())
        is_alone = sys.getrefcount(self.owner) == sys.getrefcount(alone.owner)
        return self.writeable and type(self.owner) is memory.Lease and is_alone


def empty(shape: tuple[int, ...], dtype: DType) -> DeviceArray:
    array = DeviceArray(0, shape, dtype, None)
    try:
        array.owner = memory.lease(array.size * dtype.itemsize)
    except MemoryError:
        raise MemoryError(
            f"cannot allocate {array.nbytes:,} bytes on the GPU "
            f"for a dense {name_of(dtype)}{list(shape)}"
        ) from None
    array.address = array.owner.address
    return array


def upload(source: Array) -> DeviceArray:
    """A copy of a C-contiguous array of numbers."""
    array = empty(source.shape, source.dtype)
    if array.size:
        device.current().upload(array.address, source)
    return array


def constant(source: Array) -> DeviceArray:
    """As `upload`, for what is only read: a small array is uploaded once."""
    if source.nbytes > MAX_CONSTANT_BYTES:
        return upload(source)
    return _constant(source.tobytes(), source.shape, source.dtype)


@functools.lru_cache(maxsize=1024)
def _constant(content: bytes, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
    elements = np.frombuffer(content, dtype)
    array = upload(elements.reshape(shape))
    array.known, array.writeable = elements, False
    return array


def _unpickled(source: Array, index: int) -> DeviceArray:
    try:
        device.open_device(index)
    except ValueError as error:
        raise ValueError(f"cannot unpickle a tensor of gpu:{index}: {error}") from None
    return upload(source)
