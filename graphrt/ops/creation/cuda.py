"""The CUDA kernels that fill and count."""

from graphrt.backends.cuda import strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Each, Pointer
from graphrt.backends.cuda.strided import View
from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.core.registry import Launch
from graphrt.core.types import Sizes, TensorType
from graphrt.ops.creation import ARANGE, EYE, FULL, LINSPACE
from graphrt.ops.on_gpu import cast


@FULL.kernel("cuda")
def _full(value: DeviceArray, shape: Sizes) -> DeviceArray:
    return View.of(value).broadcast(shape).packed()


@ARANGE.kernel("cuda", staged=True)
def _arange(out: TensorType, start: float, end: float, step: float, dtype: DType) -> Launch:
    kind = type(start + step)

    def launch() -> DeviceArray:
        counted = empty(out.sizes, dtypes.int64 if kind is int else dtypes.float64)
        _count(counted.size, counted, kind(start), kind(step))
        return cast(counted, dtype)

    return launch


@Each
def _count(i: int, out: Pointer, start: float, step: float) -> None:
    out[i] = i * step + start


@LINSPACE.kernel("cuda")
def _linspace(start: DeviceArray, stop: DeviceArray, num: int) -> DeviceArray:
    spaced = empty((num,), dtypes.float64)
    _space(num, spaced, cast(start, dtypes.float64), cast(stop, dtypes.float64), max(num - 1, 1))
    return spaced


@Each
def _space(i: int, out: Pointer, start: Pointer, stop: Pointer, steps: int) -> None:
    out[i] = stop[0] if i == steps else i * ((stop[0] - start[0]) / steps) + start[0]


@EYE.kernel("cuda")
def _eye(shape: Sizes, dtype: DType) -> DeviceArray:
    result = strided.full(shape, 0, dtype)
    strided.assign(
        View(result, 0, (min(shape),), (shape[1] + 1,)), View.of(strided.full((), 1, dtype))
    )
    return result
