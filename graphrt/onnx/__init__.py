"""Models in the ONNX format. These functions need the `onnx` extra."""

from typing import Any

from graphrt.core.loading import with_extra
from graphrt.files.container import PathLike

__all__ = ["export", "load"]


def load(path_or_model: Any) -> list[Any]:
    """`[program, feed_names, fetch_targets]`, from a file or a `ModelProto` of opset 11 or later.

    What graphrt cannot express is a NotImplementedError, which lists every missing op.
    """
    return with_extra("onnx", "graphrt.onnx.reading.model").load(path_or_model)


def export(path: PathLike, feed_vars: Any, fetch_vars: Any) -> None:
    """Write an ONNX file, with the parameters as they are now and dropout off.

    A sparse or quantised feed or fetch becomes an input or output for each component. What ONNX
    cannot express is a NotImplementedError, which lists every such op.
    """
    with_extra("onnx", "graphrt.onnx.writing.model").export(path, feed_vars, fetch_vars)


def __getattr__(name: str) -> Any:
    if name == "backend":
        return with_extra("onnx", "graphrt.onnx.backend")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
