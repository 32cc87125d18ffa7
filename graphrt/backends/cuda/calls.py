"""Running ops on the GPU: around each kernel, what all of them need."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt.backends.cuda import faults
from graphrt.backends.cuda.array import DeviceArray, constant
from graphrt.core import dtypes
from graphrt.core.graph import Origin
from graphrt.core.registry import Attrs, Launch, Op
from graphrt.core.types import TensorType


def to_device(array: Any) -> Any:
    """An array where a run on the GPU wants it: strings stay on the host."""
    return array if type(array) is DeviceArray or array.dtype.kind == "T" else constant(array)


def run(op: Op, arrays: Sequence[Any], attrs: Attrs) -> Any:
    """As `Op.run`."""
    key: Attrs = "cuda", attrs
    for array in arrays:
        key += (array.shape, array.dtype)
    if (launch := op.launches.get(key)) is None:
        with faults.earlier_first(_checks(arrays)):
            types = [TensorType(x.shape, x.dtype) for x in arrays]
            launch = op.keep(key, attrs, lambda: prepare(op, types, attrs))
    return launch(*arrays)


def prepare(op: Op, inputs: Sequence[TensorType], attrs: Attrs) -> Launch:
    """As `Op.prepare`."""
    if any(x.dtype == dtypes.string for x in inputs) and not op.holds_arrays:
        on_host = op.prepare(inputs, attrs)
        return lambda *arrays: _each(to_device, on_host(*map(np.asarray, arrays)))
    kernel = op.prepare(inputs, attrs, "cuda")

    def launch(*arrays: Any) -> Any:
        checks = _checks(arrays)
        if not checks:
            return kernel(*arrays)
        with faults.earlier_first(checks):
            return _each(lambda x: _guarded(x, checks), kernel(*arrays))

    return launch


def with_all_checks(run: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """`run`, with results that depend on every check that it makes, even of a lost value."""

    def checked(*arrays: Any) -> list[Any]:
        with faults.collected() as checks, faults.earlier_first(checks):
            results = run(*arrays)
        if DeviceArray not in map(type, results):
            faults.settle(checks)
        return [_guarded(x, checks) for x in results] if checks else results

    return checked


def _guarded(x: Any, checks: list[faults.Check]) -> Any:
    return faults.guarded(x, checks) if type(x) is DeviceArray else x


def blaming(origin: Origin, launch: Launch) -> Launch:
    """`launch`, whose late errors name the user's line as those that it raises at once do."""

    def blamed(*arguments: Any) -> Any:
        first, result = next(faults.serials), launch(*arguments)
        for check in _checks(result if type(result) is tuple else (result,)):
            if check.serial > first and not check.origin.file:
                check.origin = origin
        return result

    return blamed if origin.file else launch


def _checks(arrays: Sequence[Any]) -> list[faults.Check]:
    return [check for x in arrays if type(x) is DeviceArray for check in x.checks]


def _each(function: Any, result: Any) -> Any:
    return tuple(map(function, result)) if type(result) is tuple else function(result)
