import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

EXAMPLE = str(Path(__file__).parents[1] / "examples" / "pagerank.py")


@pytest.fixture
def ranks(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [EXAMPLE, *map(str, arguments)])
        runpy.run_path(EXAMPLE, run_name="__main__")
        rows = (line.split() for line in capsys.readouterr().out.splitlines()[1:])
        return {int(node) - 1: float(rank) for node, rank in rows}

    return run


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_ranks_solve_the_linear_system(ranks, tmp_path, symmetry):
    links = sparse.random_array((9, 9), density=0.15, rng=0)
    links = links + links.T if symmetry == "symmetric" else links
    io.mmwrite(tmp_path / "graph.mtx", links, symmetry=symmetry)
    totals = links.sum(1)
    exact = np.linalg.solve(
        np.eye(9) - 0.85 * links.toarray().T / np.where(totals, totals, 1), np.ones(9)
    )
    assert ranks(tmp_path / "graph.mtx") == pytest.approx(
        dict(enumerate(exact / exact.sum())), abs=1e-8
    )


def test_a_graph_is_generated_by_default(ranks):
    assert next(iter(ranks())) == 0


def test_a_file_cut_short_is_refused(ranks, tmp_path):
    (tmp_path / "g.mtx").write_text(
        "%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n"
    )
    with pytest.raises(SystemExit, match="2 entries; got 1"):
        ranks(tmp_path / "g.mtx")
