"""A table of cases for each family of ops: each module here has a `cases()`."""

import importlib
import pkgutil

FAMILIES = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]
CASES = [case for family in FAMILIES for case in family.cases()]
