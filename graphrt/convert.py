"""Making tensors from outside data."""

from typing import Any

import numpy as np

from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.device import DLPACK_CUDA
from graphrt.backends.places import CUDAPlace, PlaceLike, as_place, copied
from graphrt.core import arrays, dtypes
from graphrt.core.arrays import first_leaf
from graphrt.core.dtypes import DTypeLike
from graphrt.core.graph import Value
from graphrt.dispatch import mode_set
from graphrt.layouts.handles import SparseTensor
from graphrt.layouts.merging import with_dtype
from graphrt.layouts.quantized import Quantized
from graphrt.layouts.scipy_io import from_scipy, is_scipy
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import as_tensor
from graphrt.tensor import Tensor, exchange, wrap


def to_tensor(
    data: Any, dtype: DTypeLike | None = None, place: PlaceLike = None, stop_gradient: bool = True
) -> Tensor:
    """A copy of a scalar, a string, nested lists, an array, a tensor or a SciPy sparse matrix.

    Args:
        dtype: by default an array's own; float32, int64 or complex64 for Python numbers.
        place: by default, that of a tensor, of the first in a list, or of another library's
            GPU array; for other data, what `set_device` chose.

    >>> gr.to_tensor([[1, 2], [3, 4]], "float32")
    Tensor([[1., 2.],
            [3., 4.]], float32[2, 2])
    """
    op, is_tensor = "to_tensor", isinstance(data, Tensor)
    is_foreign = not is_tensor and hasattr(data, "__cuda_array_interface__")
    first = data if is_tensor else first_leaf(f"{op}: data", data)
    own = first.place if isinstance(first, Tensor) else "gpu" if is_foreign else None
    place = as_place(op, own if place is None else place)
    wanted = None if dtype is None else dtypes.as_dtype(op, dtype)
    if is_foreign:
        as_place(op, "gpu")
        data = wrap(exchange().from_interface(op, data))
    if is_scipy(data):
        tensor = from_scipy("to_tensor: data", data, wanted)
    elif isinstance(data, SparseTensor):
        tensor = with_dtype(data._with_values(to_tensor(data._values)), wanted)
    elif isinstance(data, Quantized) and wanted is None:
        tensor = data._with_values(to_tensor(data._values))
    elif (
        isinstance(data, Tensor) and type(data._data) is Value
    ):  # symbolic: there is nothing to copy
        tensor = cast(data, data.dtype if wanted is None else wanted)
    elif isinstance(data, Tensor) and type(data._data) is DeviceArray:
        with mode_set(block=None):
            tensor = wrap(copied(cast(data, data.dtype if wanted is None else wanted)._read()))
    else:
        tensor = as_tensor(
            op, "data", data._stored(op) if isinstance(data, Tensor) else data, wanted
        )
    tensor = tensor.detach()._to(place)
    tensor.stop_gradient = stop_gradient
    return tensor


def from_dlpack(x: Any) -> Tensor:
    """A tensor on the memory of an object with `__dlpack__`. Only a strided one is copied.

    It may be on the host or the GPU, where a `__cuda_array_interface__` serves too. Writing to that
    memory changes the tensor.

    >>> gr.from_dlpack(np.arange(3))
    Tensor([0, 1, 2], int64[3])
    """
    op = "from_dlpack"
    if not hasattr(x, "__dlpack__"):
        if not hasattr(x, "__cuda_array_interface__"):
            raise TypeError(f"{op}: x must have a __dlpack__ method; got {type(x).__name__}")
        as_place(op, "gpu")
        return wrap(exchange().from_interface(op, x))
    kind, index = x.__dlpack_device__()
    if kind == DLPACK_CUDA:
        as_place(op, CUDAPlace(index))
        return wrap(exchange().from_dlpack(x))
    return wrap(arrays.as_array("from_dlpack: x", np.from_dlpack(x)))
