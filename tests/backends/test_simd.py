import platform

import pytest

from tests.harness import finish, python


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_kernels_are_right_on_a_cpu_without_wide_vectors():
    code = """
        import numpy as np, graphrt as gr
        gr.set_num_threads(2)
        x = np.random.default_rng(0).integers(0, 999, (1001, 301)).astype(np.float32)
        identity = gr.to_tensor(np.eye(1001, dtype=np.float32)).to_sparse_csr()
        print(
            np.array_equal(gr.sort(x, 0), np.sort(x, 0)),
            np.array_equal(gr.sort(x.ravel()), np.sort(x, None)),
            np.array_equal(identity @ x, x),
        )
    """
    assert finish(python(code, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="")) == "True True True"
