"""A module for each system.

Its `OPS` holds a function for each op that it has, which converts a workload's inputs and returns
the call to time. `export` turns that call's result into arrays and SciPy matrices, and
`use_threads` sets the thread count. Where it has `use_gpu`, that moves its work to the GPU and
returns the function that waits for it.
"""
