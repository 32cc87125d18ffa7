"""Checking what a run is fed against what its placeholders declare."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.backends.cuda.device import opened
from graphrt.backends.places import moved
from graphrt.core import arrays, dtypes
from graphrt.core.dims import Dim, Dims, Poly
from graphrt.core.dtypes import Array, DType
from graphrt.core.graph import Block, Feed, State
from graphrt.core.types import TensorType
from graphrt.dispatch import mode_set
from graphrt.layouts.formats import as_coo, to_sparse_csr
from graphrt.layouts.handles import SparseTensor
from graphrt.layouts.scipy_io import from_scipy, is_scipy
from graphrt.ops.elementwise import cast
from graphrt.tensor import Tensor

_OP = "Executor.run"
Bound = dict[Poly, tuple[Dim, str]]  # the size of each unknown dim, and the feed that gave it


def by_name(block: Block, feed: Any) -> Mapping[str, Any]:
    """`feed` with a name for each key, all of which the Program declares."""
    if not isinstance(feed, (dict, Mapping)):
        raise TypeError(f"{_OP}: feed must be a dict; got {type(feed).__name__}")
    return {_declared_name(block, key): item for key, item in feed.items()}


def _declared_name(block: Block, key: Any) -> str:
    name = key._feed_name if isinstance(key, Tensor) else key
    if not isinstance(name, str):
        raise TypeError(f"{_OP}: a key of feed must be a placeholder or its name; got {key!r}")
    if name not in block.feeds:
        nearest = difflib.get_close_matches(name, block.feeds, n=1, cutoff=0)
        hint = f"did you mean {nearest[0]!r}?" if nearest else "it has none at all"
        raise ValueError(f"{_OP}: the Program has no placeholder named {name!r}; {hint}")
    return name


class Reader:
    """Turns feeds into an array on `device` for each output of some placeholders."""

    def __init__(self, nodes: Sequence[Feed], device: str) -> None:
        self._nodes, self._device = nodes, device
        self._all_dense = all(node.layout == "dense" for node in nodes)
        self._accepted: list[tuple[Dims, DType]] = []  # the types of the last feed that passed

    def read(self, feed: Mapping[str, Any]) -> list[Array]:
        items, types = [], []
        for node in self._nodes:
            if type(node) is State:
                item = node.tensor
            elif node.name in feed:
                item = feed[node.name]
            else:
                raise ValueError(f"{_OP}: the fetches need {_declaration(node)}, which was not fed")
            if node.layout != "dense":
                item = _read_sparse(node, item)
                types.append((item._shape, item._values._data.dtype))
            else:
                if (
                    type(item) is not np.ndarray
                    or not item.flags.carray
                    or item.dtype != node.type.dtype
                ):
                    item = _read_dense(node, item)
                types.append((item.shape, item.dtype))
            items.append(item)
        if types != self._accepted:
            sizes: Bound = {}
            for node, type_ in zip(self._nodes, types):
                _check(node, *type_, sizes)
            self._accepted = types
        if not self._all_dense:
            items = [array for pair in zip(self._nodes, items) for array in _components(*pair)]
        return [moved(array, self._device) for array in items] if opened else items


def _declaration(node: Feed) -> str:
    if isinstance(node, State):
        return f"the state {node.name!r}, recorded as {node.type}"
    layout = "" if node.layout == "dense" else f"{node.layout} "
    return f"the placeholder {node.name!r}, declared {layout}{node.type}"


def _read_dense(node: Feed, item: Any) -> Array:
    if isinstance(item, Tensor) and not item.is_sparse():
        return item._stored(_OP)
    what = f"{_OP}: the feed of {_declaration(node)},"
    if isinstance(item, SparseTensor) or is_scipy(item):
        raise TypeError(f"{what} must be dense; got a sparse matrix")
    if hasattr(item, "__array__") and not isinstance(item, np.generic):
        return arrays.as_array(what, item)
    return arrays.as_array(what, item, node.type.dtype, exact=True)


def _read_sparse(node: Feed, item: Any) -> SparseTensor:
    tensor = from_scipy(f"{_OP}: the feed of {node.name!r}", item) if is_scipy(item) else item
    if not isinstance(tensor, SparseTensor):
        raise TypeError(
            f"{_OP}: {_declaration(node)}, needs a graphrt or SciPy sparse matrix; "
            f"got {'a dense tensor' if isinstance(item, Tensor) else type(item).__name__}"
        )
    for component in tensor._components().values():
        component._stored(_OP)  # refuses a symbolic one
    return tensor


def _components(node: Feed, tensor: Any) -> list[Array]:
    if node.layout == "dense":
        return [tensor]
    with mode_set(block=None):
        if node.layout == "csr":
            tensor = to_sparse_csr(tensor)
        else:
            tensor, declared = as_coo(tensor), node.outputs[0].shape[0]
            if tensor._sparse_dim != declared:
                raise ValueError(
                    f"{_OP}: {_declaration(node)}, has sparse_dim={declared}; "
                    f"got a tensor with sparse_dim={tensor._sparse_dim}"
                )
        if (
            next(iter(tensor._components().values())).dtype.itemsize
            > node.outputs[0].dtype.itemsize
        ):
            raise TypeError(f"{_OP}: {_declaration(node)}, has int32 indices; got int64 ones")
        parts = [cast(t, v.dtype) for t, v in zip(tensor._components().values(), node.outputs)]
    return [*(part._data for part in parts), np.array(tensor._shape, dtypes.int64)]


def _check(node: Feed, shape: Dims, dtype: DType, named_sizes: Bound) -> None:
    declared = node.type.shape
    fits = len(shape) == len(declared)
    for size, dim in zip(shape, declared) if fits else ():
        if not isinstance(dim, Poly):
            fits &= size == dim
        elif (first := named_sizes.setdefault(dim, (size, node.name)))[0] != size:
            raise ValueError(
                f"{_OP}: {_declaration(node)}, was fed {TensorType(shape, dtype)}, "
                f"but {dim} is {first[0]} in the feed of {first[1]!r}"
            )
    if dtype != node.type.dtype or not fits:
        kind = TypeError if dtype != node.type.dtype else ValueError
        raise kind(f"{_OP}: {_declaration(node)}, was fed {TensorType(shape, dtype)}")
