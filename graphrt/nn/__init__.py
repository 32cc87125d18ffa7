"""The building blocks of models."""

from graphrt.nn import functional

__all__ = ["functional"]
