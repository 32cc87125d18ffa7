import numpy as np
import pytest

import graphrt as gr
from examples import gcn


def test_both_modes_give_the_same_losses_without_dropout():
    graph, runs = gcn.generated(100), []
    links, features = gcn.matrices(graph)
    for mode in gcn.eagerly, gcn.statically:
        gr.seed(0)
        step, _ = mode(
            lambda: gcn.GCN(links, features.shape[1], 5, 0), features, gr.arange(100), graph.labels
        )
        runs.append([step() for _ in range(10)])
    np.testing.assert_allclose(*runs, 1e-5)


@pytest.mark.parametrize("flags", [[], ["--static"]])
def test_it_learns_the_generated_graph(flags, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["gcn.py", "--epochs", "60", *flags])
    gcn.main()
    assert float(capsys.readouterr().out.split()[1].rstrip("%")) > 75


def test_it_reads_a_folder(tmp_path):
    (tmp_path / "edges.tsv").write_text("\ufeffsrc\tdst\r\n7\t3\r\n")
    (tmp_path / "nodes.tsv").write_text("node\tlabel\twords\n7\tb\t0 2\n3\ta\n")
    assert [x.tolist() for x in gcn.read(tmp_path)] == [[[1], [0]], [[1, 1], [0, 2]], [0, 1]]
