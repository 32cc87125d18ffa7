"""Static mode: record ops into a `Program` once, and run it on many feeds."""

from graphrt.static import nn
from graphrt.static.executor import Executor
from graphrt.static.placeholders import data
from graphrt.static.program import (
    Program,
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
)

__all__ = [
    "Executor",
    "Program",
    "data",
    "default_main_program",
    "default_startup_program",
    "name_scope",
    "nn",
    "program_guard",
]
