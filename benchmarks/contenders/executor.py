"""graphrt, through `Executor.run`, with every input fed and every size unknown."""

from collections.abc import Callable
from functools import partial
from typing import Any

import graphrt as gr
from benchmarks.contenders import graphrt_steps
from benchmarks.contenders.eager import export, ops, use_gpu, use_threads

__all__ = ["OPS", "export", "use_gpu", "use_threads"]


def call(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    program = gr.static.Program()
    feed = {f"x{number}": gr.to_tensor(x) for number, x in enumerate(inputs)}
    with gr.static.program_guard(program):
        result = function(*(_placeholder(name, x) for name, x in feed.items()))
    return partial(gr.static.Executor().run, program, feed, [result], gr.get_device() == "cpu")


def _placeholder(name: str, x: gr.Tensor) -> gr.Tensor:
    layout = "coo" if x.is_sparse_coo() else "csr" if x.is_sparse_csr() else "dense"
    index = x.cols().dtype if layout == "csr" else "int64"
    return gr.static.data(name, [None] * x.ndim, x.dtype, layout, index_dtype=index)


def _encoder(path: str, feed: Any) -> Callable[[], Any]:
    program, _, fetches = gr.onnx.load(path)
    return partial(gr.static.Executor().run, program, feed, fetches)


OPS = ops(call, call) | {"encoder": _encoder} | graphrt_steps.ops(graphrt_steps.statically)
