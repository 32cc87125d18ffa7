from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as gr
from graphrt.static import Program, data, default_main_program, program_guard


def test_text_shows_types_attrs_and_scopes(program):
    x = data("x", ["batch", None])
    with gr.static.name_scope("rank"):
        _, order = gr.topk(x, data("k", [], "int64"))
    gr.gather(gr.to_tensor(list("abcdefgh")), order)
    assert str(program).splitlines() == [
        "x: float32[batch, ?0] = feed()",
        "k: int64[] = feed()",
        "%0: float32[batch, k], %1: int64[batch, k] = "
        "topk(x, k=k, rule='exact', axis=1, largest=True, dtype=int64)  # rank",
        "%2: string[8] = constant(['a', 'b', 'c', ...])",
        "%3: string[batch, k] = gather(%2, %1, axis=None, batch_dims=0)",
    ]


def test_a_guard_records_only_in_its_own_thread(program):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: (gr.to_tensor(1) + 1).item()).result() == 2
    assert not gr.in_dynamic_mode() and str(program) == "(an empty Program)"


def test_guards_nest_and_unwind_on_errors(program):
    with pytest.raises(KeyError), program_guard(Program()):
        assert default_main_program() is not program
        raise KeyError
    data("x", [1])
    assert default_main_program() is program and "x:" in str(program)


def test_enable_static_records_into_the_default_program():
    gr.enable_static()
    try:
        with program_guard(Program()):
            pass
        y = data("x", [1]) + 1
        executor = gr.static.Executor(gr.CPUPlace())
        assert executor.run(gr.static.default_startup_program()) == []
        assert executor.run(feed={"x": [1]}, fetch_list=[y]) == [2]
    finally:
        gr.disable_static()
    assert gr.in_dynamic_mode()
    with pytest.raises(RuntimeError, match="needs program_guard or enable_static"):
        data("x", [1])


def test_a_symbolic_tensor_stays_with_its_program():
    with program_guard(Program()):
        x = data("x", [None])
    for use in gr.sort, lambda x: gr.zeros(x.shape):
        with pytest.raises(ValueError, match="outside its program_guard"):
            use(x)
        with program_guard(Program()), pytest.raises(ValueError, match="in another Program"):
            use(x)
    with pytest.raises(ValueError, match="belongs to another Program"):
        gr.static.Executor().run(Program(), {}, [x])
    with pytest.raises(TypeError, match="no elements until its Program runs"):
        x.numpy()


def test_an_unknown_size_reads_as_minus_one_but_is_never_computed_with(program):
    x = data("x", [None, 3])
    assert x.shape == [-1, 3] and x.reshape([x.shape[0], 1, -1]).shape == [-1, 1, 3]
    n = x.shape[0]
    assert n < 0 and x.reshape([n * np.int64(3)]).shape == [-1]
    for use in lambda: n // 2, lambda: 1.0 / n, lambda: min(2, n), lambda: range(n), lambda: not n:
        with pytest.raises(TypeError, match="not known until the Program runs"):
            use()


@pytest.mark.parametrize(
    ("arguments", "kind", "match"),
    [
        ((1, [1]), TypeError, "name must be a string"),
        (("x", 3), TypeError, "shape must be a list"),
        (("x", [1.5]), TypeError, "each dim must be an int"),
        (("x", [-2]), ValueError, "sizes in shape"),
        (("x", [1], "float32", "csc"), ValueError, "layout must be"),
        (("x", [1], "float32", "csr"), ValueError, "2 or 3 dims"),
        (("x", [1], "string", "coo"), TypeError, "must be numeric"),
    ],
)
def test_bad_declarations(program, arguments, kind, match):
    with pytest.raises(kind, match=f"data: .*{match}"):
        data(*arguments)
