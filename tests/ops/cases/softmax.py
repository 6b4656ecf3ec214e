from tests.ops.table import INF, NAN, Case, exact, floats

_EDGES = [
    [0.0, -INF, 1.0],
    [-INF, -INF, -INF],
    [INF, 0.0, 1.0],
    [NAN, 0.0, 1.0],
    [1e4, -1e4, 1e4],
]

CASES = [
    case
    for name in ("softmax", "log_softmax")
    for case in (
        Case(f"gt.{name}(x, 'feature')", f"F.{name}(x, 1)", x=floats("batch=3 feature=37")),
        Case(f"gt.{name}(x, 0)", f"F.{name}(x, 0)", x=floats("batch=3 feature=5")),
        Case(f"x.{name}(-2)", f"x.{name}(-2)", x=floats("2 3 19")),
        Case(f"gt.{name}(x, 1)", f"F.{name}(x, 1)", x=floats("3 1")),
        Case(f"gt.{name}(x, 0)", f"F.{name}(x, 0)", x=floats("")),
        Case(f"gt.{name}(x, 1)", f"F.{name}(x, 1)", x=floats("0 3")),
        Case(f"gt.{name}(x, 1)", f"F.{name}(x, 1)", x=floats("3 0")),
        Case(f"gt.{name}(x, 1)", f"F.{name}(x, 1)", x=exact(_EDGES)),
        Case(f"gt.{name}(x.T, 0)", f"F.{name}(x.T, 0)", x=exact(_EDGES)),
    )
]
