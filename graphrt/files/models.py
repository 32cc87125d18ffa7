"""Saving the part of a Program that leads from some feeds to some fetches."""

import os
from typing import Any

from graphrt.dispatch import mode_set
from graphrt.files import container, nodes
from graphrt.files.container import PathLike
from graphrt.programs.inference import for_inference, name_fetch
from graphrt.programs.program import Program, program_guard
from graphrt.tensor import Tensor

SUFFIX = ".graphrt"


def save_inference_model(
    path_prefix: PathLike,
    feed_vars: Any,
    fetch_vars: Any,
    executor: Any = None,
    *,
    program: Program | None = None,
) -> None:
    """Write `<path_prefix>.graphrt`, with the parameters as they are now and dropout off.

    The old file stays whole until the new one is. `feed_vars` holds placeholders or their
    names. The fetches show which Program they are of, so `executor` and `program` are not needed.

    >>> import tempfile
    >>> with gr.static.program_guard(gr.static.Program()), tempfile.TemporaryDirectory() as folder:
    ...     x = gr.static.data("x", [None])
    ...     gr.static.save_inference_model(f"{folder}/model", [x], [x.sort()])
    ...     program, names, fetches = gr.static.load_inference_model(f"{folder}/model")
    >>> gr.static.Executor().run(program, {names[0]: [2.0, 1.0]}, fetches)
    [array([1., 2.], dtype=float32)]
    """
    op, path = "save_inference_model", _path(path_prefix)
    model, writer = for_inference(op, feed_vars, fetch_vars, program), nodes.Writer(op)
    content = {
        "nodes": writer.nodes([*model.feeds, *model.graph.nodes]),
        "fetches": [writer.item(x) for x in model.fetches],
        "names": model.names,
    }
    _read(content, writer.arrays, path)  # what could not be loaded is refused now
    container.write(op, path, "model", content, writer.arrays)


def load_inference_model(path_prefix: PathLike, executor: Any = None) -> list[Any]:
    """`[program, feed_names, fetch_targets]`, from what `save_inference_model` wrote.

    It runs no code from the file, and checks the graph. A damaged file is a ValueError: here, or
    for indices that are not what the file claims, when they are first used.
    """
    path = _path(path_prefix)
    with container.opened("load_inference_model", path, "model") as (content, arrays):
        return _read(content, arrays, path)


def _path(prefix: PathLike) -> str:
    return os.fspath(prefix).removesuffix(SUFFIX) + SUFFIX


def _read(content: Any, arrays: Any, path: str) -> list[Any]:
    program, reader = Program(), nodes.Reader(arrays, path)
    with program_guard(program), mode_set(scope=(), origin=None):
        reader.nodes(content["nodes"])
        fetches: list[Tensor] = [
            name_fetch(reader.tensor(x), name)
            for x, name in zip(content["fetches"], content["names"], strict=True)
        ]
    return [program, list(program._block.feeds), fetches]
