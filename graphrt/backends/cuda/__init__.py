"""What a CUDA GPU can do: hold arrays, and run kernels written in Numba CUDA."""
