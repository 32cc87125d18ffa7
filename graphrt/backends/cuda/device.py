"""The GPU of this process, behind the few calls that the rest of the back end makes."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol, cast

from graphrt.core.dtypes import Array, DType
from graphrt.core.loading import LOADING, lacking

if TYPE_CHECKING:
    from graphrt.backends.cuda.jit import Kernel


class Matrices(NamedTuple):
    """A batch of matrices as cuBLAS takes them: by columns, with distances in elements."""

    address: int
    column_step: int
    matrix_step: int
    transposed: bool = False


class Device(Protocol):
    """All work goes to one stream, and so runs in the order of these calls, from any thread."""

    index: int

    def allocate(self, nbytes: int) -> int:
        """The address of new memory, or a MemoryError."""

    def free(self, address: int) -> None: ...

    def upload(self, address: int, source: Array) -> None: ...

    def download(self, target: Array, address: int) -> None:
        """Wait for all earlier work, and fill `target`."""

    def launch(self, kernel: Kernel, blocks: int, arguments: tuple[Any, ...]) -> None: ...

    def multiply(
        self, dtype: DType, sizes: tuple[int, int, int, int], a: Matrices, b: Matrices, c: Matrices
    ) -> None:
        """`c = a @ b`, where `sizes` counts matrices, rows, columns and terms."""

    def order(self, first: int, then: int) -> None:
        """Make later work on the stream `then` wait for what is now on the stream `first`."""

    def holds(self, address: int) -> bool: ...

    def synchronize(self) -> None: ...


# The legacy default stream, in the numbering of DLPack and of the driver. It is PyTorch's and
# CuPy's default too.
STREAM = 1
DLPACK_CPU, DLPACK_CUDA = 1, 2  # its numbers for the kinds of device

opened: list[Device] = []  # at most one


class _Forked:
    """What a forked child has in place of its parent's GPU, which CUDA does not let it use."""

    def __init__(self, index: int) -> None:
        self.index = index

    def free(self, address: int) -> None:
        """The memory is the parent's."""

    def __getattr__(self, _: str) -> NoReturn:
        raise RuntimeError(
            "a forked process cannot use the GPU that its parent opened; "
            "start it with multiprocessing's 'spawn' method"
        )


def _disown() -> None:
    opened[:] = [cast(Device, _Forked(gpu.index)) for gpu in opened]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


@functools.cache
def _module() -> Any:
    """The driver or the simulator. A ValueError says what is missing."""
    with LOADING:
        if importlib.import_module("numba").config.ENABLE_CUDASIM:
            return importlib.import_module("graphrt.backends.cuda.simulator")
        if not importlib.util.find_spec("numba_cuda"):
            raise ValueError(lacking("numba-cuda", "cuda"))
        return importlib.import_module("graphrt.backends.cuda.driver")


def count() -> int:
    """How many GPUs there are, or a ValueError that says why none can be used."""
    return _module().count()


def open_device(index: int) -> None:
    """Make GPU number `index` that of this process, or raise a ValueError that says why not."""
    with LOADING:
        if opened and opened[0].index == index:
            return
        if not 0 <= index < count():
            raise ValueError(f"this machine has {count()} CUDA GPUs, numbered from 0")
        if opened:
            raise ValueError(f"a process uses one GPU, and this one uses gpu:{opened[0].index}")
        opened.append(_module().Device(index))


def current() -> Device:
    return opened[0]
