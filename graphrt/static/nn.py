"""Control flow that depends on data, in both modes."""

from graphrt.programs.control_flow import cond, while_loop

__all__ = ["cond", "while_loop"]
