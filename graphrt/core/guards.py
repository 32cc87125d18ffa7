"""Checks around a custom op's functions. The kernels of other ops trust what those give."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.core import arrays, dims, dtypes
from graphrt.core.arguments import as_int
from graphrt.core.dims import Poly
from graphrt.core.types import TensorType


def of_inference(op: str, infer: Callable[..., Any]) -> Callable[..., Any]:
    """It may give a shape as a list, and a dtype by name."""

    def tidy(x: Any) -> TensorType:
        if not isinstance(x, TensorType) or len(x.shape) > arrays.MAX_RANK:
            raise TypeError(
                f"{op}: inference must give a TensorType, or a tuple of them; got {x!r}"
            )
        shape = tuple(n if isinstance(n, Poly) else as_int(op, "a dim", n) for n in x.shape)
        if any(dims.exceeds(0, n) for n in shape):
            raise ValueError(f"{op}: inference gave the shape {list(shape)}")
        return TensorType(shape, dtypes.as_dtype(op, x.dtype))

    @functools.wraps(infer)
    def checked(*arguments: Any) -> Any:
        try:
            found = infer(*arguments)
        except TypeError as error:
            if repr(Poly.__name__) not in str(error):
                raise
            raise TypeError(
                f"{op}: an unknown dim can only be added, subtracted or multiplied. Compare it "
                "with custom.differ, or give custom.fresh() unless it is an int"
            ) from error
        if type(found) is tuple and len(found) == 1:
            raise TypeError(f"{op}: for one output, inference gives a TensorType and no tuple")
        return tuple(map(tidy, found)) if type(found) is tuple and found else tidy(found)

    return checked


def of_kernel(
    op: str, device: str, inferred: Any, launch: Callable[..., Any]
) -> Callable[..., Any]:
    """On the CPU it cannot write to its inputs, and may return views of them."""
    is_single = isinstance(inferred, TensorType)
    wanted = [inferred] if is_single else inferred

    def checked(*inputs: Any) -> Any:
        found = launch(*map(_locked, inputs))
        outputs = [_plain(x) for x in (found if type(found) is tuple else [found])]
        if (type(found) is tuple) == is_single or not _agree(device, outputs, wanted):
            given = (
                TensorType(x.shape, x.dtype) if _is_array(device, x) else f"a {type(x).__name__}"
                for x in outputs
            )
            form = "one array" if is_single else "a tuple of arrays"
            raise ValueError(
                f"{op}: its {device} kernel gave {', '.join(map(str, given))[:200]}, but its "
                f"inference says {', '.join(map(str, wanted))}, as {form} on that device"
            )
        return outputs[0] if is_single else tuple(outputs)

    return checked


def of_rule(op: str, rule: Callable[..., Any]) -> Callable[..., Any]:
    """It gives functions, and they give tensors."""

    def pull(function: Callable[..., Any], gradient: Any) -> Any:
        if not hasattr(found := function(gradient), "stop_gradient"):
            raise TypeError(f"{op}: a gradient must be a Tensor; got a {type(found).__name__}")
        return found

    def checked(*arguments: Any) -> Any:
        found = rule(*arguments)
        if not isinstance(found, list | tuple) or not all(f is None or callable(f) for f in found):
            raise TypeError(
                f"{op}: its gradient rule must give a list, with None or a function for each input"
            )
        return [f and functools.partial(pull, f) for f in found]

    return checked


def _is_array(device: str, x: Any) -> bool:
    return type(x).__name__ == ("ndarray" if device == "cpu" else "DeviceArray")


def _locked(x: Any) -> Any:
    if type(x) is np.ndarray:
        x = x.view()
        x.flags.writeable = False
    return x


def _plain(x: Any) -> Any:
    is_array = isinstance(x, np.ndarray | np.generic)
    return np.require(np.asarray(x), None, ["C", "A", "W"]) if is_array else x


def _agree(device: str, outputs: list[Any], wanted: list[TensorType]) -> bool:
    sizes: dict[Any, int] = {}  # of the dims that depend on data
    return len(outputs) == len(wanted) and all(
        _is_array(device, x)
        and (x.dtype, x.ndim) == (type_.dtype, type_.ndim)
        and all(
            n == (sizes.setdefault(dim, n) if isinstance(dim, Poly) else dim)
            for n, dim in zip(x.shape, type_.shape)
        )
        for x, type_ in zip(outputs, wanted)
    )
