"""graphrt as an ONNX backend: `prepare`, `run_model` and `supports_device`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from graphrt.backends.places import Place, as_place, default_set
from graphrt.core import arrays, dtypes
from graphrt.device import is_compiled_with_cuda
from graphrt.onnx.reading import model as reading
from graphrt.onnx.reading.known import MAX_KNOWN, NeedsValue
from graphrt.programs.executor import Executor

MAX_SPECIALISED = 32  # Programs that are kept for one model


class Prepared(BackendRep):
    """A model's Program. Where inputs decide a rank or an axis, one for each of their values."""

    def __init__(self, model: onnx.ModelProto, place: Place) -> None:
        self._model, self._executor = model, Executor(place)
        self._names = [x.name for x in reading.inputs_of(model.graph)]
        self._specialised = functools.lru_cache(MAX_SPECIALISED)(self._load)
        try:
            self._general: Any = reading.load(model)
        except NeedsValue:
            self._general = None

    def _load(self, *given: tuple[Any, ...]) -> list[Any]:
        shapes = {name: shape for name, (shape, _, _) in zip(self._names, given)}
        values = {
            name: np.frombuffer(content, dtype).reshape(shape)
            for name, (shape, dtype, content) in zip(self._names, given)
            if content is not None
        }
        return reading.load(self._model, shapes, values)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """The outputs, from the inputs in order or by name."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(listed) != len(self._names):
                raise ValueError(f"run: the model takes {self._names}; got {len(listed)} inputs")
            inputs = dict(zip(self._names, listed))
        if missing := [name for name in self._names if name not in inputs]:
            raise ValueError(f"run: the inputs {missing} are missing")
        if self._general:
            program, _, fetches = self._general
        else:
            program, names, fetches = self._specialised(*(_key(inputs[x]) for x in self._names))
            inputs = {name: inputs[name] for name in names}
        with default_set(self._executor.place):
            found = self._executor.run(program, inputs, fetches)
        results = (x.astype(object) if x.dtype == dtypes.string else x for x in found)
        return namedtupledict("Outputs", [x.name for x in fetches])(*results)


def _key(item: Any) -> tuple[Any, ...]:
    x = arrays.as_array("run: an input", item)
    is_small = x.size <= (MAX_KNOWN if x.dtype.kind in "biu" else x.dtype.kind == "f")
    return x.shape, x.dtype, x.tobytes() if is_small and x.dtype.kind in "biuf" else None


class GraphrtBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **_: Any) -> Prepared:
        return Prepared(model, as_place("prepare", device.lower().replace("cuda", "gpu")))

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU" or (device.split(":")[0] == "CUDA" and is_compiled_with_cuda())


prepare, run_model = GraphrtBackend.prepare, GraphrtBackend.run_model
supports_device = GraphrtBackend.supports_device
