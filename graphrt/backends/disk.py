"""Compiled kernels on disk.

Each is one checksummed file, written atomically, and any fault means compiling again. Numba's own
cache misses edits to helpers in other files (numba#1833), raises where no folder is writable
(numba#5566) and can be corrupted by racing processes (numba#4807).
"""

import contextlib
import functools
import hashlib
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    """`$GRAPHRT_CACHE_DIR`, or `graphrt` in the user's cache folder."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GRAPHRT_CACHE_DIR") or Path(base, "graphrt"))


@functools.cache
def source_digest(module_name: str) -> str:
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


def path_for(name: str, identity: object) -> Path:
    """The file of the kernel that the `repr` of `identity` tells from all others."""
    return directory() / f"{name}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.kernel"


def read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def write(path: Path, payload: bytes) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(8).hex()}")
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
