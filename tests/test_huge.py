"""Tensors of more than 2**31 elements. `make test-huge` runs these, in 16 GB of memory."""

import os

import numpy as np
import pytest

import graphrt as gr

pytestmark = pytest.mark.skipif("GRAPHRT_TEST_HUGE" not in os.environ, reason="see the Makefile")
N = 2**31 + 2**10
AT = N - 3


@pytest.fixture(scope="module")
def x():
    x = gr.zeros([N], "int8")
    x[AT] = 5
    return x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (x + 1)[AT], 6),
        (lambda x: gr.jit.to_static(lambda x: abs(x * 2 - 1))(x)[AT], 9),
        (lambda x: x.sum(), 5),
        (lambda x: x.argmax(), AT),
        (lambda x: x.topk(2)[1], [AT, 0]),
        (lambda x: x.sort()[-2:], [0, 5]),
        (lambda x: x.nonzero(), [[AT]]),
        (lambda x: x[x > 0], [5]),
        (lambda x: x.gather([AT, -3]), [5, 5]),
        (lambda x: x.scatter([AT + 1], np.int8([7]))[-3:], [5, 7, 0]),
        (lambda x: gr.concat([x[:1], x])[AT + 1], 5),
        (lambda x: x.reshape([-1, 1024]).T[-3, -1], 5),
        (lambda x: x.reshape([-1, 1024]).max(0)[-3], 5),
        (lambda x: x.reshape([-1, 1024]).gather(np.int32([-1]))[0, -3], 5),
        (lambda x: x.reshape([-1, 1024]).topk(1)[1][-1], [1021]),
        (lambda x: x.to_sparse_coo().indices(), [[AT]]),
        (lambda x: x.reshape([-1, 1024]).to_sparse_csr().to_dense().flatten()[AT], 5),
        (lambda x: gr.where(x > 0, x, -x)[AT], 5),
    ],
)
def test_an_element_past_32_bits(x, function, expected):
    assert function(x).tolist() == expected
