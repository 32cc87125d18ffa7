"""Turning generated source into a kernel."""

import functools
import hashlib
import linecache
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cpu import jit, primitives
from graphrt.core.loading import LOADING


@functools.lru_cache(maxsize=1024)
def load(source: str, lanes: int) -> Callable[..., Any]:
    """The function `kernel` that `source` defines. It is cached on disk by a hash of the text."""
    name = f"loop_{hashlib.sha256(f'{lanes} {source}'.encode()).hexdigest()[:24]}"
    names = {"__name__": __name__, "np": np, "inf": math.inf, "nan": math.nan, "LANES": lanes}
    names |= primitives.INSTRUCTIONS
    with LOADING:
        linecache.cache[f"<{name}>"] = len(source), None, source.splitlines(True), f"<{name}>"
        exec(compile(source, f"<{name}>", "exec"), names)
        function: Any = names["kernel"]
        function.__qualname__ = name
        return jit.kernel(function)
