"""Recommend items from each user's history, with int8 embeddings, in one Program.

    python examples/recommend.py

The catalogue is generated: items of one genre have embeddings near one another.
"""

import argparse

import numpy as np

import graphrt as gr
from graphrt.nn import functional as F

GENRES = "jazz", "opera", "techno", "folk", "blues", "metal", "samba", "punk"
WIDTH = 64


def catalogue(count: int, rng: np.random.Generator) -> tuple[list[str], gr.Tensor]:
    """The titles, and embeddings of length 1. Item i is of the genre `i % len(GENRES)`."""
    genres = np.arange(count) % len(GENRES)
    centres = rng.standard_normal((len(GENRES), WIDTH), np.float32)
    embeddings = centres[genres] + rng.standard_normal((count, WIDTH), np.float32)
    titles = [f"{GENRES[genre]} album {item}" for item, genre in enumerate(genres)]
    return titles, F.normalize(embeddings)


def recommender(titles: list[str], embeddings: gr.Tensor, k: int) -> tuple[gr.static.Program, list]:
    """A Program from "history", a CSR matrix of users by items, to k titles and scores for each."""
    items = gr.quantize(embeddings, axis=0)  # kept in a quarter of the memory, with a scale a row
    program = gr.static.Program()
    with gr.static.program_guard(program):
        history = gr.static.data("history", [None, len(titles)], "bool", layout="csr")
        tastes = F.embedding_bag(history.cols(), items, offsets=history.crows()[:-1])
        scores = tastes @ items.dequantize().T
        best, order = scores.masked_fill(history.to_dense(), -np.inf).topk(k)
        return program, [gr.gather(titles, order), best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--users", type=int, default=3)
    parser.add_argument("-k", type=int, default=3, help="recommendations for each user")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    if args.users < 1 or not 0 < args.k <= args.items - 4 or args.items < len(GENRES):
        parser.error(f"it takes a user, {len(GENRES)} items, and a k from 1 to 4 below the items")
    titles, embeddings = catalogue(args.items, rng)
    program, fetches = recommender(titles, embeddings, args.k)

    # Each user has heard up to four albums of one genre.
    users = np.arange(args.users).repeat(4)
    heard = rng.integers(0, args.items // len(GENRES), len(users)) * len(GENRES) + users % len(
        GENRES
    )
    history = gr.sparse.sparse_coo_tensor([users, heard], users >= 0, [args.users, args.items])
    found, scores = gr.static.Executor().run(program, {"history": history}, fetches)
    for user in range(args.users):
        print(f"User {user} heard {', '.join(titles[item] for item in heard[users == user])}")
        for title, score in zip(found[user], scores[user]):
            print(f"  {score:.3f}  {title}")


if __name__ == "__main__":
    main()
