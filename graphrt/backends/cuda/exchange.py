"""Sharing GPU memory with other libraries, through DLPack and the CUDA array interface.

NumPy reads and writes both formats, on an array whose address is the GPU's. Nothing may touch the
elements of such a stand-in.
"""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from graphrt.backends.cuda import device, strided
from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.device import DLPACK_CPU, DLPACK_CUDA
from graphrt.core import arrays, dtypes
from graphrt.core.dtypes import Array

_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}  # in DLPack's structs
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _device_field(capsule: Any) -> Any:
    name = _capsule_name(capsule)
    return (ctypes.c_int32 * 2).from_address(
        _capsule_pointer(capsule, name) + _DEVICE_OFFSETS[name]
    )


def _stand_in(interface: dict[str, Any], owner: Any) -> Array:
    address = interface["data"][0] or 16  # NumPy takes 0 for no address at all
    layout = {key: interface.get(key) for key in ("shape", "typestr", "strides")}
    layout |= {"version": 3, "data": (address, interface["data"][1])}
    return np.asarray(SimpleNamespace(__array_interface__=layout, owner=owner))


def lendable(array: DeviceArray) -> DeviceArray:
    """A consumer may write to what it gets, and kernels trust the indices of sparse tensors."""
    array.settle()
    return array if array.writeable else strided.copy(array)


def interface_of(array: DeviceArray) -> dict[str, Any]:
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": array.dtype.str,
        "data": (array.address if array.size else 0, False),
        "strides": None,
        "stream": device.STREAM,
    }


def to_dlpack(
    array: DeviceArray,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    own = DLPACK_CUDA, device.current().index
    if dl_device == (DLPACK_CPU, 0) and copy is not False:
        return np.asarray(array).__dlpack__(max_version=max_version)
    if dl_device not in (None, own) or (copy is False and not array.writeable):
        raise BufferError(f"__dlpack__: cannot lend the tensor to the device {dl_device or own}")
    array = strided.copy(lendable(array)) if copy else lendable(array)
    if stream not in (None, -1, 0, device.STREAM):
        device.current().order(device.STREAM, stream)
    capsule = _stand_in(interface_of(array), array).__dlpack__(max_version=max_version)
    _device_field(capsule)[:] = own
    return capsule


def from_dlpack(x: Any) -> DeviceArray:
    capsule = x.__dlpack__(stream=device.STREAM)  # the producer makes our stream wait
    field = _device_field(capsule)
    actual, field[:] = field[:], (DLPACK_CPU, 0)
    stand_in = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    field[:] = actual
    return _adopted("from_dlpack", stand_in, writeable=True)


def from_interface(op: str, x: Any) -> DeviceArray:
    interface = x.__cuda_array_interface__
    stand_in = _stand_in(interface, x)
    if interface.get("mask") is not None:
        raise ValueError(f"{op}: a masked array cannot be a tensor")
    if stand_in.size and not device.current().holds(stand_in.ctypes.data):
        raise ValueError(f"{op}: the array must be on gpu:{device.current().index}")
    if interface.get("stream") not in (None, device.STREAM):
        device.current().order(interface["stream"], device.STREAM)
    return _adopted(op, stand_in, writeable=stand_in.flags.writeable)


def _adopted(op: str, stand_in: Array, *, writeable: bool) -> DeviceArray:
    dtype, shape, steps = stand_in.dtype, stand_in.shape, stand_in.strides
    if dtype not in dtypes.NUMERIC:
        raise TypeError(f"{op}: the array has the dtype {dtype}, which graphrt lacks")
    if len(shape) > arrays.MAX_RANK or not stand_in.flags.aligned:
        raise ValueError(
            f"{op}: the array must be aligned, and have at most {arrays.MAX_RANK} dims"
        )
    if stand_in.flags.c_contiguous and not stand_in.ctypes.data % dtype.itemsize:
        array = DeviceArray(stand_in.ctypes.data, shape, dtype, stand_in)
        array.writeable = writeable
        return array
    low, high = np.lib.array_utils.byte_bounds(stand_in)
    unit = np.finfo(dtype).dtype if dtype.kind == "c" else dtype  # all that strides are sure to be
    parts, size = dtype.itemsize // unit.itemsize, unit.itemsize
    memory = DeviceArray(low, ((high - low) // size,), unit, stand_in)
    layout = (*shape, parts), (*(step // size for step in steps), 1)
    source = strided.View(memory, (stand_in.ctypes.data - low) // size, *layout)
    return source.packed().view(shape, dtype)
