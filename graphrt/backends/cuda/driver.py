"""A real GPU, through NVIDIA's driver and cuBLAS."""

import ctypes
import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver

from graphrt.backends.cuda import compiler, tiles
from graphrt.backends.cuda.device import STREAM, Matrices
from graphrt.backends.cuda.jit import Kernel, Signature, flattened
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.core.loading import LOADING

MAX_STAGED_BYTES = 1 << 16  # the driver takes this much pageable memory without waiting for the GPU
_ATTRIBUTE = driver.CUdevice_attribute
_CUBLAS_TYPES = {
    dtypes.float16: "CUDA_R_16F",
    dtypes.float32: "CUDA_R_32F",
    dtypes.float64: "CUDA_R_64F",
    dtypes.complex64: "CUDA_C_32F",
    dtypes.complex128: "CUDA_C_64F",
}


def _error(function: Callable[..., Any], status: Any) -> Exception:
    is_full = status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    return (MemoryError if is_full else RuntimeError)(f"{function.__name__}: {status.name}")


def _checked(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a driver call, which returns a status before it."""
    returned = function(*arguments)
    if returned[0]:
        raise _error(function, returned[0])
    return returned[-1]


@functools.cache
def count() -> int:
    try:
        with warnings.catch_warnings(action="ignore"):  # it warns of what it then raises
            _checked(driver.cuInit, 0)
    except RuntimeError as error:
        raise ValueError(f"no CUDA GPU with a working NVIDIA driver was found ({error})") from None
    return _checked(driver.cuDeviceGetCount)


class Device:
    """See `device.Device`. It shares the primary context with PyTorch and CuPy."""

    def __init__(self, index: int) -> None:
        self.index, handle = index, _checked(driver.cuDeviceGet, index)
        self._context = _checked(driver.cuDevicePrimaryCtxRetain, handle)
        self._stream = driver.CUstream(STREAM)
        self._capability = tuple(
            _checked(driver.cuDeviceGetAttribute, attribute, handle)
            for attribute in (
                _ATTRIBUTE.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                _ATTRIBUTE.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self._loaded: dict[tuple[Kernel, Signature], tuple[Any, tuple[type, ...]]] = {}
        self._multiplying = threading.Lock()

    def _within(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` in this GPU's context, and leave the thread's own as it was."""
        if status := driver.cuCtxPushCurrent(self._context)[0]:
            raise _error(driver.cuCtxPushCurrent, status)
        try:
            return function(*arguments)
        finally:
            driver.cuCtxPopCurrent()

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._within(_checked, function, *arguments)

    def allocate(self, nbytes: int) -> int:
        return int(self._call(driver.cuMemAlloc, nbytes))

    def free(self, address: int) -> None:
        self._call(driver.cuMemFree, address)

    def upload(self, address: int, source: Array) -> None:
        if source.nbytes > MAX_STAGED_BYTES:
            self._call(driver.cuMemcpyHtoD, address, source.ctypes.data, source.nbytes)
        else:
            staged = source.copy()  # the original may be pinned, and would be read later
            self._call(
                driver.cuMemcpyHtoDAsync, address, staged.ctypes.data, staged.nbytes, self._stream
            )

    def download(self, target: Array, address: int) -> None:
        self._call(driver.cuMemcpyDtoH, target.ctypes.data, address, target.nbytes)

    def launch(self, kernel: Kernel, blocks: int, arguments: tuple[Any, ...]) -> None:
        values: list[Any] = []
        key = kernel, flattened(arguments, values)
        function, types = self._loaded.get(key) or self._load(*key, values)
        geometry = blocks, 1, 1, tiles.BLOCK, 1, 1, 0, self._stream
        self._call(driver.cuLaunchKernel, function, *geometry, (tuple(values), types), 0)

    def _load(self, kernel: Kernel, signature: Signature, values: list[Any]) -> tuple[Any, Any]:
        with LOADING:  # with no context, Numba would make one on the first GPU
            name, cubin = self._within(compiler.cubin, kernel, signature, self._capability)
        module = self._call(driver.cuModuleLoadData, cubin)
        types = tuple(ctypes.c_double if type(x) is float else ctypes.c_int64 for x in values)
        self._loaded[kernel, signature] = (
            self._call(driver.cuModuleGetFunction, module, name),
            types,
        )
        return self._loaded[kernel, signature]

    def multiply(
        self, dtype: DType, sizes: tuple[int, int, int, int], a: Matrices, b: Matrices, c: Matrices
    ) -> None:
        nvmath, handle = self._cublas
        cublas, kind = nvmath.bindings.cublas, nvmath.CudaDataType[_CUBLAS_TYPES[dtype]]
        one, zero = (np.array(factor, dtypes.accumulator(dtype)) for factor in (1, 0))
        precision = cublas.ComputeType[f"COMPUTE_{np.finfo(one.dtype).bits}F"]
        first, second, result = ((x.address, kind, x.column_step, x.matrix_step) for x in (a, b, c))
        with self._multiplying:
            self._within(
                cublas.gemm_strided_batched_ex_64,
                *(handle, int(a.transposed), int(b.transposed), *sizes[1:]),
                *(one.ctypes.data, *first, *second, zero.ctypes.data, *result),
                *(sizes[0], precision, cublas.GemmAlgo.DEFAULT),
            )

    @functools.cached_property
    def _cublas(self) -> tuple[Any, int]:
        with LOADING:
            import nvmath.bindings.cublas  # it takes long, and only matmul needs it

        cublas = nvmath.bindings.cublas
        handle = self._within(cublas.create)  # on the default stream
        cublas.set_math_mode(handle, cublas.Math.DISALLOW_REDUCED_PRECISION_REDUCTION)
        return nvmath, handle

    def order(self, first: int, then: int) -> None:
        event = self._call(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        try:
            self._call(driver.cuEventRecord, event, driver.CUstream(first))
            self._call(driver.cuStreamWaitEvent, driver.CUstream(then), event, 0)
        finally:
            self._call(driver.cuEventDestroy, event)

    def holds(self, address: int) -> bool:
        ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        status, index = self._within(driver.cuPointerGetAttribute, ordinal, address)
        return not status and index == self.index

    def synchronize(self) -> None:
        self._call(driver.cuCtxSynchronize)
