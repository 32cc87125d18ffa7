"""The type of a dense value: its dtype and dims."""

import math
from typing import NamedTuple, cast

from graphrt.core.dims import Dims
from graphrt.core.dtypes import DType, name_of


class TensorType(NamedTuple):
    """All that shape inference knows of a value."""

    shape: Dims
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, where it is known to hold only ints: in a staged kernel."""
        return cast("tuple[int, ...]", self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.sizes) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{name_of(self.dtype)}{list(self.shape)}"
