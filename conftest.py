"""What the tests and the doctests share."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import graphrt as gr
from graphrt.compiler import passes
from graphrt.compiler.verify import verify

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# These modules hold no doctests, and need the cuda extra.
collect_ignore_glob = ["graphrt/*cuda*"]


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where tensors and Executors go: cpu or gpu")
    parser.addoption("--record-kernels", type=Path, help="a folder: see tests/cuda/kernels.py")


def pytest_configure(config):
    gr.set_device(config.getoption("device"))
    if folder := config.getoption("record_kernels"):
        from tests.cuda.kernels import record

        record(folder)


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "gpu.md" and config.getoption("device") == "cpu") or None


def _verified(graph):
    verify(graph)
    return graph


passes.PASSES[:] = [step for each in passes.PASSES for step in (each, _verified)]


@pytest.fixture
def on_cpu():
    """For a test of the CPU itself, or one that says where each tensor goes."""
    before = gr.get_device()
    gr.set_device("cpu")
    yield
    gr.set_device(before)


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(gr=gr, np=np)
