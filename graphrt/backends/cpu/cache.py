"""Numba's CPU kernels in graphrt's cache on disk."""

import pickle
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from graphrt.backends import disk


class KernelCache(NullCache):
    """The compiled signatures of one function, behind the interface of Numba's caches."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        identity = (
            function.__module__,
            function.__qualname__,
            disk.source_digest(function.__module__),
            signature,
            codegen.magic_tuple(),  # the CPU and its features
            (sys.version, numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK),
        )
        return disk.path_for(function.__name__, identity)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache first imports all of its library, which takes longer than the rest of
        # start-up. Kernels do not allocate, so they link to none of it.
        payload = disk.read(self._path(signature, context.codegen()))
        return payload and CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        disk.write(self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce()))
