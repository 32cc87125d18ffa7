"""After an interrupt or a failed allocation the process still works, and long use leaks nothing."""

import gc
import sys

import numpy as np
import pytest

import graphrt as gr
from tests.harness import finish, python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it needs signals and limits"),
]


def test_ctrl_c_in_a_compile_or_a_run(tmp_path):
    code = """
        import signal, numpy as np, graphrt as gr, graphrt.loops.cpu
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x, interrupted = gr.ones([1 << 20]), 0
        step = lambda n, x: (n - 1, (x * 2 - 1).abs())
        loop = gr.jit.to_static(lambda n: gr.static.nn.while_loop(lambda n, _: n > 0, step, [n, x]))
        for delay in np.geomspace(0.003, 0.4, 12):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay, 0.5)
                loop(gr.to_tensor(10**9))
            except KeyboardInterrupt:
                interrupted += 1
            signal.setitimer(signal.ITIMER_REAL, 0)
        print(interrupted, gr.in_dynamic_mode(), loop(gr.to_tensor(3))[1].sum().item())
    """
    process = python(code, GRAPHRT_CACHE_DIR=str(tmp_path))
    assert process.communicate(timeout=120)[0].strip() == f"12 True {1 << 20}.0"


def test_absurd_sizes_are_refused_under_a_memory_cap():
    code = """
        import resource, graphrt as gr
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
        n, x, F = 10**12, gr.ones([2, 2]), gr.nn.functional
        far = gr.sparse.sparse_coo_tensor([[n], [n]], [1.0])
        for make in [
            lambda: gr.ones([n]), lambda: gr.ones([n, n]), lambda: gr.arange(n), lambda: gr.eye(n),
            lambda: gr.rand([n]), lambda: gr.randperm(n), lambda: gr.randint(0, 2, [n]),
            lambda: gr.linspace(0, 1, n), lambda: x.tile([n, 1]), lambda: x.expand([n, 2, 2]),
            lambda: F.pad(x, [n, 0]), lambda: F.one_hot([0], n), lambda: x.repeat_interleave(n),
            lambda: gr.bincount([n]), lambda: gr.geometric.segment_sum([1], [n]), far.to_dense,
            far.to_sparse_csr, lambda: x[:0].split(n), lambda: gr.nn.Embedding(n, 2),
            lambda: gr.ones([10**6, 1]) @ gr.ones([1, 10**6]), lambda: gr.full([n], "a"),
            lambda: gr.jit.to_static(lambda y: (y + y.T).exp())(gr.ones([10**6, 1])),
        ]:
            try:
                make()
                print("made by", make)
            except (MemoryError, ValueError):
                pass
        peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
        print(int(peak) < 1 << 20, (x @ x).sum().item())
    """
    assert finish(python(code)) == "True 8.0"


def growth(step, warm, more):
    """In the blocks that Python has allocated, over `more` steps."""
    counts = []
    for numbers in range(warm), range(warm, warm + more):
        for number in numbers:
            step(number)
        gc.collect()
        counts.append(sys.getallocatedblocks())
    return counts[1] - counts[0]


def test_memory_is_flat_over_runs_of_ever_new_sizes(on_cpu):
    with gr.static.program_guard(program := gr.static.Program()):
        x = gr.static.data("x", [None, None])
        y = (x * 2 + 1)[:, :1].flatten()
    executor, data = gr.static.Executor(), np.ones((200, 200), "float32")

    def step(n):
        executor.run(program, {"x": data[: 2 + n % 128, : 2 + n // 128]}, [y])

    assert growth(step, 1024, 4096) < 4096


def test_memory_is_flat_over_programs_that_are_dropped(on_cpu):
    def step(n):
        with gr.static.program_guard(program := gr.static.Program()):
            y = (gr.static.data("x", [None]) * n + gr.ones([3])).sort()
        gr.static.Executor().run(program, {"x": [1, 2, 3]}, [y])

    assert growth(step, 50, 300) < 5 * 300  # a Program that stayed would hold many more blocks
