"""graphrt beside its peers: `python -m benchmarks`."""
