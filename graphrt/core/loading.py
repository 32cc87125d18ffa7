"""The lock under which kernels are imported and compiled.

A fork waits for it. Otherwise the child could inherit an import lock or Numba's compiler lock from
a thread that does not exist there, and hang on its first op.
"""

# Fork hooks run newest first, so ours must be newer than those of the modules that Numba uses:
# logging's would block a compile, and one registered while ours waits would run by half.
import concurrent.futures.thread  # noqa: F401
import importlib
import logging  # noqa: F401
import os
import threading
from typing import Any

LOADING = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOADING.acquire, after_in_parent=LOADING.release, after_in_child=LOADING.release
    )


def imported(module: str) -> Any:
    """A module that imports Numba, and so is left out of `import graphrt`."""
    with LOADING:
        return importlib.import_module(module)


def with_extra(extra: str, name: str) -> Any:
    """A module that imports the packages of an extra, or an error that says how to get those."""
    try:
        return imported(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(lacking(error.name, extra), name=error.name) from None


def lacking(package: str | None, extra: str) -> str:
    command = f'pip install ".[{extra}]"'
    return f"this needs the package {package}: in graphrt's checkout, run {command}"
