"""Search by meaning: an ONNX encoder, pooling, scores, top-k and titles, as one Program.

    pip install ".[onnx]" huggingface_hub "tokenizers>=1"
    python examples/semantic_search.py "how do I undo a commit?"

It downloads Xenova/all-MiniLM-L6-v2 (90 MB) from Hugging Face, unless --model names a folder with
its onnx/model.onnx and tokenizer.json. --titles names a text file with a title on each line.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

import graphrt as gr

MODEL, FILES = "Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx", "tokenizer.json"]
BATCH, MAX_TOKENS = 32, 256
TITLES = [
    "Reverting the last change in Git",
    "Baking sourdough bread at home",
    "Why the sky is blue",
    "Training a puppy to sit",
    "Sparse matrices in scientific computing",
    "A week of hiking in the Alps",
    "How index funds work",
    "Fixing a flat bicycle tyre",
]
Tokenize = Callable[[list[str]], dict[str, np.ndarray]]  # texts to the encoder's feeds


def tokenizer(path: Path) -> Tokenize:
    from tokenizers import Padding, Tokenizer, Truncation

    pieces = Tokenizer.from_file(str(path)).compile()
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

    def tokenize(texts: list[str]) -> dict[str, np.ndarray]:
        found = pieces.encode_batch(texts, padding=Padding(), truncation=Truncation(MAX_TOKENS))
        return {name: np.int64([getattr(x, key) for x in found]) for name, key in fields.items()}

    return tokenize


def searcher(
    encoder: Path, tokenize: Tokenize, titles: list[str], k: int
) -> tuple[gr.static.Program, list[gr.Tensor]]:
    """The encoder's Program, grown to give the k nearest titles and their cosines."""
    program, _, (states, *_) = gr.onnx.load(encoder)
    with gr.static.program_guard(program):
        mask = gr.static.data("attention_mask", [None, None], "int64")  # shares the encoder's feed
        embeddings = gr.nn.functional.normalize((states * mask[..., None]).sum(1))
    batches = (tokenize(titles[at : at + BATCH]) for at in range(0, len(titles), BATCH))
    corpus = [gr.static.Executor().run(program, feed, [embeddings])[0] for feed in batches]
    with gr.static.program_guard(program):
        cosines, order = gr.topk(embeddings @ np.concatenate(corpus).T, min(k, len(titles)))
        return program, [gr.gather(titles, order), cosines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("queries", nargs="*", default=["how do I undo a commit?"])
    parser.add_argument("--model", type=Path)
    parser.add_argument("--titles", type=Path)
    parser.add_argument("-k", type=int, default=3)
    args = parser.parse_args()
    try:
        lines = args.titles.read_text("utf-8-sig").splitlines() if args.titles else TITLES
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {args.titles}: {error}")
    if not (titles := list(filter(str.strip, lines))) or args.k < 1:
        parser.error("it takes at least one title, and a k of at least 1")
    if not args.model:
        from huggingface_hub import hf_hub_download

        args.model = [Path(hf_hub_download(MODEL, name)) for name in FILES][1].parent
    encoder, tokenize = args.model / FILES[0], tokenizer(args.model / FILES[1])
    program, fetches = searcher(encoder, tokenize, titles, args.k)
    found = gr.static.Executor().run(program, tokenize(args.queries), fetches)
    for query, best, cosines in zip(args.queries, *found):
        print(
            query, *(f"{cosine:.3f}  {title}" for title, cosine in zip(best, cosines)), sep="\n  "
        )


if __name__ == "__main__":
    main()
