"""Dtypes, dims, types, the graph and the op registry: what every other layer speaks."""
