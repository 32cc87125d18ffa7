"""Activations of sparse tensors."""

from graphrt.sparse.nn import functional

__all__ = ["functional"]
