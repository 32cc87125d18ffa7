import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as gr
from graphrt.backends.cpu import threads
from tests.harness import finish, keen_threads, python


def test_four_threads_share_large_ops_and_one_executor():
    program, executor = gr.static.Program(), gr.static.Executor()
    with gr.static.program_guard(program):
        x = gr.static.data("x", [None])
        ordered = gr.gather(x, gr.argsort(x))

    def work(seed):
        x = np.random.default_rng(seed).random(300_000 + seed, np.float32)
        results = executor.run(program, {"x": x}, [ordered])[0], gr.sort(x)
        return all(np.array_equal(result, np.sort(x)) for result in results)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(16)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_pool_works_after_its_parent_and_beside_it():
    code = """
        import multiprocessing, threading, warnings
        import numpy as np, graphrt as gr
        from numpy.random import default_rng  # now: a fork during a lazy import hangs any program
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, on fork with threads
        gr.set_num_threads(3)

        def work(seed):
            x = default_rng(seed).random(400_000, np.float32)
            return np.array_equal(gr.gather(x, gr.argsort(x)), np.sort(x))

        def keep_busy():
            while not done.is_set():
                work(0)

        done = threading.Event()
        busy = threading.Thread(target=keep_busy)
        busy.start()  # the first forks come while it is loading kernels
        for _ in range(3):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(all(pool.map(work, range(4))), work(1))
        done.set()
    """
    assert finish(python(code)).split() == ["True"] * 6


def test_an_error_in_a_task_reaches_the_caller_and_spares_the_pool():
    with keen_threads(3):
        with pytest.raises(ZeroDivisionError):
            threads.run_tasks(lambda number: 1 / (number - 5), 9)
        assert threads.run_tasks(lambda number: -number, 4) == [0, -1, -2, -3]


def test_the_thread_count_must_be_positive():
    with pytest.raises(ValueError, match=r"n must be in \[1, "):
        gr.set_num_threads(0)


def test_a_first_call_imports_nothing_where_a_fork_would_not_wait():
    code = """
        import sys, graphrt as gr
        from graphrt.core.loading import LOADING

        class Witness:
            def find_spec(self, name, *_):
                if not LOADING._is_owned():
                    print(name)

        sys.meta_path.insert(0, Witness())
        x = gr.to_tensor([[1.0, 0], [2, 3]])
        gr.topk(x, 1), gr.sort(["b", "a"]), x.to_sparse_coo(2) @ x.to_sparse_csr() @ x
    """
    assert finish(python(code)) == ""
