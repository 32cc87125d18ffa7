"""What the tests and the doctests share."""

import numpy as np
import pytest
from hypothesis import settings

import graphrt as gr

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(gr=gr, np=np)
