"""Sparse tensors in the COO and CSR layouts."""

from graphrt.layouts.creation import sparse_coo_tensor, sparse_csr_tensor
from graphrt.layouts.duplicates import coalesce
from graphrt.layouts.selection import topk
from graphrt.layouts.shaping import reshape
from graphrt.sparse import nn
from graphrt.sparse.binary import add, divide, is_same_shape, mask_as, multiply, subtract
from graphrt.sparse.products import addmm, masked_matmul, matmul, mv
from graphrt.sparse.reductions import softmax, sum
from graphrt.sparse.structure import concat, gather, slice, transpose
from graphrt.sparse.unary import (
    abs,
    asin,
    asinh,
    atan,
    atanh,
    cast,
    deg2rad,
    expm1,
    isnan,
    log1p,
    neg,
    pow,
    rad2deg,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
)

__all__ = [
    "abs",
    "add",
    "addmm",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cast",
    "coalesce",
    "concat",
    "deg2rad",
    "divide",
    "expm1",
    "gather",
    "is_same_shape",
    "isnan",
    "log1p",
    "mask_as",
    "masked_matmul",
    "matmul",
    "multiply",
    "mv",
    "neg",
    "nn",
    "pow",
    "rad2deg",
    "reshape",
    "sin",
    "sinh",
    "slice",
    "softmax",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "sqrt",
    "square",
    "subtract",
    "sum",
    "tan",
    "tanh",
    "topk",
    "transpose",
]
