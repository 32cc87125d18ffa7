import numpy as np

import graphrt as gr
from examples import recommend


def test_it_finds_the_unseen_items_that_float_embeddings_would():
    titles, embeddings = recommend.catalogue(200, np.random.default_rng(0))
    program, fetches = recommend.recommender(titles, embeddings, 5)
    seen = np.zeros((3, 200), bool)
    seen[0, [0, 8, 16]] = seen[2, 3] = True
    feed = {"history": gr.to_tensor(seen).to_sparse_csr()}
    found, scores = gr.static.Executor().run(program, feed, fetches)
    table = embeddings.numpy()
    exact = np.where(seen, -np.inf, seen / seen.sum(1, keepdims=True).clip(1) @ table @ table.T)
    np.testing.assert_allclose(scores, -np.sort(-exact)[:, :5], atol=0.01)
    assert all(title.startswith("jazz") and not seen[0, titles.index(title)] for title in found[0])


def test_it_runs_with_no_arguments(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["recommend.py"])
    recommend.main()
    assert capsys.readouterr().out.count("  opera album") == 3
