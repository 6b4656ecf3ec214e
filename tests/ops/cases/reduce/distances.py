"""Rows for the operations in `_ops/reduce/distances.py`."""

from tests.ops.operands import CUBE, ZEROS
from tests.ops.table import Case, alike, floats, same

CASES = [
    Case(
        "gt.cosine_similarity(x, y, 'feature')",
        "F.cosine_similarity(x, y, 2)",
        x=CUBE,
        y=floats("3 4"),
    ),
    Case(
        "gt.cosine_similarity(x, y, 1, 0.01)",
        "F.cosine_similarity(x, y, 1, 0.01)",
        x=ZEROS,
        y=floats("4 4"),
    ),
    *(same(f"gt.cdist(x, y, {p})", x=CUBE, y=floats("5 4")) for p in (1, 2, 3, "inf")),
    same("gt.cdist(x, x)", x=ZEROS),
    same("gt.cdist(x, y)", x=floats("26 4"), y=floats("2 2 4"), slack=10),
    same("gt.cdist(x, x, compute_mode='use_mm_for_euclid_dist')", x=ZEROS),
    same("gt.cdist(x, x, inf)", x=floats("3 0", grad=False)),
    alike("pairwise_distance(x, y, 3.0, keepdim=True)", x=floats("batch=3 4"), y=floats("4")),
    alike("pdist(x)", x=floats("point=4 3")),
]
