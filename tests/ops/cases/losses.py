from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints

_LOGITS = floats("batch=4 label=5")
_IGNORED = exact([1, -100, 4, 1], ("batch",))
_WEIGHT = floats("label=5", 0.5, 2, grad=False)
_CHANCES = floats("batch=4 label=5", 0.05, 0.4)


def _cross_entropy(options="", x=_LOGITS, t=_IGNORED, **operands):
    return Case(
        f"gt.cross_entropy(x, t, 1{options})",
        f"F.cross_entropy(x, t{options})",
        x=x,
        t=t,
        **operands,
    )


def _mse(options, x, t):
    return Case(f"gt.mse_loss(x, t{options})", f"F.mse_loss(x, t{options})", x=x, t=t)


_REDUCTIONS = ["", ", reduction='sum'", ", reduction='none'"]

CASES = [
    *(_mse(how, floats("batch=2 3"), floats("2 feature=3")) for how in _REDUCTIONS),
    *(_mse(how, floats(dims), floats(dims)) for how in _REDUCTIONS for dims in ("", "0 2")),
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
    Case("gt.cross_entropy(x, t, 'label')", "F.cross_entropy(x, t)", x=_LOGITS, t=ints("4", 0, 5)),
    *(
        case
        for how in _REDUCTIONS
        for case in (
            _cross_entropy(how),
            _cross_entropy(f", weight=w{how}", w=_WEIGHT),
            _cross_entropy(f", weight=w, label_smoothing=0.2{how}", w=_WEIGHT),
            _cross_entropy(how, t=_CHANCES),
            _cross_entropy(f", weight=w, label_smoothing=0.2{how}", t=_CHANCES, w=_WEIGHT),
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
    Case("gt.cross_entropy(x, t, 1, weight=w)", None, x=_LOGITS, t=_IGNORED, w=floats("5", 1, 2)),
    Case(
        "gt.probability_cross_entropy(x, t, 'label')",
        "-(t * x.log()).sum(1).mean()",
        x=_CHANCES,
        t=_CHANCES,
    ),
    Case(
        "gt.probability_cross_entropy(x, t, 1, weight=w, padding=m)",
        "-((w * t * x.log()).sum(1) * m).sum() / m.sum()",
        x=_CHANCES,
        t=_CHANCES,
        w=_WEIGHT,
        m=exact([True, False, True, True]),
    ),
    Case(
        "gt.probability_cross_entropy(x, t, 0, padding=m, reduction='none')",
        "-(t * x.log()).sum(0) * m",
        x=_CHANCES,
        t=_CHANCES,
        m=bools("label=5"),
    ),
]
