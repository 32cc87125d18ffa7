import pytest

import graphrt as gr


def pytest_ignore_collect(config):
    return config.getoption("device") == "cpu" or None


@pytest.fixture(autouse=True)
def _on_the_cpu_by_default():
    """These tests say where each tensor goes."""
    before = gr.get_device()
    gr.set_device("cpu")
    yield
    gr.set_device(before)
