"""`jax.jit`, with its inputs already on the device."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp

from benchmarks import formulas

export = np.asarray


def use_threads(count: int) -> None:
    """XLA has no setting for this, and takes a thread for each core that it may use."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def _call(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    compiled, arrays = jax.jit(function), list(map(jnp.asarray, inputs))
    return lambda: compiled(*arrays).block_until_ready()


def _messages(table: Any, sources: Any, weights: Any, targets: Any) -> Any:
    return jax.ops.segment_sum(table[sources] * weights[:, None], targets, len(table))


OPS = {
    "thirty_ops": lambda x: _call(formulas.thirty_ops, x),
    "messages": lambda **inputs: _call(_messages, *inputs.values()),
    "bag": lambda table, ids: _call(lambda t, i: t[i].sum(1), table, ids),
    "nearest": lambda queries, corpus, k: _call(
        lambda q, c: jax.lax.top_k(q @ c.T, k)[0], queries, corpus
    ),
    "chain": lambda x: _call(partial(formulas.chain, jnp), x),
    "softmax": lambda x: _call(jax.nn.softmax, x),
    "layer_norm": lambda x: _call(partial(jax.nn.standardize, epsilon=1e-5), x),
}
