"""Running on a `dask.distributed` cluster. These need the `dask` extra.

Each task's kernels use one thread, so a worker uses just the threads that Dask gave it.
"""

from typing import Any

from graphrt.core.loading import with_extra

__all__ = ["ShardedTable", "map"]
_MODULES = {"map": "mapping", "ShardedTable": "shards"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(with_extra("dask", f"{__name__}.{_MODULES[name]}"), name)
