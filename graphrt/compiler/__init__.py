"""From a graph and the values wanted of it, to a function that computes them."""
