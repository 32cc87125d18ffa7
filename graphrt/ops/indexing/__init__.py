"""NumPy's `x[key]` and `x[key] = value`.

In the graph a key is a tuple of: None for a new axis; "..."; an int; `(start, stop, step)` for a
slice; and "tensor" for the next of the op's index inputs.
"""

import builtins
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphrt.backends.cpu import memory
from graphrt.backends.cuda.array import DeviceArray
from graphrt.core import arrays, dims, dtypes
from graphrt.core.arguments import as_axis
from graphrt.core.dims import Dim, Dims, Poly
from graphrt.core.dtypes import Array
from graphrt.core.registry import register_op
from graphrt.core.shape import UnknownSize
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, owns_memory, update
from graphrt.ops.adjoints import added_at, moved_back, positions_beside, zeros_beside
from graphrt.ops.elementwise import as_update, broadcast, cast
from graphrt.ops.gather import GATHER
from graphrt.ops.layout import UNIT_DIMS, reshaped
from graphrt.ops.operands import (
    Pulls,
    SizesLike,
    TensorLike,
    as_indices,
    as_size,
    as_sizes,
    as_tensor,
)
from graphrt.ops.ranges import NONZERO
from graphrt.tensor import Tensor, method, method_of

Key: TypeAlias = tuple[Any, ...]
WHOLE = (None, None, None)
_OP = "[]"
MIN_THREADED = 1 << 15  # flags of a mask; for fewer, NumPy is as quick


@method
def slice(input: TensorLike, axes: Sequence[int], starts: SizesLike, ends: SizesLike) -> Tensor:
    """`input[start:end]` along each of `axes`.

    >>> gr.slice(gr.arange(5), [0], [1], [-1])
    Tensor([1, 2, 3], int64[3])
    """
    x, key = as_tensor("slice", "input", input), {}
    bounds = as_sizes("slice", "starts", starts), as_sizes("slice", "ends", ends)
    if not isinstance(axes, list | tuple) or {len(axes)} != set(map(len, bounds)):
        raise ValueError("slice: axes, starts and ends must be lists of one length")
    for axis, start, end in zip(axes, *bounds):
        key[as_axis("slice", axis, x.ndim)] = start, end, None
    return apply(READ, (x,), tuple(key.get(axis, WHOLE) for axis in range(x.ndim)))


def _read(x: Tensor, key: Any) -> Tensor:
    x = as_tensor(_OP, "x", x)
    items, tensors = _parse(key)
    spelled = without_ellipsis(items, x._type, [t._type for t in tensors])
    others = [item for item in spelled if item != WHOLE]
    # These two kinds of key have ops of their own, which fuse.
    if all(item is None for item in others) and len(spelled) <= arrays.MAX_RANK:
        axes = iter(range(x.ndim))
        return apply(UNIT_DIMS, (x,), tuple(item and next(axes) for item in spelled))
    if others == ["tensor"] and tensors[0].dtype != dtypes.bool_:
        return apply(GATHER, (x, *tensors), spelled.index("tensor"), 0, "gather")
    return apply(READ, (x, *tensors), items)


def _write(x: Tensor, key: Any, value: TensorLike) -> None:
    value, (items, tensors) = as_update(_OP, "value", value, as_tensor(_OP, "x", x)), _parse(key)
    for given in value, *tensors:  # a late error must not stay in `x`
        if type(given._data) is DeviceArray:
            given._data.settle()
    op = WRITE_IN_PLACE if owns_memory(x) and all(t is not x for t in tensors) else WRITE
    update(_OP, x, apply(op, (x, value, *tensors), items))


def _rows(x: Tensor) -> Iterator[Tensor]:
    return (x[row] for row in range(len(x)))


method_of(Tensor, __getitem__=_read, __setitem__=_write, __iter__=_rows)


def _parse(key: Any) -> tuple[Key, list[Tensor]]:
    items: list[Any] = []
    tensors = []
    for item in key if isinstance(key, tuple) else (key,):
        if item is None or item is ...:
            items.append(item and "...")
        elif isinstance(item, builtins.slice):
            bounds = item.start, item.stop, item.step
            items.append(tuple(n if n is None else as_size(_OP, "a slice", n) for n in bounds))
        elif isinstance(item, int | np.integer | UnknownSize) and not isinstance(item, bool):
            items.append(as_size(_OP, "an index", item))
        else:
            tensor = as_indices(_OP, "an index", item)
            if tensor.dtype.kind not in "biu":
                raise TypeError(f"{_OP}: an index must hold integers or bools; got {tensor._type}")
            tensors.append(
                cast(tensor, dtypes.int64) if tensor.dtype in dtypes.INTEGERS[:3] else tensor
            )
            items.append("tensor")
    return tuple(items), tensors


def _axes_taken(index: TensorType) -> int:
    return index.ndim if index.dtype == dtypes.bool_ else 1


def without_ellipsis(
    key: Key, x: TensorType, tensors: Sequence[TensorType], marker: Key = ()
) -> Key:
    """`key` with a slice for each axis that it leaves out, and `marker` where its "..." stood."""
    taken = sum(item not in (None, "...", "tensor") for item in key) + sum(
        map(_axes_taken, tensors)
    )
    if taken > x.ndim or key.count("...") > 1:
        raise IndexError(f"{_OP}: the key has too many indices, or more than one ..., for {x}")
    at = key.index("...") if "..." in key else len(key)
    return (*key[:at], *[WHOLE] * (x.ndim - taken), *marker, *key[at + 1 :])


def _slice_length(bounds: Key, size: Dim) -> Dim:
    if bounds[2] == 0:
        raise ValueError(f"{_OP}: the step of a slice must not be 0")
    if isinstance(size, int) and not any(dims.symbols_in(bounds)):
        return len(range(size)[builtins.slice(*bounds)])
    return size if bounds in (WHOLE, (None, None, -1)) else dims.fresh()


def _selected_shape(x: TensorType, tensors: Sequence[TensorType], key: Key) -> Dims:
    """Index arrays, and the ints beside them, broadcast together."""
    sizes, inputs = iter(enumerate(x.shape)), iter(tensors)
    plain: list[Dim] = []
    picked: dict[int, tuple[int, Dims]] = {}  # by place in the key: where in `plain`, and the shape
    for place, item in enumerate(without_ellipsis(key, x, tensors, ("...",))):
        if item is None or isinstance(item, tuple):
            plain.append(1 if item is None else _slice_length(item, next(sizes)[1]))
        elif item == "tensor":
            index = next(inputs)
            covered = [next(sizes)[1] for _ in range(_axes_taken(index))]
            if index.dtype == dtypes.bool_ and any(map(dims.differ, covered, index.shape)):
                raise IndexError(f"{_OP}: a mask must have the shape {covered}; got {index}")
            picked[place] = (
                len(plain),
                (dims.fresh(),) if index.dtype == dtypes.bool_ else index.shape,
            )
        elif item != "...":
            axis, size = next(sizes)
            if dims.exceeds(item + 1, size) or dims.exceeds(0, item + size):
                raise IndexError(f"{_OP}: {item} is out of range for axis {axis} of {x}")
            picked[place] = len(plain), ()
    if not picked:
        return tuple(plain)
    at = picked_axis({place: before for place, (before, _) in picked.items()})
    try:
        return (*plain[:at], *broadcast(_OP, *(shape for _, shape in picked.values())), *plain[at:])
    except ValueError as error:
        raise IndexError(str(error)) from None


def picked_axis(places: dict[int, int]) -> int:
    """Where the shape of the index arrays stands: where they do if they are neighbours, or first.

    `places` gives, by place in the key, how many other axes come before each.
    """
    return places[min(places)] if max(places) - min(places) < len(places) else 0


def _numpy_key(key: Key, tensors: Sequence[Array]) -> Key:
    inputs, spelled = iter(tensors), []
    for item in key:
        item = next(inputs) if item == "tensor" else ... if item == "..." else item
        spelled.append(builtins.slice(*item) if isinstance(item, tuple) else item)
    is_masked = any(tensor.dtype == dtypes.bool_ for tensor in tensors)
    # An ellipsis keeps a 0-d result an array. A mask gives none, and is quicker without.
    return tuple(spelled) if "..." in key or is_masked else (*spelled, ...)


@register_op("getitem", attrs=("key",), package=__name__)
def READ(x: TensorType, *arguments: Any) -> TensorType:
    *tensors, key = arguments
    return TensorType(_selected_shape(x, tensors, key), x.dtype)


@READ.kernel("cpu")
def _getitem(x: Array, *arguments: Any) -> Array:
    *tensors, key = arguments
    if key == ("tensor",) and tensors[0].dtype == dtypes.bool_ and tensors[0].size >= MIN_THREADED:
        rows = x.reshape(tensors[0].size, *x.shape[tensors[0].ndim :])
        return GATHER.run([rows, NONZERO.run(tensors, ())], (0, 0, _OP))
    try:
        found = x[_numpy_key(key, tensors)]
    except IndexError as error:
        raise IndexError(f"{_OP}: {error}") from None
    return found if found.flags.owndata and found.flags.c_contiguous else memory.copy(found)


def _written(x: TensorType, value: TensorType, *arguments: Any) -> TensorType:
    *tensors, key = arguments
    shape = _selected_shape(x, tensors, key)
    paired = zip(value.shape[::-1], (*shape[::-1], *[1] * value.ndim))
    if any(dims.differ(size, 1) and dims.differ(size, wanted) for size, wanted in paired):
        raise ValueError(f"{_OP}: cannot write {value} to a part of the shape {list(shape)}")
    return x


WRITE = register_op("setitem", attrs=("key",), package=__name__)(_written)
# Only for memory that nothing else refers to. Without it, filling a tensor would be quadratic.
WRITE_IN_PLACE = register_op(
    "setitem_in_place", attrs=("key",), aliases=True, pure=False, package=__name__
)(_written)


def _is_key(*arguments: Any) -> bool:
    """Whether `_parse` could have given these index inputs and this key."""
    *tensors, key = arguments

    def is_item(item: Any) -> bool:
        if type(item) is tuple:
            return len(item) == 3 and all(n is None or type(n) in (int, Poly) for n in item)
        return type(item) in (int, Poly) or item in (None, "...", "tensor")

    is_indexed = all(x.dtype in (dtypes.bool_, dtypes.int32, dtypes.int64) for x in tensors)
    return is_indexed and key.count("tensor") == len(tensors) and all(map(is_item, key))


READ.assumes(lambda x, *rest: _is_key(*rest))
WRITE.assumes(lambda x, value, *rest: x.dtype == value.dtype and _is_key(*rest))
WRITE_IN_PLACE.is_never_saved()


@WRITE_IN_PLACE.kernel("cpu")
def _assign(x: Array, value: Array, *arguments: Any) -> Array:
    *tensors, key = arguments
    try:
        x[_numpy_key(key, tensors)] = value
    except (IndexError, ValueError) as error:
        raise type(error)(f"{_OP}: {error}") from None
    return x


WRITE.kernel("cpu")(lambda x, *arguments: _assign(memory.copy(x), *arguments))


@READ.gradient
def _(out: Tensor, x: Tensor, *arguments: Any) -> Pulls:
    (*tensors, key), shape = arguments, x._type.shape
    if tensors:
        return (lambda g: moved_back(g, shape, lambda at: apply(READ, (at, *tensors), key)),)
    return (lambda g: apply(WRITE, (zeros_beside(g, shape, g.dtype), g), key),)


@WRITE.gradient
@WRITE_IN_PLACE.gradient
def _(out: Tensor, x: Tensor, value: Tensor, *arguments: Any) -> Pulls:
    (*tensors, key), shape = arguments, value._type.shape

    def of_value(g: Tensor) -> Tensor:
        """Only the last write counts. An element that none reached goes to a spare place."""
        blank = zeros_beside(g, g._type.shape, dtypes.int64) - 1
        writers = apply(WRITE, (blank, positions_beside(g, shape), *tensors), key)
        return reshaped(
            added_at(g.flatten(), writers.flatten(), dims.product(shape) + 1)[:-1], shape
        )

    return lambda g: apply(WRITE, (g, zeros_beside(g, (), g.dtype), *tensors), key), of_value
