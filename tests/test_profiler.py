import inspect
import json
import threading

import pytest

import graphrt as gr
from graphrt.core.registry import OPS
from graphrt.profiler import Profiler


def pipeline(x):
    scaled = (x * 2).tanh()
    return scaled.sort()


FIRST = inspect.getsourcelines(pipeline)[1] + 1


def seen(profile):
    return {(row.op, row.line - FIRST, row.calls, row.nbytes) for row in profile.rows}


def test_eager_ops_have_their_lines_calls_and_bytes():
    x = gr.ones([100])
    pipeline(x)
    with Profiler() as profile:
        pipeline(x), pipeline(x)
    assert seen(profile) == {("multiply", 0, 2, 400), ("tanh", 0, 2, 400), ("sort", 1, 2, 400)}
    assert f"sort  test_profiler.py:{FIRST + 1}" in profile.table()


def test_a_run_shows_fused_kernels_on_the_lines_that_built_them(tmp_path):
    compiled, x = gr.jit.to_static(pipeline), gr.ones([100])
    compiled(x)
    with Profiler() as profile:
        compiled(x)
    assert seen(profile) == {("fused(multiply, tanh)", 0, 1, 400), ("sort", 1, 1, 400)}
    assert profile.draw().source.count("->") == 1 and "float32[100]" in profile.draw().source
    profile.export_chrome_trace(tmp_path / "trace.json")
    first, second = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert second["name"] == "sort" and second["ts"] >= first["ts"] + first["dur"]


def test_a_loop_counts_its_body_apart_and_a_kernel_its_steps_within():
    loop = gr.jit.to_static(
        lambda x: gr.static.nn.while_loop(lambda x: x < 3, lambda x: x + 1, [x])
    )
    x = gr.zeros([])
    with Profiler() as profile:
        gr.unique(loop(x)[0])
    calls = {row.op: row.calls for row in profile.rows}
    assert calls == {"while_loop": 1, "less_than": 4, "add": 3, "flatten": 1, "distinct": 1}
    assert all(row.seconds > 0 for row in profile.rows)


def test_it_sees_one_thread_and_leaves_nothing_behind_even_after_an_error():
    x = gr.ones([3])
    with pytest.raises(IndexError), Profiler() as profile:
        (other := threading.Thread(target=x.sort)).start()
        other.join()
        x[[5]].tolist()
    x.sort()
    assert "sort" not in profile.table()
    assert "observed" not in str(OPS["sort"].launches)
