"""ONNX Runtime. It sorts by a TopK of the whole axis."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

_options = onnxruntime.SessionOptions()


def use_threads(count: int) -> None:
    _options.intra_op_num_threads = count


def export(result: Any) -> Any:
    return tuple(result) if len(result) > 1 else result[0]


def _run(
    nodes: list[Any], feed: dict[str, Any], fetches: list[str], **constants: Any
) -> Callable[[], Any]:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feed.items()
    ]
    outputs = list(map(helper.make_empty_tensor_value_info, fetches))
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, stored)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    session = onnxruntime.InferenceSession(model.SerializeToString(), _options)
    return lambda: session.run(fetches, feed)


def _node(
    op: str, x: np.ndarray, y: np.ndarray, fetches: list[str], **attrs: int
) -> Callable[[], Any]:
    made = ["values", "indices"][: 1 + (op == "TopK")]
    return _run([helper.make_node(op, ["x", "y"], made, **attrs)], {"x": x, "y": y}, fetches)


def _thirty_ops(x: np.ndarray) -> Callable[[], Any]:
    nodes, constants = [], {f"step{i}": np.array(i, np.float32) for i in range(10)}
    for i in range(10):
        nodes.append(helper.make_node("Mul", [f"x{i}", "half"], [f"a{i}"]))
        nodes.append(helper.make_node("Sub", [f"a{i}", f"step{i}"], [f"b{i}"]))
        nodes.append(helper.make_node("Abs", [f"b{i}"], [f"x{i + 1}"]))
    return _run(nodes, {"x0": x}, ["x10"], half=np.array(0.5, np.float32), **constants)


def _nearest(queries: np.ndarray, corpus: np.ndarray, k: int) -> Callable[[], Any]:
    product = helper.make_node("Gemm", ["q", "c"], ["scores"], transB=1)
    best = helper.make_node("TopK", ["scores", "k"], ["values", "indices"])
    return _run([product, best], {"q": queries, "c": corpus}, ["values"], k=np.array([k]))


def _sorted(x: np.ndarray, axis: int, fetch: str) -> Callable[[], Any]:
    return _node("TopK", x, np.array([x.shape[axis]]), [fetch], axis=axis, largest=0)


def _encoder(path: str, feed: dict[str, Any]) -> Callable[[], Any]:
    session = onnxruntime.InferenceSession(path, _options)
    return lambda: session.run(None, feed)


OPS = {
    "encoder": _encoder,
    "thirty_ops": _thirty_ops,
    "nearest": _nearest,
    "softmax": lambda x: _run([helper.make_node("Softmax", ["x"], ["y"])], {"x": x}, ["y"]),
    "layer_norm": lambda x: _node("LayerNormalization", x, np.ones_like(x[0]), ["values"]),
    "sort": lambda x, axis: _sorted(x, axis, "values"),
    "argsort": lambda x, axis: _sorted(x, axis, "indices"),
    "topk": lambda x, axis, k: _node("TopK", x, np.array([k]), ["values", "indices"], axis=axis),
    "gather": lambda x, index, axis: _node("Gather", x, index, ["values"], axis=axis),
    "gather_batched": lambda x, index, axis: _node(
        "GatherElements", x, index, ["values"], axis=axis
    ),
}
