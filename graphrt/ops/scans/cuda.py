"""The CUDA kernels of cumsum, and of argmax and argmin, which are a top-1."""

import math

import numpy as np

from graphrt.backends.cuda import scan
from graphrt.backends.cuda.array import DeviceArray
from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.ops.on_gpu import cast
from graphrt.ops.reduction import summed
from graphrt.ops.scans import CUMSUM, LOCATE
from graphrt.ops.sort.cuda import as_rows
from graphrt.ops.sort.cuda.keys import order_of
from graphrt.ops.sort.cuda.select import select


@CUMSUM.kernel("cuda")
def _cumsum(x: DeviceArray, axis: int) -> DeviceArray:
    shape = x.shape or (1,)
    columns = x.view((math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))
    columns, dtype = cast(columns, dtypes.accumulator(x.dtype)), summed(x.dtype)
    carrier = np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype
    return cast(scan.cumsum(columns, carrier, dtypes.accumulator(dtype)), dtype).view(x.shape)


@LOCATE.kernel("cuda", staged=True)
def _locate(
    out: TensorType, x: TensorType, op: str, axis: int | None, keepdim: bool, dtype: DType
) -> Launch:
    order = order_of(x.dtype, op == "argmax", nan_is_least=op == "argmin")

    def launch(x: DeviceArray) -> DeviceArray:
        rows = as_rows(x.view((x.size,)), 0) if axis is None else as_rows(x, axis)
        return cast(select(rows, order, 1)[1], dtype).view(out.sizes)

    return launch
