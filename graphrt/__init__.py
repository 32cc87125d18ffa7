"""A dataflow graph runtime for sparse, ragged and data-dependent tensor work."""

from graphrt import sparse, static
from graphrt.backends.cpu.threads import get_num_threads, set_num_threads
from graphrt.convert import from_dlpack, to_tensor
from graphrt.core.dtypes import bool_ as bool
from graphrt.core.dtypes import (
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
)
from graphrt.core.places import CPUPlace, CUDAPlace, get_device, is_compiled_with_cuda, set_device
from graphrt.ops.creation import full, ones, zeros
from graphrt.ops.elementwise import (
    abs,
    add,
    cast,
    divide,
    equal,
    exp,
    greater_equal,
    greater_than,
    less_equal,
    less_than,
    log,
    log1p,
    maximum,
    minimum,
    multiply,
    neg,
    not_equal,
    sqrt,
    subtract,
)
from graphrt.ops.gather import gather
from graphrt.ops.layout import reshape, transpose
from graphrt.ops.reduction import mean, sum
from graphrt.ops.sort import argsort, sort, topk
from graphrt.sparse.formats import sparse_to_dense
from graphrt.sparse.shaping import sparse_reshape
from graphrt.static.program import disable_static, enable_static, in_dynamic_mode
from graphrt.tensor import Tensor

__version__ = "0.1.0"

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "Tensor",
    "abs",
    "add",
    "argsort",
    "bool",
    "cast",
    "complex64",
    "complex128",
    "disable_static",
    "divide",
    "enable_static",
    "equal",
    "exp",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "full",
    "gather",
    "get_device",
    "get_num_threads",
    "greater_equal",
    "greater_than",
    "in_dynamic_mode",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_compiled_with_cuda",
    "less_equal",
    "less_than",
    "log",
    "log1p",
    "maximum",
    "mean",
    "minimum",
    "multiply",
    "neg",
    "not_equal",
    "ones",
    "reshape",
    "set_device",
    "set_num_threads",
    "sort",
    "sparse",
    "sparse_reshape",
    "sparse_to_dense",
    "sqrt",
    "static",
    "string",
    "subtract",
    "sum",
    "to_tensor",
    "topk",
    "transpose",
    "uint8",
    "zeros",
]
