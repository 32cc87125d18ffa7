"""`torch.compile`, specialised on the sizes."""

from functools import partial

import torch

from benchmarks.contenders.pytorch import export, programs, use_threads

__all__ = ["OPS", "export", "use_threads"]

OPS = programs(partial(torch.compile, dynamic=False))
