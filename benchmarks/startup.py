"""How long a new process takes to its first top-k."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

FIRST_TOPK = """
import numpy, {} as framework
x = numpy.random.default_rng(0).random((64, 4096), "float32")
framework.topk(framework.to_tensor(x), 5)[0].numpy()
"""


def seconds_to_first_topk(framework: str, cache: str) -> float:
    command = [sys.executable, "-c", FIRST_TOPK.format(framework)]
    environment = os.environ | {"GRAPHRT_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def report() -> None:
    with tempfile.TemporaryDirectory() as cache:
        cold = seconds_to_first_topk("graphrt", cache)
        warm, paddle = (
            statistics.median(seconds_to_first_topk(framework, cache) for _ in range(5))
            for framework in ("graphrt", "paddle")
        )
    print(
        f"First top-k of a new process: {cold:.2f} s with a cold kernel cache, {warm:.2f} s warm."
    )
    print(f"Paddle takes {paddle:.2f} s, or {paddle / warm:.1f} times as long.")
