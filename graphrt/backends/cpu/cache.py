"""Compiled kernels on disk.

Numba's `cache=True` misses edits to helpers in other files (numba#1833), raises where no folder is
writable (numba#5566) and can be corrupted by racing processes (numba#4807). Here each compiled
signature is one checksummed file, written atomically, and any fault means compiling again.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    """`$GRAPHRT_CACHE_DIR`, or `graphrt` in the user's cache folder."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GRAPHRT_CACHE_DIR") or Path(base, "graphrt"))


@functools.cache
def _source_digest(module_name: str) -> str:
    """A hash of a module and of each graphrt module that it takes code from, however indirectly."""
    found, pending = {module_name}, [module_name]
    while pending:
        for item in list(vars(sys.modules[pending.pop()]).values()):
            name = (
                item.__name__ if isinstance(item, ModuleType) else getattr(item, "__module__", "")
            )
            if str(name).startswith("graphrt.") and name not in found:
                found.add(name)
                pending.append(name)
    sources = (Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sorted(found))
    return hashlib.sha256(b"".join(sources)).hexdigest()


class KernelCache(NullCache):
    """The compiled signatures of one function, behind the interface of Numba's caches."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        identity = (
            function.__module__,
            function.__qualname__,
            _source_digest(function.__module__),
            signature,
            codegen.magic_tuple(),  # the CPU and its features
            (sys.version, numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK),
        )
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()
        return directory() / f"{function.__name__}-{digest[:32]}.kernel"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache first imports all of its library, which takes longer than the rest of
        # start-up. Kernels do not allocate, so they link to none of it.
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError):
            path = self._path(signature, compiled.codegen)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.urandom(8).hex()}")
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
