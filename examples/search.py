"""BM25 search in graphrt: index with eager ops, then answer through a static Program.

    python examples/search.py "parse a date"
    python examples/search.py --corpus F.jsonl.gz --queries F.tsv --qrels F.tsv

The first searches the docstrings of Python's standard library. The second scores a test collection.
"""

import argparse
import ast
import gzip
import itertools
import json
import math
import re
import sys
import sysconfig
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import graphrt as gr

K1, B = 0.9, 0.4  # how soon repeats of a word stop counting, and how much length is held against
TOP = 10
DEFINITIONS = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class Document(NamedTuple):
    id: str
    title: str
    text: str


def tokenize(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFC", text).lower())


def bm25_weights(terms: list[int], owners: list[int], shape: list[int]) -> gr.Tensor:
    """The terms x documents matrix of weights, from the term and document of each token."""
    tokens = gr.sparse.sparse_coo_tensor([terms, owners], gr.ones([len(terms)]), shape)
    counts = tokens.coalesce()  # duplicates add up: this is each term's frequency in each document
    term, document = gr.gather(counts.indices(), 0), gr.gather(counts.indices(), 1)
    frequency = counts.values()

    spread = gr.sparse_to_dense(term, shape[:1], 1.0)  # how many documents hold each term
    length = gr.sparse_to_dense(document, shape[1:], frequency)
    rarity = gr.log1p((shape[1] - spread + 0.5) / (spread + 0.5))
    damping = K1 * (1 - B + B * length / gr.mean(length))
    weights = gr.gather(rarity, term) * frequency * (K1 + 1)
    weights /= frequency + gr.gather(damping, document)
    return gr.sparse.sparse_coo_tensor(counts.indices(), weights, shape).to_sparse_csr()


class Index:
    def __init__(self, documents: list[Document]) -> None:
        self.vocabulary: dict[str, int] = {}
        terms, owners = [], []
        for number, document in enumerate(documents):
            for word in tokenize(f"{document.title} {document.text}"):
                terms.append(self.vocabulary.setdefault(word, len(self.vocabulary)))
                owners.append(number)
        weights = bm25_weights(terms, owners, [len(self.vocabulary), len(documents)])
        titles = gr.to_tensor([document.title for document in documents], "string")

        # One Program serves any number of queries. The eager tensors become its constants.
        self.program = gr.static.Program()
        with gr.static.program_guard(self.program):
            queries = gr.static.data("queries", [None, len(self.vocabulary)], layout="csr")
            best = gr.sparse.topk(queries @ weights, TOP)
            found = best.cols()
            self.fetches = [best.crows(), found, gr.gather(titles, found), best.values()]

    def search(self, queries: list[str]) -> list[list[tuple[int, str, float]]]:
        """For each query, the number, title and score of its best documents."""
        crows, cols = [0], []
        for query in queries:  # a repeated word repeats its column, and so counts again
            cols += [self.vocabulary[word] for word in tokenize(query) if word in self.vocabulary]
            crows.append(len(cols))
        shape = [len(queries), len(self.vocabulary)]
        feed = {"queries": gr.sparse.sparse_csr_tensor(crows, cols, gr.ones([len(cols)]), shape)}
        starts, *columns = gr.static.Executor().run(self.program, feed, self.fetches)
        hits = list(zip(*columns))
        return [hits[start:stop] for start, stop in itertools.pairwise(starts)]


def standard_library() -> Iterator[Document]:
    """The docstring of each public module, class, function and method."""

    def walk(name: str, node: ast.AST) -> Iterator[Document]:
        if text := ast.get_docstring(node):
            yield Document(name, name, text)
        for child in node.body:
            if isinstance(child, DEFINITIONS) and not child.name.startswith("_"):
                yield from walk(f"{name}.{child.name}", child)

    root = Path(sysconfig.get_path("stdlib"))
    for module in sorted(sys.stdlib_module_names - {"idlelib", "lib2to3", "turtledemo"}):
        for path in sorted([*root.glob(f"{module}.py"), *root.glob(f"{module}/**/*.py")]):
            parts = path.relative_to(root).with_suffix("").parts
            if not {"test", "tests"} & set(parts):
                name = ".".join(parts).removesuffix(".__init__")
                yield from walk(name, ast.parse(path.read_bytes()))


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Where each line that is not blank stands, and its text."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            yield from ((f"{path}:{n}", line) for n, line in enumerate(file, 1) if line.strip())
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def read_corpus(path: Path) -> list[Document]:
    documents: dict[str, Document] = {}
    for where, line in read_lines(path):
        try:
            record = json.loads(line)
            document = Document(
                str(record["_id"]), str(record.get("title") or ""), record["text"] or ""
            )
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{where}: expected a JSON object with _id, title and text") from None
        if documents.setdefault(document.id, document) is not document:
            raise ValueError(f"{where}: the _id {document.id!r} is used twice")
    if not documents:
        raise ValueError(f"{path} holds no documents")
    return list(documents.values())


def read_table(path: Path, columns: str, pattern: str) -> Iterator[tuple[str, ...]]:
    """The groups of `pattern` in each line, after the header if there is one."""
    for where, line in read_lines(path):
        if not re.match(r"(?i)q(uery)?.?id\b", line):
            if not (row := re.fullmatch(pattern, line.strip("\n "))):
                raise ValueError(f"{where}: expected {columns}, separated by tabs")
            yield row.groups()


def discounted(gains: list[float]) -> float:
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains[:TOP]))


def evaluate(index: Index, documents: list[Document], queries: Path, qrels: Path) -> float:
    """The mean nDCG of the queries that have a relevant document."""
    relevant: dict[str, dict[str, float]] = defaultdict(dict)
    row = r"([^\t]+)\t([^\t]+)\t(-?\d+(?:\.\d*)?)\s*"
    for query, document, relevance in read_table(qrels, "query_id, doc_id and a number", row):
        if float(relevance) > 0:
            relevant[query][document] = float(relevance)
    texts = read_table(queries, "query_id and text", r"([^\t]+)\t(.*)")
    judged = {query: text for query, text in texts if query in relevant}
    if not judged:
        raise ValueError(f"no query of {queries} has a relevant document in {qrels}")
    total = 0.0
    for query, hits in zip(judged, index.search(list(judged.values()))):
        gains = [relevant[query].get(documents[number].id, 0) for number, _, _ in hits]
        total += discounted(gains) / discounted(sorted(relevant[query].values(), reverse=True))
    return total / len(judged)


def main() -> None:
    parser = argparse.ArgumentParser(description="BM25 search in graphrt.")
    parser.add_argument("query", nargs="?")
    parser.add_argument("--corpus", type=Path, help="JSON lines of _id, title, text; may be .gz")
    parser.add_argument("--queries", type=Path, help="tab-separated query_id, text")
    parser.add_argument("--qrels", type=Path, help="tab-separated query_id, doc_id, relevance")
    args = parser.parse_args()
    if args.query is None and not args.queries:
        parser.error("give a query, or --corpus, --queries and --qrels")
    if (args.queries or args.qrels) and not (args.corpus and args.queries and args.qrels):
        parser.error("scoring needs all of --corpus, --queries and --qrels")
    try:
        documents = read_corpus(args.corpus) if args.corpus else list(standard_library())
        index = Index(documents)
        if args.queries:
            print(f"nDCG@{TOP} {evaluate(index, documents, args.queries, args.qrels):.4f}")
    except ValueError as error:
        sys.exit(f"error: {error}")
    if args.query is not None:
        (hits,) = index.search([args.query])
        lines = [f"{score:6.2f}  {title or documents[number].id}" for number, title, score in hits]
        print("\n".join(lines) or "No document holds any word of the query.")


if __name__ == "__main__":
    main()
