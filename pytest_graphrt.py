"""graphrt's pytest fixtures. This lies outside the package, so other runs never import that."""

from collections.abc import Iterator
from typing import Any

import pytest


@pytest.fixture(params=["eager", "static"])
def mode(request: Any) -> str:
    """Each mode in turn, to pass to `graphrt.testing.run` or `check`."""
    return request.param


@pytest.fixture(params=["cpu", "gpu"])
def place(request: Any) -> Iterator[Any]:
    """Each device that is present in turn, as the default one."""
    import graphrt

    if request.param == "gpu" and not graphrt.is_compiled_with_cuda():
        pytest.skip("there is no GPU")
    before = graphrt.get_device()
    yield graphrt.set_device(request.param)
    graphrt.set_device(before)
