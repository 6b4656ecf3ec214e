"""Rows for the operations in `_ops/losses/margins.py`."""

from tests.ops.table import Case, alike, exact, floats, ints

SIGNS = exact([1, -1, -1])
ROWS = floats("batch=3 feature=4")
OTHER_ROWS = floats("3 4")
PAIR = {"x": ROWS, "y": OTHER_ROWS}

CASES = [
    alike("margin_ranking_loss(x, y, t, margin=0.5)", x=floats("3"), y=floats("3"), t=SIGNS),
    alike("margin_ranking_loss(x, y, t)", x=exact([1.0]), y=exact([1.0]), t=exact([1.0])),
    Case(
        "gt.cosine_embedding_loss(y, x, t, 'feature', margin=-0.3, reduction='none')",
        "F.cosine_embedding_loss(y, x, t, margin=-0.3, reduction='none')",
        t=SIGNS,
        **PAIR,
    ),
    Case("gt.triplet_margin_loss(x, y, z, 1)", "F.triplet_margin_loss(x, y, z)", z=ROWS, **PAIR),
    Case(
        "gt.triplet_margin_loss(x, y, z, 'feature', margin=2, p=3, swap=True, reduction='none')",
        "F.triplet_margin_loss(x, y, z, margin=2, p=3, swap=True, reduction='none')",
        z=ROWS,
        **PAIR,
    ),
    Case(
        "gt.triplet_margin_loss(x, x, y, 1, margin=9, eps=0)",
        "F.triplet_margin_loss(x, x, y, margin=9, eps=0)",
        **PAIR,
    ),
    alike("soft_margin_loss(x, y)", x=floats("3"), y=exact([1.0, -1.0, 1.0], grad=False)),
    alike("hinge_embedding_loss(x, y, 0.5)", x=floats("3"), y=exact([1, -1, -1])),
    alike(
        "multi_margin_loss(x, y, 2, 0.5, w)",
        x=floats("batch=3 4"),
        y=ints("batch=3", 0, 4),
        w=floats("4", grad=False),
    ),
    alike(
        "multilabel_soft_margin_loss(x, y, reduction='none')",
        x=floats("batch=3 4"),
        y=floats("3 4", 0, 1),
    ),
]
