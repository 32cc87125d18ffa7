"""Changing a saved file as graphrt never would."""

import json
from contextlib import contextmanager

import safetensors
from safetensors.numpy import save_file


@contextmanager
def edited(path, **metadata):
    """The document and the arrays, which are then written back."""
    with safetensors.safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        before = file.metadata()
    document = json.loads(before["graphrt.document"])
    yield document, arrays
    save_file(arrays, path, before | {"graphrt.document": json.dumps(document)} | metadata)


def places(item):
    """Each container within, with each of its keys."""
    for key in item if isinstance(item, dict) else range(len(item)):
        yield item, key
        if isinstance(item[key], dict | list):
            yield from places(item[key])
