"""ONNX's numbers for the element types."""

import onnx

from graphrt.core import dtypes
from graphrt.core.dtypes import DType

NUMBERS = {dtype: onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in dtypes.NUMERIC}
NUMBERS[dtypes.string] = onnx.TensorProto.STRING
DTYPES = {number: dtype for dtype, number in NUMBERS.items()}


def name_of(number: int) -> str:
    names = {value: name for name, value in onnx.TensorProto.DataType.items()}
    return f"the element type {names.get(number, number)}"


def dtype_of(number: int) -> DType:
    if number not in DTYPES:
        raise NotImplementedError(name_of(number))
    return DTYPES[number]
