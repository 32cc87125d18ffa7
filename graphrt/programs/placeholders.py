"""Declaring what a Program is fed."""

from collections.abc import Sequence
from typing import Any

from graphrt.core import arrays, dims, dtypes
from graphrt.core.arguments import as_int, check_choice
from graphrt.core.dims import Dim, Poly
from graphrt.core.dtypes import DTypeLike
from graphrt.core.graph import Feed
from graphrt.core.types import TensorType
from graphrt.dispatch import mode
from graphrt.layouts.handles import Coo, Csr
from graphrt.ops.operands import check_indices, check_numeric, check_sizes
from graphrt.programs.program import default_main_program
from graphrt.tensor import Tensor, wrap


def data(
    name: str,
    shape: Sequence[int | str | None],
    dtype: DTypeLike | None = "float32",
    layout: str = "dense",
    *,
    sparse_dim: int | None = None,
    index_dtype: DTypeLike = "int64",
) -> Tensor:
    """A placeholder for what `Executor.run` is fed under `name`.

    Args:
        shape: each dim is a size, `None` or -1 for any, or a name: equal names are equal sizes.
        layout: "dense", "coo" or "csr".
        sparse_dim: how many dims of a COO placeholder have coordinates; by default all.
        index_dtype: of a sparse placeholder. "int64" takes any feed, and "int32" takes feeds with
            such indices without converting them.
    """
    if mode.block is None:
        raise RuntimeError("data: a placeholder needs program_guard or enable_static()")
    if mode.block.parent is not None:
        raise RuntimeError("data: a placeholder cannot be declared inside cond or while_loop")
    if not isinstance(name, str):
        raise TypeError(f"data: name must be a string; got {name!r}")
    if not isinstance(shape, list | tuple) or len(shape) > arrays.MAX_RANK:
        raise TypeError(
            f"data: shape must be a list of up to {arrays.MAX_RANK} dims; got {shape!r}"
        )
    dtype = dtypes.as_dtype("data", "float32" if dtype is None else dtype)
    type_ = TensorType(tuple(map(_as_dim, shape)), dtype)
    check_sizes("data", "shape", type_.shape)
    outputs = _outputs(name, type_, layout, sparse_dim, dtypes.as_dtype("data", index_dtype))
    parts = [wrap(value) for value in mode.block.add_feed(Feed(name, type_, layout), outputs)]
    if layout == "coo":
        tensor: Tensor = Coo(parts[0], parts[1], type_.shape, coalesced=False)
    elif layout == "csr":
        tensor = Csr(parts[0], parts[1], parts[2], type_.shape, unique=False, ordered=False)
    else:
        tensor = parts[0]
    tensor._feed_name = name
    default_main_program()._named[name] = tensor._handle()
    return tensor


def arguments_of(feed: Feed) -> tuple[Any, ...]:
    """Those with which `declare` makes such a feed again."""
    keys = (n.symbol.key if isinstance(n, Poly) and n.symbol else n for n in feed.type.shape)
    shape = tuple(key if isinstance(key, int | str) else None for key in keys)
    first, usual = feed.outputs[0], (feed.name, shape, feed.type.dtype, feed.layout)
    if feed.layout == "dense":
        return usual
    return *usual, first.shape[0] if feed.layout == "coo" else None, first.dtype


def declare(
    name: str, shape: Any, dtype: Any, layout: str, sparse_dim: Any = None, index: Any = "int64"
) -> Feed:
    data(name, shape, dtype, layout, sparse_dim=sparse_dim, index_dtype=index)
    return default_main_program()._block.feeds[name]


def _as_dim(size: int | str | None) -> Dim:
    if isinstance(size, str):
        return dims.named(size)
    return dims.fresh() if size is None or size == -1 else as_int("data", "each dim", size)


def _outputs(
    name: str, type_: TensorType, layout: str, sparse_dim: int | None, index: dtypes.DType
) -> dict[str, TensorType]:
    """The names and types of the dense values that a feed provides."""
    check_choice("data", "layout", layout, ["dense", "coo", "csr"])
    if sparse_dim is not None and layout != "coo":
        raise ValueError(f"data: sparse_dim is for the layout 'coo'; got the layout {layout!r}")
    if layout == "dense":
        return {name: type_}
    check_numeric("data", "a sparse placeholder", type_)
    check_indices("data", "index_dtype", TensorType((), index))
    nnz, ndim = dims.fresh(), type_.ndim
    count = ndim if sparse_dim is None else as_int("data", "sparse_dim", sparse_dim)
    if layout == "csr" and ndim not in (2, 3):
        raise ValueError(f"data: a CSR placeholder must have 2 or 3 dims; got {ndim}")
    if not 1 <= count <= ndim:
        raise ValueError(f"data: sparse_dim must be from 1 to the rank, {ndim}; got {count}")
    shapes: dict[str, dims.Dims] = {"indices": (count, nnz)}
    if layout == "csr":
        shapes = {"crows": (dims.product(type_.shape[:-1]) + 1,), "cols": (nnz,)}
    shapes |= {"values": (nnz, *type_.shape[count:]), "shape": (ndim,)}
    return {
        f"{name}.{part}": TensorType(
            shape, {"values": type_.dtype, "shape": dtypes.int64}.get(part, index)
        )
        for part, shape in shapes.items()
    }
