"""A table of cases for each family of ops."""

from tests.cases import (
    control_flow,
    dense,
    elementwise,
    gather,
    indexing,
    models,
    reductions,
    shapes,
    sort,
    sparse,
    sparse_products,
    sparse_shapes,
)

FAMILIES = (
    control_flow,
    dense,
    elementwise,
    gather,
    indexing,
    models,
    reductions,
    shapes,
    sort,
    sparse,
    sparse_products,
    sparse_shapes,
)
CASES = [case for family in FAMILIES for case in family.cases()]
