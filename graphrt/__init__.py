"""A dataflow graph runtime for sparse, ragged and data-dependent tensor work."""

__version__ = "0.1.0"
