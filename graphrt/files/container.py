"""A JSON document and the arrays that it names, as one safetensors file."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from graphrt.core import arrays, dtypes
from graphrt.core.dtypes import Array

VERSION = 1
PathLike: TypeAlias = str | os.PathLike[str]
# What reading a document of the wrong form, or replaying its nodes, can raise.
_DAMAGE = (
    *(safetensors.SafetensorError, ArithmeticError, AssertionError, AttributeError),
    *(LookupError, RecursionError, TypeError, ValueError),
)


class Unreadable(ValueError):
    """A file that is whole, but that this process cannot use. The message follows its path."""


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot replace {path}, which is no regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    draft.touch()
    try:
        mode = (target if target.exists() else draft).stat().st_mode
        draft.chmod(0o600)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write(op: str, path: PathLike, kind: str, content: Any, named: dict[str, Array]) -> None:
    types = {name: [dtypes.name_of(x.dtype), x.shape] for name, x in named.items()}
    document = json.dumps({"kind": kind, "arrays": types, "content": content}, allow_nan=False)
    metadata = {"graphrt.version": str(VERSION), "graphrt.document": document}
    with replacing(path) as draft:
        try:
            safetensors.numpy.save_file({n: _stored(x) for n, x in named.items()}, draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"{op}: cannot write {path}: {error}") from None


@contextmanager
def opened(op: str, path: PathLike, kind: str) -> Iterator[tuple[Any, dict[str, Array]]]:
    """The content and the arrays. Any fault in them, found here or inside, is a ValueError."""
    Path(path).open("rb").close()  # for Python's own errors, which name the path
    try:
        # A mapped file would be a second copy in memory, and would crash if it were cut short.
        with safetensors.safe_open(path, "numpy", backend="pread") as file:
            document = _document(file.metadata() or {}, kind)
            types = document["arrays"].items()
            named = {name: _restored(file.get_tensor(name), *type_) for name, type_ in types}
        yield document["content"], named
    except Unreadable as error:
        raise ValueError(f"{op}: {path} {error}") from None
    except _DAMAGE as error:
        why = "it is nested too deeply" if isinstance(error, RecursionError) else repr(error)[:400]
        raise ValueError(f"{op}: {path} is cut short, damaged or no graphrt file: {why}") from error


def _document(metadata: dict[str, str], kind: str) -> Any:
    if "graphrt.version" not in metadata:
        raise Unreadable("holds safetensors that graphrt did not save")
    if (version := int(metadata["graphrt.version"])) > VERSION:
        raise Unreadable(f"has the newer format {version}; upgrade graphrt, which reads {VERSION}")
    document = json.loads(metadata["graphrt.document"])
    if document["kind"] != kind:
        reader = {"model": "static.load_inference_model", "state": "load"}[document["kind"]]
        raise Unreadable(f"holds a {document['kind']}; open it with {reader}")
    return document


def _stored(x: Array) -> Array:
    if x.dtype == dtypes.string:
        return np.frombuffer(json.dumps(x.ravel().tolist(), ensure_ascii=False).encode(), np.uint8)
    return x[..., None].view(np.finfo(x.dtype).dtype) if x.dtype.kind == "c" else x


def _restored(x: Array, name: str, shape: list[int]) -> Array:
    dtype = dtypes.as_dtype("an array", name)
    if dtype == dtypes.string:
        x = np.array(json.loads(x.tobytes()), np.dtypes.StringDType(coerce=False)).astype(dtype)
    elif dtype.kind == "c" and x.dtype.kind == "f":
        x = x.view(dtype)
    is_sound = dtype.kind != "b" or x.view(np.uint8).max(initial=0) <= 1  # kernels count with them
    if not is_sound or (x.dtype, x.size) != (dtype, math.prod(shape[: arrays.MAX_RANK + 1])):
        raise ValueError(f"an array is no {name}{shape}")
    return arrays.as_array("an array", x.reshape(shape))
