import gzip
import json
import math
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = str(Path(__file__).parents[1] / "examples" / "search.py")
CORPUS = [
    {"_id": "a", "title": "Cats", "text": "cats purr"},
    {"_id": "b", "title": "Dogs", "text": "dogs bark at cats"},
    {"_id": "c", "title": "", "text": ""},
]


@pytest.fixture
def search(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [EXAMPLE, *map(str, arguments)])
        runpy.run_path(EXAMPLE, run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def corpus(tmp_path):
    path = tmp_path / "corpus.jsonl.gz"
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, CORPUS)).encode()))
    return path


def test_the_standard_library_is_searched_by_default(search):
    assert "heapq" in search("push an item onto a heap").splitlines()[0]


def test_scores_are_bm25_and_a_repeated_word_counts_again(search, corpus):
    weight = math.log(1 + 2.5 / 1.5) * 1.9 / (1 + 0.9 * (0.6 + 0.4 * 3 / (8 / 3)))
    assert search("Purr purr", "--corpus", corpus).split() == [f"{2 * weight:.2f}", "Cats"]
    assert "No document" in search("unheard", "--corpus", corpus)


def test_ndcg_of_files_saved_on_windows(search, corpus, tmp_path):
    queries, qrels = tmp_path / "queries.tsv", tmp_path / "qrels.tsv"
    queries.write_text(
        "query_id\ttext\n1\tcats\n\n2\tfish\n3\tunjudged\n", "utf-8-sig", newline="\r\n"
    )
    qrels.write_text("1\tb\t1\n2\tc\t1", "utf-8-sig", newline="\r\n")
    printed = search("--corpus", corpus, "--queries", queries, "--qrels", qrels)
    assert printed == f"nDCG@10 {1 / math.log2(3) / 2:.4f}\n"


@pytest.mark.parametrize(
    ("second", "match"), [([1], "expected a JSON object"), (CORPUS[0], "the _id 'a' is used twice")]
)
def test_a_bad_line_is_named(search, tmp_path, second, match):
    (tmp_path / "corpus.jsonl").write_text(f"{json.dumps(CORPUS[0])}\n{json.dumps(second)}")
    with pytest.raises(SystemExit, match=f"corpus.jsonl:2: {match}"):
        search("cats", "--corpus", tmp_path / "corpus.jsonl")


def test_a_damaged_file_is_named(search, corpus):
    corpus.write_bytes(corpus.read_bytes()[:-20])
    with pytest.raises(SystemExit, match=r"cannot read .*corpus"):
        search("cats", "--corpus", corpus)
