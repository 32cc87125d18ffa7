"""The type of a dense value: its dtype and dims."""

import math
from typing import NamedTuple, cast

from graphrt.core.dims import Dims
from graphrt.core.dtypes import DType, name_of

Sizes = tuple[int, ...]  # dims that are known


class TensorType(NamedTuple):
    """All that shape inference knows of a value."""

    shape: Dims
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def sizes(self) -> Sizes:
        """The shape, where it is known to hold only ints: in a staged kernel."""
        return cast(Sizes, self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.sizes) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{name_of(self.dtype)}{list(self.shape)}"
