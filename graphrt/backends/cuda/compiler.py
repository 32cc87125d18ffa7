"""Compiling kernels to PTX and on to machine code, which is kept on disk. It needs no GPU."""

import inspect
import re
from importlib import metadata
from typing import Any

import numba
import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode

from graphrt.backends import disk
from graphrt.backends.cuda import tiles
from graphrt.backends.cuda.jit import Kernel, Signature, cuda


def _type(item: Any) -> Any:
    if isinstance(item, tuple):
        return cuda.types.Tuple([_type(each) for each in item])
    if item in ("int", "float"):
        return getattr(cuda.types, f"{item}64")
    return cuda.types.CPointer(getattr(cuda.types, np.dtype(item.replace("?", "B")).name))


def ptx(kernel: Kernel, signature: Signature, capability: tuple[int, ...]) -> str:
    types = tuple(map(_type, signature))
    return cuda.compile_ptx(kernel.function, types, cc=capability, launch_bounds=tiles.BLOCK)[0]


def cubin(kernel: Kernel, signature: Signature, capability: tuple[int, ...]) -> tuple[bytes, bytes]:
    """The kernel's name in its machine code, and that code. A driver may be too old for the PTX."""
    parts = (kernel.function, *(kernel.recipe[1] if kernel.recipe else ()))
    versions = numba.__version__, metadata.version("numba-cuda")
    identity = *map(_identity, parts), signature, capability, tiles.CHOSEN, versions
    path = disk.path_for(kernel.function.__name__, identity)
    if (stored := disk.read(path)) is None:
        text = ptx(kernel, signature, capability).encode()
        options = LinkerOptions(arch=f"sm_{capability[0]}{capability[1]}")
        code = Linker(ObjectCode.from_ptx(text), options=options).link("cubin").code
        stored = re.findall(rb"\.entry (\w+)", text)[0] + b" " + code
        if all(part is not None for part in identity):
            disk.write(path, stored)
    name, _, code = stored.partition(b" ")
    return name, code


def _identity(part: Any) -> Any:
    """None for a user's function, which may change while its module and its name stay."""
    function = getattr(part, "py_func", part)
    if not inspect.isfunction(function):
        return part
    if not function.__module__.startswith("graphrt."):
        return None
    return function.__module__, function.__qualname__, disk.source_digest(function.__module__)
