"""Nested Python values as JSON: the attrs of nodes, and what `save` is given."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrt.core import arrays, dtypes
from graphrt.core.arguments import are_axes
from graphrt.core.dims import Poly
from graphrt.core.dtypes import Array
from graphrt.layouts.handles import Coo, Csr
from graphrt.layouts.quantized import Quantized
from graphrt.ops import claims
from graphrt.tensor import Compound, Tensor, wrap

MAX_DEPTH = 64  # of containers, and of branches and loops


class Writer:
    """`arrays` gathers those that the JSON names."""

    def __init__(self, op: str) -> None:
        self.op, self.arrays = op, dict[str, Array]()

    def array(self, x: Any, hint: str = "") -> str:
        """Its name in the file: the hint, if that is free and can be one."""
        name = hint if hint.isprintable() and hint != "__metadata__" else ""
        while not name or name in self.arrays:
            name += f"#{len(self.arrays)}"
        self.arrays[name] = np.asarray(x)
        return name

    def dense(self, x: Tensor, hint: str) -> Any:
        return self.array(x._stored(self.op), hint)

    def item(self, x: Any, path: tuple[Any, ...] = ()) -> Any:
        if len(path) > MAX_DEPTH:
            raise ValueError(f"{self.op}: it can save values that are nested {MAX_DEPTH} deep")
        if isinstance(x, np.ndarray | np.generic | Tensor):
            return self._tensor(x, ".".join(map(str, path)))
        match x:
            case float() if not math.isfinite(x):
                return {"float": "-" * (math.copysign(1, x) < 0) + str(abs(x))}
            case None | bool() | int() | float() | str():
                return x
            case complex():
                return {"complex": self.item((x.real, x.imag))}
            case np.dtype():
                return {"dtype": dtypes.name_of(dtypes.as_dtype(self.op, x))}
            case tuple() | list():
                found = [self.item(each, (*path, at)) for at, each in enumerate(x)]
                return found if isinstance(x, tuple) else {"list": found}
            case Mapping():
                pairs = x.items()
                return {"dict": [[self.item(y, (*path, k)) for y in (k, v)] for k, v in pairs]}
        where = f" at {list(path)}" if path else ""
        raise TypeError(f"{self.op}: cannot save the {type(x).__name__}{where}")

    def _tensor(self, x: Any, hint: str) -> Any:
        if not isinstance(x, Tensor):
            stored = self.array(arrays.as_array(f"{self.op}: {hint}", np.asarray(x)), hint)
            return {"array" if isinstance(x, np.ndarray) else "scalar": stored}
        if not isinstance(x, Compound):
            return {"tensor": self.dense(x, hint)}
        parts = [self.dense(part, f"{hint}.{name}") for name, part in x._components().items()]
        if isinstance(x, Quantized):
            return {"quantized": parts, "axes": list(x._axes)}
        is_ordered = x._coalesced if isinstance(x, Coo) else x._ordered
        return {x.layout: parts, "shape": self.item(x._shape), "ordered": is_ordered}


class Reader:
    """Undoes `Writer`, and trusts nothing that it reads."""

    def __init__(self, named: Mapping[str, Array]) -> None:
        self.arrays = dict(named)

    def array(self, name: str) -> Array:
        """Each is used once, so that writing to one changes no other, nor indices once checked."""
        return self.arrays.pop(name)

    def dense(self, stored: Any) -> Tensor:
        return wrap(self.array(stored))

    def item(self, x: Any) -> Any:
        match x:
            case None | bool() | int() | float() | str():
                return x
            case list():
                return tuple(map(self.item, x))
            case {"float": str(text)}:
                return float(text)
            case {"complex": [_, _] as parts}:
                return complex(*self.item(parts))
            case {"dtype": str(name)}:
                return dtypes.as_dtype("a value", name)
            case {"list": list(found)}:
                return list(self.item(found))
            case {"dict": list(pairs)}:
                return dict(self.item(pairs))
            case {"array": str(name)}:
                return self.array(name)
            case {"scalar": str(name)}:
                return self.array(name).reshape(())[()]
        return self.tensor(x)

    def tensor(self, x: Any) -> Any:
        match x:
            case {"tensor": stored}:
                return self.dense(stored)
            case {"coo": [indices, values], "shape": list(shape), "ordered": bool(is_ordered)}:
                sizes = self.dims(shape)
                parts = claims.coo((self.dense(indices), self.dense(values)), sizes, is_ordered)
                return Coo(*parts, sizes, is_ordered)
            case {"csr": list(stored), "shape": list(shape), "ordered": bool(is_ordered)}:
                sizes = self.dims(shape)
                rows = claims.csr(list(map(self.dense, stored)), sizes, is_ordered)
                return Csr(*rows, sizes, is_ordered, is_ordered)
            case {"quantized": list(stored), "axes": list(axes)}:
                return _quantized(axes, *map(self.dense, stored))
        raise ValueError(f"it holds an item of no known form: {str(x)[:80]}")

    def dims(self, shape: list[Any]) -> Any:
        sizes = self.item(shape)
        if len(sizes) > arrays.MAX_RANK or any(type(n) not in (int, Poly) for n in sizes):
            raise ValueError(f"{shape} is no shape")
        return sizes


def _quantized(axes: list[Any], values: Tensor, scale: Tensor, zero: Tensor) -> Quantized:
    is_typed = [x.dtype for x in (values, scale, zero)] == [
        dtypes.int8,
        dtypes.float32,
        dtypes.int8,
    ]
    if not (is_typed and are_axes(axes, values.ndim)):
        raise ValueError(f"{values._type}, {scale._type} and {zero._type} are no quantised tensor")
    shape = tuple(n if axis in axes else 1 for axis, n in enumerate(values._type.shape))
    scale, zero = (claims.sized(x, shape) for x in (scale, zero))
    return Quantized(values, scale, zero, tuple(map(int, axes)))
