"""Numba's simulator as a GPU: kernels run as Python on host memory, with every access checked."""

import ctypes
import functools
import queue
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.device import Matrices
from graphrt.backends.cuda.jit import Kernel, cuda
from graphrt.backends.cuda.tiles import BLOCK
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.core.quiet import quiet

MAX_SCRAMBLED_BYTES = 1 << 20  # of new memory, so that reading it before writing shows


def count() -> int:
    return 1


def _at(address: int, size: int, dtype: DType) -> Array:
    memory: Any = (ctypes.c_byte * (size * dtype.itemsize)).from_address(address)
    return np.frombuffer(memory, dtype)


class _Pointer:
    """What a kernel sees of an array. Unlike in NumPy, no position counts from the end."""

    __slots__ = ("_elements",)

    def __init__(self, array: DeviceArray) -> None:
        dtype = dtypes.uint8 if array.dtype == dtypes.bool_ else array.dtype
        self._elements = _at(array.address, array.size, dtype)

    def __getitem__(self, at: int) -> Any:
        return self._elements[at if at >= 0 else len(self._elements)]

    def __setitem__(self, at: int, value: Any) -> None:
        self._elements[at if at >= 0 else len(self._elements)] = value


def _passed(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_passed, argument))
    if isinstance(argument, DeviceArray):
        return _Pointer(argument)
    return np.float64(argument) if type(argument) is float else np.int64(argument)


class _Turns:
    """Runs the threads of a block one at a time, each up to its next barrier.

    Left to itself, the simulator spins while they run, takes milliseconds over each barrier, and
    may give two threads different shared arrays. Turns also show a missing barrier every time, as
    odd blocks take them in reverse.
    """

    def __init__(self, step: int) -> None:
        self._step, self._has_ended = step, False
        self._turns = [queue.SimpleQueue[None]() for _ in range(BLOCK)]
        self._turns[min(step, 0)].put(None)
        self.errors: list[Exception] = []

    def take(self, t: int, work: Callable[[], None]) -> None:
        own, following = self._turns[t], self._turns[(t + self._step) % BLOCK]

        def barrier() -> None:
            if self._has_ended:
                raise RuntimeError("a thread has ended without reaching this barrier")
            following.put(None)
            own.get()

        thread = threading.current_thread()
        vars(thread).update(syncthreads=barrier, is_alive=thread.join)
        own.get()
        try:
            quiet().run(work)
        except Exception as error:
            self.errors.append(error)
        self._has_ended = True
        following.put(None)


class Device:
    """See `device.Device`."""

    def __init__(self, index: int) -> None:
        self.index = index
        self._blocks: dict[int, Array] = {}
        self._running = threading.Lock()  # the simulator runs one kernel at a time

    def allocate(self, nbytes: int) -> int:
        block = np.empty(nbytes, np.uint8)
        block[:MAX_SCRAMBLED_BYTES] = 0xA5
        self._blocks[block.ctypes.data] = block
        return block.ctypes.data

    def free(self, address: int) -> None:
        del self._blocks[address]

    def upload(self, address: int, source: Array) -> None:
        ctypes.memmove(address, source.ctypes.data, source.nbytes)

    def download(self, target: Array, address: int) -> None:
        ctypes.memmove(target.ctypes.data, address, target.nbytes)

    def launch(self, kernel: Kernel, blocks: int, arguments: tuple[Any, ...]) -> None:
        turns = [_Turns(-1 if block % 2 else 1) for block in range(blocks)]
        with self._running:
            work = functools.partial(cuda.jit(kernel.function, device=True), *_passed(arguments))
            cuda.jit(lambda: turns[cuda.blockIdx.x].take(cuda.threadIdx.x, work))[blocks, BLOCK]()
        for error in (error for block in turns for error in block.errors):
            raise error

    def multiply(
        self, dtype: DType, sizes: tuple[int, int, int, int], a: Matrices, b: Matrices, c: Matrices
    ) -> None:
        count, rows, columns, terms = sizes

        def seen(x: Matrices, *shape: int) -> Array:
            steps = (x.matrix_step, *((x.column_step, 1) if x.transposed else (1, x.column_step)))
            assert x.column_step >= shape[x.transposed], "cuBLAS refuses columns that overlap"
            strides = [step * dtype.itemsize for step in steps]
            return np.lib.stride_tricks.as_strided(
                _at(x.address, 1, dtype), (count, *shape), strides
            )

        operands = seen(a, rows, terms), seen(b, terms, columns), seen(c, rows, columns)
        quiet().run(lambda: np.matmul(*operands, dtype=dtypes.accumulator(dtype)))

    def order(self, first: int, then: int) -> None:
        """Each call has finished when it returns."""

    def holds(self, address: int) -> bool:
        return True

    def synchronize(self) -> None:
        """Each call has finished when it returns."""
