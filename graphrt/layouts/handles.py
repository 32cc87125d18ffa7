"""Sparse tensors as handles on dense components, and the methods that read those.

The index components of a handle are in range and consistent with its shape: kernels rely on it.
"""

from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np

from graphrt.backends.cuda.array import DeviceArray, constant
from graphrt.core import dtypes
from graphrt.core.dims import Dims
from graphrt.core.dtypes import Array
from graphrt.core.graph import Value
from graphrt.core.printing import format_parts
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, mode
from graphrt.ops import claims
from graphrt.tensor import Compound, Tensor, method, read_only, wrap


class SparseTensor(Compound):
    """A tensor that stores only some entries. Duplicates add up, and the rest are zero."""

    layout: ClassVar[str]
    _data = None

    def _facts(self) -> dict[str, bool]:
        """What is known of the order of the indices, by attribute."""
        return {
            name: vars(self)[name]
            for name in ("_coalesced", "_unique", "_ordered")
            if name in vars(self)
        }

    def _unordered(self) -> "SparseTensor":
        twin = self._handle()
        vars(twin).update(dict.fromkeys(self._facts(), False))
        return twin

    def _with_values(self, values: Tensor) -> Any:
        return self._rebuilt([*[*self._components().values()][:-1], values], self._shape)

    def _stored(self, use: str) -> NoReturn:
        raise TypeError(f"{use}: the tensor is sparse; call to_dense() or to_scipy() first")

    def __repr__(self) -> str:
        return f"Tensor({self.layout} {self._type}{format_parts(**self._components())})"


class Coo(SparseTensor):
    """Coordinates `[sparse_dim, nnz]`, and values `[nnz, *dense dims]`."""

    layout = "coo"

    def __init__(self, indices: Tensor, values: Tensor, shape: Dims, coalesced: bool) -> None:
        self._indices, self._values, self._shape = indices, values, shape
        self._coalesced = coalesced  # in row-major order, with no duplicates

    @property
    def _sparse_dim(self) -> int:
        return self._indices._data.shape[0]

    def _components(self) -> dict[str, Tensor]:
        return {"indices": self._indices, "values": self._values}

    def is_sparse_coo(self) -> bool:
        return True


class Csr(SparseTensor):
    """Row pointers, columns and values. A batch of matrices is held as one tall matrix."""

    layout = "csr"

    def __init__(
        self, crows: Tensor, cols: Tensor, values: Tensor, shape: Dims, unique: bool, ordered: bool
    ) -> None:
        self._crows, self._cols, self._values, self._shape = crows, cols, values, shape
        self._unique = unique  # no row repeats a column
        self._ordered = ordered  # the columns of each row ascend

    def _components(self) -> dict[str, Tensor]:
        return {"crows": self._crows, "cols": self._cols, "values": self._values}

    def is_sparse_csr(self) -> bool:
        return True


S = TypeVar("S", bound=SparseTensor)


def expect(op: str, x: Any, kind: type[S], name: str = "x") -> S:
    """`x`, which must be a sparse tensor of this kind."""
    if isinstance(x, kind):
        return x
    wanted = "sparse" if kind is SparseTensor else f"sparse {kind.layout.upper()}"
    if isinstance(x, Tensor):
        got = f"a {x.layout.upper() if isinstance(x, SparseTensor) else 'dense'} one"
    else:
        got = type(x).__name__
    raise TypeError(f"{op}: {name} must be a {wanted} tensor; got {got}")


def _guarded(component: Tensor) -> Tensor:
    """A handle through which nobody can change the indices that kernels trust."""
    data = component._data
    return wrap(data if isinstance(data, Value) else read_only(data))


@method
def indices(x: Tensor) -> Tensor:
    """The coordinates of a COO tensor's entries, `[sparse_dim, nnz]`."""
    return _guarded(expect("indices", x, Coo)._indices)


@method
def crows(x: Tensor) -> Tensor:
    """Where each row of a CSR tensor starts. In a batch, each matrix starts again at 0."""
    x = expect("crows", x, Csr)
    return _guarded(x._crows) if x.ndim == 2 else apply(BATCH_CROWS, (x._crows,), x._shape)


@method
def cols(x: Tensor) -> Tensor:
    """The column of each entry of a CSR tensor."""
    return _guarded(expect("cols", x, Csr)._cols)


@method
def values(x: Tensor) -> Tensor:
    """The stored entries of a sparse tensor."""
    return expect("values", x, SparseTensor)._values._handle()


@method
def nnz(x: Tensor) -> Any:
    """How many entries are stored, duplicates and zeros included; in static mode, a tensor."""
    values = expect("nnz", x, SparseTensor)._values
    if mode.block is not None:
        return apply(NNZ, (values,))
    if type(values._data) is DeviceArray:
        values._data.settle()
    return len(values)


@method
def _nnz(x: Tensor) -> Any:
    """ATen's name for `nnz`."""
    return nnz(expect("_nnz", x, SparseTensor))


@method
def is_coalesced(x: Tensor) -> bool:
    """Whether a COO tensor is known to be in row-major order and free of duplicates."""
    return expect("is_coalesced", x, Coo)._coalesced


@register_op("sparse.nnz")
def NNZ(values: TensorType) -> TensorType:
    return TensorType((), np.dtype(np.int64))


NNZ.assumes(lambda values: values.ndim)


NNZ.kernel("cpu")(lambda values: np.array(len(values), np.int64))
NNZ.kernel("cuda")(lambda values: constant(np.array(len(values), np.int64)))


@register_op("sparse.batch_crows", package="graphrt.layouts.formats")
def BATCH_CROWS(crows: TensorType, shape: Dims) -> TensorType:
    return TensorType((shape[0] * (shape[1] + 1),), crows.dtype)


BATCH_CROWS.assumes(lambda crows, shape: len(shape) == 3 and crows.dtype in dtypes.INTEGERS[3:])
BATCH_CROWS.trusts(lambda x, shape: [claims.sized(x, (shape[0] * shape[1] + 1,))])


@BATCH_CROWS.kernel("cpu")
def _batch_crows(crows: Array, shape: tuple[int, ...]) -> Array:
    pointers = crows[np.arange(shape[0])[:, None] * shape[1] + np.arange(shape[1] + 1)]
    return (pointers - pointers[:, :1]).reshape(-1)
