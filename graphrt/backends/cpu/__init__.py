"""The CPU: its threads, its memory, and Numba kernels with explicit vectors."""
