"""Tensors that are handles on several dense ones: COO, CSR and quantised."""
