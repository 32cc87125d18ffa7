"""Saving tensors, and containers of them such as the state of a model or an optimizer."""

from typing import Any

from graphrt.backends.places import default
from graphrt.dispatch import mode_set
from graphrt.files import container, items
from graphrt.files.container import PathLike
from graphrt.programs.structures import map_leaves
from graphrt.tensor import Tensor


def save(obj: Any, path: PathLike) -> None:
    """Write tensors, arrays, numbers, strings and None, in any nesting of dicts, lists and tuples.

    The old file stays whole until the new one is.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gr.save({"step": 3, "weight": gr.ones([2])}, f"{folder}/state")
    ...     gr.load(f"{folder}/state")
    {'step': 3, 'weight': Tensor([1., 1.], float32[2])}
    """
    writer = items.Writer("save")
    container.write("save", path, "state", writer.item(obj), writer.arrays)


def load(path: PathLike, return_numpy: bool = False) -> Any:
    """What `save` wrote, with tensors on the default place. It runs no code from the file.

    Args:
        return_numpy: give arrays for dense tensors.
    """

    def handed_over(x: Any) -> Any:
        if return_numpy and type(x) is Tensor:
            return x._data
        return x._to(default.place) if isinstance(x, Tensor) else x

    with container.opened("load", path, "state") as (content, arrays), mode_set(block=None):
        return map_leaves(handed_over, items.Reader(arrays).item(content))
