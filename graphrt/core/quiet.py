"""Calling NumPy without its floating-point warnings: inf and NaN are ordinary results here."""

import contextvars

import numpy as np

_context = contextvars.Context()
_context.run(np.seterr, all="ignore")

# `quiet().run(ufunc, ...)` takes a tenth of the time of `np.errstate`. It copies the context
# because two threads cannot be inside the same one.
quiet = _context.copy
