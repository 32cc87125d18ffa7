"""The dense ops, a family to a file or folder: public function, then inference, then kernels."""
