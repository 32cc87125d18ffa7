"""ONNX Runtime, on models of one node. It sorts by a TopK of the whole axis."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

_options = onnxruntime.SessionOptions()


def use_threads(count: int) -> None:
    _options.intra_op_num_threads = count


def export(result: Any) -> Any:
    return tuple(result) if len(result) > 1 else result[0]


def _node(
    op: str, x: np.ndarray, y: np.ndarray, fetches: list[str], **attrs: int
) -> Callable[[], Any]:
    feed, made = {"x": x, "y": y}, ["values", "indices"][: 1 + (op == "TopK")]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feed.items()
    ]
    outputs = list(map(helper.make_empty_tensor_value_info, made))
    graph = helper.make_graph([helper.make_node(op, feed, made, **attrs)], op, inputs, outputs)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    session = onnxruntime.InferenceSession(model.SerializeToString(), _options)
    return lambda: session.run(fetches, feed)


def _sorted(x: np.ndarray, axis: int, fetch: str) -> Callable[[], Any]:
    return _node("TopK", x, np.array([x.shape[axis]]), [fetch], axis=axis, largest=0)


OPS = {
    "sort": lambda x, axis: _sorted(x, axis, "values"),
    "argsort": lambda x, axis: _sorted(x, axis, "indices"),
    "topk": lambda x, axis, k: _node("TopK", x, np.array([k]), ["values", "indices"], axis=axis),
    "gather": lambda x, index, axis: _node("Gather", x, index, ["values"], axis=axis),
    "gather_batched": lambda x, index, axis: _node(
        "GatherElements", x, index, ["values"], axis=axis
    ),
}
