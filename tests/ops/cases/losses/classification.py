"""Rows for the operations in `_ops/losses/classification.py`."""

from tests.ops.operands import SEQUENCES
from tests.ops.table import INF, Case, alike, bools, exact, floats, ints

LOGITS = floats("batch=4 label=5")
REDUCTIONS = ["", ", reduction='sum'", ", reduction='none'"]
IGNORED = exact([1, -100, 4, 1], ("batch",))


def _cross_entropy(options="", x=LOGITS, t=IGNORED, **operands):
    return Case(
        f"gt.cross_entropy(x, t, 1{options})",
        f"F.cross_entropy(x, t{options})",
        x=x,
        t=t,
        **operands,
    )


WEIGHT = floats("label=5", 0.5, 2, grad=False)
CHANCES = floats("batch=4 label=5", 0.05, 0.4)
ROWS = floats("batch=3 feature=4")
UNNAMED_CHANCES = floats("3 4", 0.1, 0.9)
OTHER_ROWS = floats("3 4")
PAIR = {"x": ROWS, "y": OTHER_ROWS}

CASES = [
    Case("gt.cross_entropy(x, t, 'label')", "F.cross_entropy(x, t)", x=LOGITS, t=ints("4", 0, 5)),
    *(
        case
        for how in REDUCTIONS
        for case in (
            _cross_entropy(how),
            _cross_entropy(f", weight=w{how}", w=WEIGHT),
            _cross_entropy(f", weight=w, label_smoothing=0.2{how}", w=WEIGHT),
            _cross_entropy(how, t=CHANCES),
            _cross_entropy(f", weight=w, label_smoothing=0.2{how}", t=CHANCES, w=WEIGHT),
            _cross_entropy(how, x=floats("0 5"), t=ints("0", 0, 5)),
            _cross_entropy(how, t=exact([-100] * 4), smooth=False),
            _cross_entropy(how, x=floats("batch=2 label=3 seq=4"), t=ints("2 seq=4", 0, 3)),
        )
    ),
    _cross_entropy(", label_smoothing=0.1"),
    _cross_entropy(", ignore_index=1", t=exact([1, 0, 4, 1])),
    _cross_entropy(", reduction='none'", x=exact([[0, -INF], [0, -INF]]), t=exact([0, 1])),
    _cross_entropy(", reduction='none'", x=exact([[INF, 0], [1e4, -1e4]]), t=exact([1, 1])),
    _cross_entropy(x=exact([[-INF, 0], [0.0, 1.0]]), t=exact([-100, 1])),
    Case("gt.cross_entropy(x, t, 0)", "F.cross_entropy(x, t)", x=floats("5"), t=ints("", 0, 5)),
    Case(
        "gt.cross_entropy(x, t, -1)",
        "F.cross_entropy(x.flatten(0, 1), t.flatten().long())",
        x=floats("batch=2 seq=3 vocab=5"),
        t=ints("batch=2 seq=3", 0, 5, dtype="int32"),
    ),
    Case("gt.cross_entropy(x, t, 1, weight=w)", None, x=LOGITS, t=IGNORED, w=floats("5", 1, 2)),
    Case(
        "gt.probability_cross_entropy(x, t, 'label')",
        "-(t * x.log()).sum(1).mean()",
        x=CHANCES,
        t=CHANCES,
    ),
    Case(
        "gt.probability_cross_entropy(x, t, 1, weight=w, padding=m)",
        "-((w * t * x.log()).sum(1) * m).sum() / m.sum()",
        x=CHANCES,
        t=CHANCES,
        w=WEIGHT,
        m=exact([True, False, True, True]),
    ),
    Case(
        "gt.probability_cross_entropy(x, t, 0, padding=m, reduction='none')",
        "-(t * x.log()).sum(0) * m",
        x=CHANCES,
        t=CHANCES,
        m=bools("label=5"),
    ),
    Case("gt.nll_loss(x, t, 'feature')", "F.nll_loss(x, t)", x=ROWS, t=ints("3", 0, 4)),
    Case(
        "gt.nll_loss(x, t, 1, weight=w, ignore_index=2)",
        "F.nll_loss(x, t, w, ignore_index=2)",
        x=SEQUENCES,
        t=ints("2 7", 0, 4),
        w=floats("4", 0.5, 2, grad=False),
    ),
    Case(
        "gt.nll_loss(x, t, -1, reduction='none')",
        "F.nll_loss(x, t, reduction='none')",
        x=exact([[-INF, 0.0], [-1.0, -2.0]]),
        t=exact([-100, 1]),
    ),
    alike("binary_cross_entropy(p, t)", p=UNNAMED_CHANCES, t=UNNAMED_CHANCES),
    alike(
        "binary_cross_entropy(p, t, weight=w, reduction='none')",
        p=exact([0.0, 0.0, 1.0, 1.0]),
        t=exact([0.0, 1.0, 0.0, 1.0], grad=False),
        w=floats("4", grad=False),
        half=False,
        slack=1000,  # PyTorch rounds the floor of the gradient's divisor to float32.
    ),
    alike("binary_cross_entropy_with_logits(x, t)", x=floats("3 4", -30, 30), t=UNNAMED_CHANCES),
    alike(
        "binary_cross_entropy_with_logits(x, t, weight=w, pos_weight=p, reduction='none')",
        x=ROWS,
        t=UNNAMED_CHANCES,
        w=floats("3 1", grad=False),
        p=floats("feature=4", 1, 3, grad=False),
    ),
    alike("kl_div(x, t, reduction='batchmean')", x=ROWS, t=UNNAMED_CHANCES),
    alike("kl_div(x, y, reduction='none', log_target=True)", **PAIR),
    alike("kl_div(x, t, reduction='sum')", x=floats("2"), t=exact([0.0, 1.0], grad=False)),
]
