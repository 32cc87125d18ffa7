"""Compiling Python functions into CPU kernels.

Kernels release the GIL, check no bounds, never allocate and never raise: the caller provides every
buffer, and a kernel that meets bad data returns a status.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy.ma  # noqa: F401  (Numba would import it at a first call, where a fork does not wait)
from numba.core.registry import CPUDispatcher

from graphrt.backends.cpu.cache import KernelCache
from graphrt.core.loading import LOADING

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


class _Kernel(CPUDispatcher):
    def _compile_for_args(self, *args: Any, **kwargs: Any) -> Any:
        with LOADING:
            return super()._compile_for_args(*args, **kwargs)


def kernel(function: Any, **options: Any) -> Callable[..., Any]:
    """Compile `function` on first use with each set of argument types, and cache it on disk.

    A closure over constants is a family of kernels: each member is named after its constants,
    since cached functions of one name collide (numba#10486).
    """
    for cell in function.__closure__ or ():
        if isinstance(cell.cell_contents, int):
            function.__qualname__ += f"_{cell.cell_contents}"
    compiled = _Kernel(function, targetoptions=_OPTIONS | {"nogil": True} | options)
    compiled._cache = KernelCache(function)
    return compiled


def helper(function: F) -> F:
    """Compile `function` into the kernels that call it. Python cannot call it."""
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return CPUDispatcher(function, targetoptions=options)
