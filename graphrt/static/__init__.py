"""Static mode: record ops into a `Program` once, and run it on many feeds."""

from graphrt.files.models import load_inference_model, save_inference_model
from graphrt.programs.executor import Executor
from graphrt.programs.placeholders import data
from graphrt.programs.program import (
    Program,
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
)
from graphrt.static import nn
from graphrt.static.backward import append_backward, gradients
from graphrt.static.calibration import quantize

__all__ = [
    "Executor",
    "Program",
    "append_backward",
    "data",
    "default_main_program",
    "default_startup_program",
    "gradients",
    "load_inference_model",
    "name_scope",
    "nn",
    "program_guard",
    "quantize",
    "save_inference_model",
]
