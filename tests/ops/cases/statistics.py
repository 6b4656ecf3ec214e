"""Extremes, moments, running totals, sorting, norms and small products."""

from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints

CUBE = floats("batch=2 seq=3 feature=4")
TIES = exact([[1.0, 3.0, 3.0, 0.0, 1.0], [-0.0, 0.0, -INF, 0.0, -INF]])
NANS = exact([[1.0, NAN, 3.0, INF], [2.0, 0.5, -1.0, 4.0]])
ZEROS = exact([[2.0, 0.0, 3.0, -1.5], [0.0, 2.0, 0.0, 3.0], [1.0, 2.0, 3.0, 0.5], [0.0] * 4])
SCALAR, EMPTY = floats(""), floats("3 0")


def same(call, **operands):
    """A call that PyTorch spells alike."""
    return Case(call, call.replace("gt.", "torch."), **operands)


CASES = []

for name in ("amax", "amin", "var", "std", "logsumexp"):
    CASES += [
        Case(f"x.{name}('seq')", f"x.{name}(1)", x=CUBE),
        Case(
            f"gt.{name}(x, (-1, 'batch'), keepdim=True)", f"x.{name}((0, 2), keepdim=True)", x=CUBE
        ),
        same(f"x.{name}(0)", x=SCALAR, smooth=False),
        same(f"x.{name}(0)", x=EMPTY),
        same(f"x.{name}(1)", x=NANS),
    ]

for name in ("amax", "amin", "argmax", "argmin", "max", "min", "median"):
    CASES += [
        same(f"gt.{name}(x)", x=CUBE),
        same(f"x.{name}()", x=TIES),
        same(f"x.{name}(1)", x=TIES),
        same(f"x.{name}(0)", x=ints("3 4", 0, 200, dtype="uint8")),
    ]

for name in ("argmax", "argmin", "max", "min", "median"):
    CASES += [
        Case(f"x.{name}('seq', keepdim=True)", f"x.{name}(1, keepdim=True)", x=CUBE),
        same(f"x.{name}()", x=NANS),
        same(f"x.{name}(-1)", x=NANS),
        same(f"x.{name}(0)", x=SCALAR),
        same(f"x.{name}(0)", x=EMPTY),
    ]

for name in ("any", "all", "count_nonzero", "prod"):
    CASES += [
        Case(f"gt.{name}(x, 'seq')", f"x.{name}(1)", x=bools("batch=4 seq=2")),
        same(f"x.{name}()", x=NANS, smooth=False),
        same(f"x.{name}(1)", x=ZEROS),
        same(f"x.{name}(1)", x=EMPTY),
        same(f"x.{name}()", x=SCALAR),
        same(f"x.{name}(0)", x=ints("3 4", dtype="int8")),
    ]

for name in ("cumsum", "cumprod", "logcumsumexp"):
    CASES += [
        Case(f"gt.{name}(x, 'seq')", f"x.{name}(1)", x=CUBE),
        same(f"x.{name}(-1)", x=ZEROS),
        same(f"x.{name}(0)", x=floats("11")),
        same(f"x.{name}(0)", x=SCALAR),
        same(f"x.{name}(1)", x=EMPTY),
    ]

for order in ("0", "1", "2", "3", "0.5", "-1.5", "inf", "-inf"):
    CASES += [
        Case(f"gt.norm(x, {order}, 'feature')", f"x.norm({order}, 2)", x=CUBE, slack=4),
        same(f"x.norm({order}, 1, keepdim=True)", x=ZEROS),
    ]

CASES += [
    same("x.amax(1)", x=bools("3 2")),
    same("x.max(1)", x=bools("3 2")),
    same("x.argmax(keepdim=True)", x=CUBE),
    same("x.max(1).values, x.min(dim=1).indices", x=CUBE),
    same("gt.max(x, y), x.min(other=y)", x=floats("2 3"), y=floats("3")),
    same("x.median()", x=EMPTY),
    Case("x.all(('batch', 1), True)", "x.all((0, 1), True)", x=bools("batch=2 1 4")),
    Case("x.prod(('batch', 'feature'))", "x.prod(2).prod(0)", x=CUBE),
    same("x.var()", x=CUBE),
    same("x.var(1, unbiased=False), x.std(1, correction=0.5)", x=CUBE),
    same("x.var(1, correction=5)", x=floats("2 3", grad=False)),
    same("x.var(1)", x=EMPTY),
    same("x.std(1)", x=ZEROS),
    same("x.var(0)", x=floats("50", 1000, 1001), half=False, slack=20),
    same("gt.var_mean(x, 1, keepdim=True)", x=CUBE),
    same("x.logsumexp(1)", x=EMPTY),
    Case(
        "x.logsumexp(1)",
        # PyTorch's gradient is NaN for a row of minus infinity, and ours is 0.
        "x.where(x != -inf, x.detach()).logsumexp(1)",
        x=exact([[-INF, -INF], [INF, 0.0], [1000.0, 999.0], [-INF, 1.0]]),
        slack=8,
    ),
    same("x.cumsum(1), x.cumprod(0)", x=ints("3 4", 100, 120, dtype="int8")),
    same("x.cumsum(0)", x=bools("5")),
    same("x.logcumsumexp(0)", x=exact([-INF, -INF, 200.0, -3.0, INF, INF], grad=False)),
    # Sorting
    Case("gt.sort(x, 'seq')", "x.sort(1)", x=CUBE),
    Case("gt.argsort(x, 'batch', True)", "x.argsort(0, True)", x=CUBE),
    *(
        same(f"x.sort(dim=-1, descending={descending}, stable=True)", x=x)
        for x in (TIES, NANS, SCALAR, EMPTY, bools("2 5"), ints("2 9", -3, 3, dtype="int16"))
        for descending in (False, True)
    ),
    Case("gt.topk(x, 2, 'seq')", "x.topk(2, 1)", x=CUBE),
    same("x.topk(3, -1, largest=False)", x=CUBE),
    same("x.topk(2, 1)", x=NANS),
    same("x.topk(0, 1)", x=CUBE),
    # Searching and counting
    same("gt.searchsorted(s, x)", s=exact([-1.0, 0.0, 0.0, 1.0, 3.0]), x=TIES),
    same("gt.searchsorted(s, x, side='right')", s=exact([-1.0, 0.0, 0.0, 1.0, 3.0]), x=NANS),
    *(
        same(f"gt.searchsorted(s, x, right={right})", s=exact([[1.0, 1, 3], [-INF, 0, 0]]), x=x)
        for x in (TIES, NANS)
        for right in (False, True)
    ),
    same("gt.searchsorted(s, 3)", s=exact([1, 3, 5])),
    same("gt.searchsorted(s, x)", s=ints("0"), x=ints("2")),
    same("gt.bincount(x)", x=ints("seq=9", 0, 5, dtype="uint8")),
    Case("x.bincount(w, 7)", "w.new_zeros(7).index_add(0, x, w)", x=ints("9", 0, 5), w=floats("9")),
    same("x.bincount(minlength=2)", x=ints("0")),
    same("gt.unique(x)", x=ints("3 4", -2, 3)),
    same("x.unique(return_inverse=True, return_counts=True)", x=ints("row=3 4", -2, 3)),
    same("x.unique(return_counts=True)", x=exact([2.0, NAN, 1.0, 2.0, INF], grad=False)),
    same("x.unique(return_inverse=True)", x=bools("5")),
    same("x.unique(return_inverse=True)", x=ints("")),
    same("x.unique(return_counts=True)", x=ints("0")),
    same("gt.multinomial(x, 3)", x=floats("batch=2 vocab=5", 0.1, 2), random=True),
    same("x.multinomial(7, True)", x=floats("5", 0.1, 2), random=True),
    # Norms
    same("x.norm(), x.norm('fro', (0, 2))", x=CUBE),
    same("x.norm(inf, 1)", x=exact([[3.0, -3.0, 1.0], [0.0, 0.0, 0.0]])),
    same("x.norm(2, 1)", x=EMPTY),
    same("x.norm()", x=SCALAR),
    Case("gt.normalize(x, dim='seq')", "F.normalize(x, dim=1)", x=CUBE),
    Case("gt.normalize(x, 1, dim=(0, 2))", "F.normalize(x, 1, (0, 2))", x=CUBE),
    Case("gt.normalize(x, dim=1, eps=0.5)", "F.normalize(x, dim=1, eps=0.5)", x=ZEROS),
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
    # Products
    same("gt.dot(x, y)", x=floats("feature=3"), y=floats("3")),
    same("gt.mm(x, y)", x=floats("batch=2 3"), y=floats("3 out=4")),
    same("gt.bmm(x, y)", x=CUBE, y=floats("2 feature=4 5")),
    same("gt.outer(x, y)", x=floats("seq=3"), y=floats("seq=3")),
    same("x.outer(y)", x=ints("seq=3"), y=floats("2")),
    *(same("gt.trace(x)", x=x) for x in (floats("3 3"), floats("2 4"), floats("4 2"), EMPTY)),
    same("x.trace()", x=ints("3 3", dtype="int32")),
]
