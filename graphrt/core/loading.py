"""The lock under which kernels are imported and compiled.

A fork waits for it. Otherwise the child could inherit an import lock or Numba's compiler lock from
a thread that does not exist there, and hang on its first op.
"""

# Fork hooks run newest first, and Numba logs while it compiles: ours must be newer than logging's.
import logging  # noqa: F401
import os
import threading

LOADING = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOADING.acquire, after_in_parent=LOADING.release, after_in_child=LOADING.release
    )
