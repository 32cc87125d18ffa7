import numpy as np

import graphrt as gr


def test_a_seed_repeats_in_both_modes_and_each_run_draws_afresh():
    def draw():
        return gr.randn([50_000]), gr.rand([50_000], "float16")

    compiled, results = gr.jit.to_static(draw), []
    for function in draw, compiled:
        gr.seed(7)
        results.append([np.asarray(x) for _ in range(2) for x in function()])
    np.testing.assert_equal(*results)
    normal, uniform, later, _ = results[0]
    assert not np.array_equal(normal, later)
    assert abs(normal.std() - 1) < 0.02 and abs(uniform.mean(dtype=float) - 0.5) < 0.01
    assert uniform.min() >= 0 and uniform.max() < 1


def test_each_element_has_its_own_draw_and_stays_below_the_top():
    assert len(set(gr.normal([0.0] * 5, 1.0).tolist())) == 5
    assert gr.uniform([100_000], "float16", 100, 101).max() < 101
