"""A table of cases for each family of ops."""

from tests.cases import dense, gather, sort, sparse, sparse_products, sparse_shapes

FAMILIES = (dense, gather, sort, sparse, sparse_products, sparse_shapes)
CASES = [case for family in FAMILIES for case in family.cases()]
