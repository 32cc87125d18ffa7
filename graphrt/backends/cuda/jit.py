"""Writing CUDA kernels in Python.

A kernel takes device arrays, which it sees as bare pointers; ints, as int64; floats; and tuples of
those. Bools are uint8 in memory, as Numba cannot compile pointers to them.

A kernel checks no bounds and never raises. All blocks have `tiles.BLOCK` threads, and nothing uses
a warp's shuffles or votes, which the simulator lacks.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numba import cuda

from graphrt.backends.cuda import device
from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.tiles import BLOCK, MAX_BLOCKS, SIMULATED

__all__ = ["cuda"]

F = TypeVar("F", bound=Callable[..., Any])
Pointer: TypeAlias = Any
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]  # widens a loaded index
Signature: TypeAlias = tuple[Any, ...]  # of a pointer's `dtype.char`, "int", "float", or another


class Kernel:
    """A function that `kernel(blocks, *arguments)` runs in every thread of up to so many blocks.

    There may be fewer, so it loops over its work in steps of `cuda.gridDim.x`.
    """

    def __init__(
        self, function: Callable[..., None], recipe: "tuple[Family, tuple[Any, ...]] | None" = None
    ) -> None:
        self.function, self.recipe = function, recipe
        self.__module__ = function.__module__

    def __call__(self, blocks: int, *arguments: Any) -> None:
        if blocks > 0:
            device.current().launch(self, min(blocks, MAX_BLOCKS), arguments)


def helper(function: F) -> F:
    """Compile `function` into the kernels that call it."""
    if SIMULATED and "cuda" not in function.__code__.co_names:
        return function  # the simulator's wrapper is slow, and only serves to provide `cuda`
    return cuda.jit(function, device=True)


class Family:
    """A kernel for each set of constants and helpers, from a function that closes over them."""

    def __init__(self, function: Callable[..., Callable[..., None]]) -> None:
        self.function = function
        self.__module__ = function.__module__
        self._members: dict[tuple[Any, ...], Kernel] = {}

    def __call__(self, *constants: Any) -> Kernel:
        if constants not in self._members:
            self._members[constants] = Kernel(self.function(*constants), (self, constants))
        return self._members[constants]


@Family
def _for_each(body: Callable[..., None]) -> Callable[..., None]:
    def for_each(count: int, arguments: tuple[Any, ...]) -> None:
        i = cuda.blockIdx.x * BLOCK + cuda.threadIdx.x
        while i < count:  # a `range` would divide to count its steps
            body(i, *arguments)
            i += cuda.gridDim.x * BLOCK

    return for_each


class Each:
    """`each(count, *arguments)` runs `function(i, *arguments)` for every i below `count`."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.__module__ = function.__module__
        self.body = helper(function)
        self.kernel = _for_each(self.body)

    def __call__(self, count: int, *arguments: Any) -> None:
        self.kernel(-(-count // BLOCK), count, arguments)


def flattened(arguments: tuple[Any, ...], values: list[Any]) -> Signature:
    """The types of a launch's arguments. Their numbers and addresses are added to `values`."""
    signature: list[Any] = []
    for argument in arguments:
        if (kind := type(argument)) is DeviceArray:
            values.append(argument.address)
            signature.append(argument.dtype.char)
        elif kind is int or kind is float:
            values.append(argument)
            signature.append("int" if kind is int else "float")
        elif isinstance(argument, tuple):
            signature.append(flattened(argument, values))
        else:
            values.append(int(argument))
            signature.append("int")
    return tuple(signature)


@helper
def split(number: int, size: int) -> tuple[Any, Any]:
    """`divmod` of numbers that are not negative, without the steps that Python's signs take."""
    quotient = np.int64(np.uint64(number) // np.uint64(size))
    return quotient, number - quotient * size


@helper
def sync_warp() -> None:
    """Wait for the rest of the warp. All of the block must call it, for the simulator's sake."""
    if SIMULATED:
        cuda.syncthreads()
    else:
        cuda.syncwarp()
