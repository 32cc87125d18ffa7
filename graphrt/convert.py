"""Making tensors from outside data."""

from typing import Any

import numpy as np

from graphrt.core import arrays, dtypes
from graphrt.core.dtypes import DTypeLike
from graphrt.core.places import PlaceLike, as_place
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import as_tensor
from graphrt.sparse.formats import with_dtype
from graphrt.sparse.handles import SparseTensor
from graphrt.sparse.scipy_io import from_scipy, is_scipy
from graphrt.tensor import Tensor, wrap


def to_tensor(
    data: Any, dtype: DTypeLike | None = None, place: PlaceLike = None, stop_gradient: bool = True
) -> Tensor:
    """A copy of a scalar, a string, nested lists, an array, a tensor or a SciPy sparse matrix.

    Args:
        dtype: by default an array's own; float32, int64 or complex64 for Python numbers.

    >>> gr.to_tensor([[1, 2], [3, 4]], "float32")
    Tensor([[1., 2.],
            [3., 4.]], float32[2, 2])
    """
    as_place("to_tensor", place)
    wanted = None if dtype is None else dtypes.as_dtype("to_tensor", dtype)
    if is_scipy(data):
        tensor = from_scipy("to_tensor: data", data, wanted)
    elif isinstance(data, SparseTensor):
        tensor = with_dtype(data._with_values(to_tensor(data._values)), wanted)
    elif isinstance(data, Tensor) and data.name is not None:  # symbolic: there is nothing to copy
        tensor = cast(data, data.dtype if wanted is None else wanted)
    else:
        data = data._read() if isinstance(data, Tensor) else data
        tensor = as_tensor("to_tensor", "data", data, wanted)
    tensor.stop_gradient = stop_gradient
    return tensor


def from_dlpack(x: Any) -> Tensor:
    """A tensor on the memory of an object with `__dlpack__`. Only a strided one is copied.

    Writing to that memory changes the tensor.

    >>> gr.from_dlpack(np.arange(3))
    Tensor([0, 1, 2], int64[3])
    """
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: x must have a __dlpack__ method; got {type(x).__name__}")
    return wrap(arrays.as_array("from_dlpack: x", np.from_dlpack(x)))
