"""The node tests that ship with onnx. `python -m tests.onnx.node_tests` runs them all."""

import collections
import functools
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import graphrt as gr

RANDOM = re.compile("bernoulli")  # whose recorded outputs no other runtime can repeat


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}


def arrays(items):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in items]


def check(name):
    case = cases()[name]
    prepared = gr.onnx.backend.prepare(case.model, gr.get_device().upper().replace("GPU", "CUDA"))
    for inputs, outputs in case.data_sets:
        for found, wanted in zip(prepared.run(arrays(inputs)), arrays(outputs), strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            if RANDOM.search(name):
                assert set(found.tolist()) <= {0, 1}
            elif found.dtype.kind in "fc":
                np.testing.assert_allclose(found, wanted, case.rtol, case.atol)
            else:
                np.testing.assert_array_equal(found, wanted)


def outcome(name):
    try:
        check(name)
    except NotImplementedError as error:
        return "refused", str(error)
    except Exception as error:
        return "FAILED", " ".join(repr(error).split())[:300]
    return "passed", ""


if __name__ == "__main__":
    names = [name for name in cases() if re.search("".join(sys.argv[1:]), name)]
    with ProcessPoolExecutor() as pool:
        outcomes = list(pool.map(outcome, names, chunksize=16))
    for name, (kind, why) in zip(names, outcomes):
        if why:
            print(kind, name, why)
    print(dict(counts := collections.Counter(kind for kind, _ in outcomes)))
    sys.exit(counts["FAILED"] > 0)
