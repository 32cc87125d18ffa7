"""A Program as an ONNX file."""

import os
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import helper, numpy_helper

from graphrt.compiler.passes.constants import fold_constants
from graphrt.compiler.passes.dead_code import drop_dead_code
from graphrt.compiler.passes.duplicates import merge_duplicates
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.types import TensorType
from graphrt.files.container import PathLike, replacing
from graphrt.onnx.elements import NUMBERS
from graphrt.onnx.writing import dense, irregular, sparse
from graphrt.onnx.writing.nodes import Nodes, Shared, declared
from graphrt.programs.inference import Model, for_inference
from graphrt.tensor import Compound

__all__ = ["dense", "irregular", "sparse"]  # they fill the tables of ops

OPSET, IR_VERSION = 19, 9  # the first with every way to scatter and to pad
MAX_INLINE_BYTES = 3 << 29  # of constants in all: a protobuf holds 2 GB
MIN_EXTERNAL_BYTES = 1 << 10


def export(path: PathLike, feed_vars: Any, fetch_vars: Any) -> None:
    model = for_inference("onnx.export", feed_vars, fetch_vars)
    graph = drop_dead_code(merge_duplicates(fold_constants(model.graph)))
    fed = {x.name: x for feed in model.feeds for x in feed.outputs}
    inputs = [declared(name, x.type, with_sizes=True) for name, x in fed.items()]
    outputs = [
        declared(name + "_" * (name in fed), type_, with_sizes=True)
        for name, type_ in _outputs(model)
    ]
    prefix = "%"
    while any(x.name.startswith(prefix) for x in (*inputs, *outputs)):
        prefix += "%"
    nodes = Nodes(Shared(prefix))
    results = nodes.graph(graph, [x.name for x in graph.parameters])
    if nodes.shared.lacking:
        raise NotImplementedError(
            f"onnx.export: ONNX lacks {', '.join(sorted(nodes.shared.lacking))}"
        )
    proto = helper.make_model(
        nodes.finished(inputs, results, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="graphrt",
    )
    with replacing(path) as draft:
        proto.graph.initializer.extend(_initializers(f"{path}.data", nodes.shared.constants))
        onnx.save(proto, draft, "protobuf")


def _outputs(model: Model) -> Iterator[tuple[str, TensorType]]:
    for name, x in zip(model.names, model.fetches):
        if isinstance(x, Compound):
            yield from ((f"{name}.{key}", part._type) for key, part in x._components().items())
            yield f"{name}.shape", TensorType((x.ndim,), dtypes.int64)
        else:
            yield name, x._type


def _initializers(path: str, constants: dict[str, Array]) -> Iterator[onnx.TensorProto]:
    """Where they are too large for the model's file, the large ones go to `path`."""
    large = {
        n: x for n, x in constants.items() if x.nbytes >= MIN_EXTERNAL_BYTES and x.dtype.kind != "T"
    }
    if sum(x.nbytes for x in large.values()) <= MAX_INLINE_BYTES:
        large = {}
    for name, x in constants.items():
        if name not in large:
            yield numpy_helper.from_array(x.astype(object) if x.dtype.kind == "T" else x, name)
    if large:
        with replacing(path) as draft, draft.open("wb") as file:
            for name, x in large.items():
                tensor = onnx.TensorProto(name=name, dims=x.shape, data_type=NUMBERS[x.dtype])
                tensor.data_location = tensor.EXTERNAL
                place = {
                    "location": os.path.basename(path),
                    "offset": file.tell(),
                    "length": x.nbytes,
                }
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
                file.write(x.data)
                yield tensor
