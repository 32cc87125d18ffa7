"""The CUDA kernel of transpose."""

from graphrt.backends.cuda.strided import View
from graphrt.ops.layout import TRANSPOSE

TRANSPOSE.kernel("cuda")(lambda x, perm: View.of(x).transposed(perm).packed())
