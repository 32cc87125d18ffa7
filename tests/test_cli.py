import numpy as np
import pytest
from scipy import sparse

import graphrt as gr
from graphrt.cli import main


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with gr.static.program_guard(gr.static.Program()):
        x, links = gr.static.data("x", ["n", 2]), gr.static.data("links", [None, "n"], layout="csr")
        gr.static.save_inference_model("best", [x], [gr.gather(["ant", "bee"], x.argmax(1))])
        gr.static.save_inference_model("links", [x, links], [(links @ x).to_sparse_coo()])
    np.save("x.npy", np.float32([[0, 1], [1, 0]]))


def test_show(capsys):
    assert main(["show", "links.graphrt"]) == 0
    shown = capsys.readouterr().out
    assert "links: csr float32[?1, n]" in shown and "1 sparse.matmul.csr_dense" in shown


def test_run_after_converting_both_ways():
    for command in [
        "convert best.graphrt -o best.onnx",
        "convert best.onnx -o again.graphrt",
        "run again --feed x=x.npy -o out.npz",
    ]:
        assert main(command.split()) == 0
    with np.load("out.npz") as found:
        assert found["output0"].tolist() == ["bee", "ant"]


def test_sparse_feeds_and_outputs():
    sparse.save_npz("links.npz", sparse.csr_array(np.float32([[3, 0]])))
    assert (
        main(["run", "links", "--feed", "x=x.npy", "--feed", "links=links.npz", "-o", "out.npz"])
        == 0
    )
    with np.load("out.npz") as found:
        assert [x.tolist() for x in found.values()] == [[[0], [1]], [3], [1, 2]]


def test_draw_and_bench(tmp_path, capsys):
    assert main(["draw", "best", "-o", "graph.svg"]) == main(["bench", "best", "--runs", "2"]) == 0
    assert "gather" in (tmp_path / "graph.svg").read_text()
    assert "of 2 runs" in capsys.readouterr().out


def test_clearing_the_cache_deletes_only_kernels(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GRAPHRT_CACHE_DIR", str(tmp_path))
    (tmp_path / "a.kernel").touch()
    assert main(["info"]) == 0 and "1 kernels" in capsys.readouterr().out
    assert main(["info", "--clear-cache"]) == 0 and "0 kernels" in capsys.readouterr().out
    assert (tmp_path / "x.npy").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("show nothing.onnx", "No such file"),
        ("run best", "was not fed"),
        ("run best --feed y=x.npy", "did you mean 'x'"),
        ("run best --feed x", "NAME=FILE"),
        ("run best --feed x=best.graphrt", "best.graphrt holds no .npy"),
        ("bench links", "give --feed links="),
        ("convert best -o best.txt", "must end in .graphrt or .onnx"),
        ("draw best -o graph.what", "must end in .svg"),
        ("run best --feed x=x.npy -o .", "no regular file"),
    ],
)
def test_an_error_is_one_line(capsys, command, cause):
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
