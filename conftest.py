"""What the tests and the doctests share."""

import numpy as np
import pytest
from hypothesis import settings

import graphrt as gr
from graphrt.compiler import passes
from graphrt.compiler.verify import verify

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def _verified(graph):
    verify(graph)
    return graph


passes.PASSES[:] = [step for each in passes.PASSES for step in (each, _verified)]


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(gr=gr, np=np)
