"""Other ops, as steps of a CUDA kernel."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphrt.backends.cuda import calls
from graphrt.backends.cuda.array import DeviceArray, constant
from graphrt.core.dtypes import DType
from graphrt.core.registry import OPS, Op


def cast(x: DeviceArray, dtype: DType) -> DeviceArray:
    return x if x.dtype == dtype else calls.run(OPS["cast"], [x], (dtype,))


def with_number(op: str, x: DeviceArray, number: int) -> DeviceArray:
    """A binary op of `x` and a number."""
    return calls.run(OPS[op], [x, constant(np.array(number, x.dtype))], ())


def on_cpu(op: Op, *attrs: Hashable) -> Callable[..., Any]:
    """What explains a failed check: the op's CPU kernel, which raises on the same inputs."""
    return lambda *arrays: op.run(arrays, attrs)
