"""Rows for the operations in `_ops/losses/regression.py`."""

from tests.ops.table import INF, NAN, Case, alike, exact, floats

REDUCTIONS = ["", ", reduction='sum'", ", reduction='none'"]


def _mse(options, x, t):
    return Case(f"gt.mse_loss(x, t{options})", f"F.mse_loss(x, t{options})", x=x, t=t)


ROWS = floats("batch=3 feature=4")
OTHER_ROWS = floats("3 4")
PAIR = {"x": ROWS, "y": OTHER_ROWS}

CASES = [
    *(_mse(how, floats("batch=2 3"), floats("2 feature=3")) for how in REDUCTIONS),
    *(_mse(how, floats(dims), floats(dims)) for how in REDUCTIONS for dims in ("", "0 2")),
    _mse("", floats("5"), floats("5", grad=False)),
    _mse(", reduction='none'", exact([INF, INF, NAN, 1.0]), exact([0.0, INF, 0.0, 1.0])),
    Case("gt.squared_error(x, t)", "((x - t) ** 2).sum() / 2", x=floats("2 3"), t=floats("2 3")),
    Case(
        "gt.squared_error(x, t, reduction='mean')",
        "F.mse_loss(x, t) / 2",
        x=floats("batch=2 3"),
        t=floats("2 3"),
    ),
    Case(
        "gt.one_hot_error(x, t)",
        "((x - t) ** 2 * (t >= 1)).sum() / 2",
        x=floats("2 3"),
        t=exact([[0.0, 1.0, 0.5], [2.0, 0.0, 0.0]], grad=False),
    ),
    alike("l1_loss(x, y)", **PAIR),
    alike("l1_loss(x, y, reduction='none')", x=exact([1.0, 2.0]), y=exact([1.0, 3.0])),
    alike("smooth_l1_loss(x, y, beta=0.7, reduction='none')", **PAIR),
    alike("smooth_l1_loss(x, y, beta=0.0)", **PAIR),
    alike("huber_loss(x, y, delta=1.5, reduction='sum')", **PAIR),
]
