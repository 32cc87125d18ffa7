import numpy as np

import graphrt as gr
from examples import semantic_search


def test_the_nearest_titles_ignore_padding(tmp_path):
    with gr.static.program_guard(gr.static.Program()):
        ids, mask = (
            gr.static.data(x, ["n", "m"], "int64") for x in ("input_ids", "attention_mask")
        )
        gr.onnx.export(tmp_path / "letters.onnx", [ids, mask], [gr.eye(128)[ids]])

    def tokenize(texts):
        ids = np.int64([list(text.ljust(9, "z").encode()) for text in texts])
        return {"input_ids": ids, "attention_mask": np.int64(ids != ord("z"))}

    titles = ["aab", "bbbbbbbbb", "c", "ab"]
    program, fetches = semantic_search.searcher(tmp_path / "letters.onnx", tokenize, titles, 2)
    found, cosines = gr.static.Executor().run(program, tokenize(["a", "b"]), fetches)
    assert found.tolist() == [["aab", "ab"], ["bbbbbbbbb", "ab"]]
    np.testing.assert_allclose(cosines, np.sqrt([[0.8, 0.5], [1, 0.5]]), 1e-6)
