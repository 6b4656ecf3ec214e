"""Creation, conversions, names, moving dims, sums and products."""

from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints

_X = floats("batch=2 seq=3 feature=4")


def _same(call, **operands):
    """PyTorch spells it alike."""
    return Case(call, call.replace("gt.", "torch."), **operands)


_CREATION = [
    Case("gt.zeros(2, feature=3)", "torch.zeros(2, 3)"),
    Case("gt.zeros({'batch': 0, 'feature': 3})", "torch.zeros(0, 3)"),
    Case("gt.ones()", "torch.ones(())"),
    _same("gt.ones((2, 3), dtype=gt.int8)"),
    _same("gt.ones(2, dtype=gt.bfloat16, requires_grad=True)"),
    _same("(gt.full((2,), 7), gt.full((2,), 0.5), gt.full((), True), gt.full((1,), -inf))"),
    _same("gt.full((2, 1), 2**62 + 1)"),
    _same("gt.full((2,), 3, dtype=gt.float64)"),
    Case("gt.arange(5, name='seq')", "torch.arange(5)"),
    _same("(gt.arange(0), gt.arange(2, 9, 3), gt.arange(5, -1, -2), gt.arange(0, 1, 0.1))"),
    _same("gt.arange(3, dtype=gt.float64)"),
    _same("(gt.eye(3), gt.eye(2, 4, dtype=gt.int32), gt.eye(0))"),
    Case("gt.tensor([[1.0, 2]], names=('row', None))", "torch.tensor([[1.0, 2]])"),
    _same("(gt.tensor(3), gt.tensor([True]), gt.tensor([]), gt.tensor([[], []]), gt.tensor(nan))"),
    _same("gt.tensor([0.1], dtype=gt.float64)"),
    _same("gt.tensor(x)", x=floats("batch=2", grad=False)),
    Case("gt.from_numpy(x.to('cpu').numpy())", "torch.from_numpy(x.numpy())", x=ints("2 3")),
    Case("gt.rand(2, feature=3)", "torch.rand(2, 3)", random=True),
    _same("gt.randn(4, dtype=gt.float64, requires_grad=True)", random=True),
    Case("gt.randint(0, 5, batch=2, seq=3)", "torch.randint(0, 5, (2, 3))", random=True),
]

_CONVERSIONS = [
    _same("x.to(gt.float64)", x=_X),
    _same("x.to(gt.float16)", x=_X),
    _same("x.to(dtype=gt.bfloat16)", x=_X),
    _same("(x.to(gt.int32), x.to(gt.bool))", x=exact([-1.5, -0.5, 0.0, 2.5])),
    _same("(x.to(gt.float32), x.to(gt.uint8), x.to(gt.bool))", x=ints("7")),
    _same("x.to('cpu')", x=_X),
    _same("x.detach() * x", x=_X, smooth=False),
    Case("gt.parameter(x)", "x", x=floats("batch=2", grad=False)),
    _same("x.item()", x=exact([[0.5]])),
    _same("x.tolist()", x=ints("2 3")),
    Case("x.named('row', None)", "x", x=floats("2 feature=3")),
    Case("x.rename(seq='key')", "x", x=_X),
    Case("x.unnamed()", "x", x=_X),
    Case("x.unchecked('shape')", "x", x=_X),
    Case("x.unchecked_dim('seq')", "x", x=_X),
    Case("x.size('seq')", "x.size(1)", x=_X),
]

_MOVEMENT = [
    _same("gt.reshape(x, (6, 4))", x=_X),
    _same("x.reshape(2, -1)", x=_X),
    Case("x.reshape(batch=2, seq=3, head=2, channel=-1)", "x.reshape(2, 3, 2, -1)", x=_X),
    _same("x.reshape(())", x=floats("1 1")),
    _same("x.reshape(1, 1)", x=floats("")),
    _same("x.reshape(-1, 3)", x=floats("0 6")),
    _same("gt.flatten(x)", x=_X),
    Case("x.flatten('seq')", "x.flatten(1)", x=_X),
    _same("x.flatten(0, 1)", x=_X),
    _same("x.flatten(1, 1)", x=_X),
    _same("x.flatten()", x=floats("")),
    Case("gt.transpose(x, 'batch', 'feature')", "x.transpose(0, 2)", x=_X),
    _same("x.transpose(1, -2)", x=_X),
    _same("x.transpose(0, -1)", x=floats("")),
    _same("x.mT", x=_X),
    _same("x.T", x=ints("row=2 3")),
]

_REDUCTIONS = [
    case
    for name in ("sum", "mean")
    for case in (
        Case(f"gt.{name}(x, 'seq')", f"x.{name}(1)", x=_X),
        _same(f"x.{name}()", x=_X),
        _same(f"x.{name}(-1, keepdim=True)", x=floats("3 feature=37")),
        Case(f"x.{name}(('feature', 0))", f"x.{name}((2, 0))", x=_X),
        Case(f"x.{name}(keepdim=True)", f"x.{name}((0, 1, 2), keepdim=True)", x=_X),
        _same(f"(x.{name}(), x.{name}(0), x.{name}(-1, keepdim=True))", x=floats("")),
        _same(f"(x.{name}(), x.{name}(0), x.{name}(1))", x=floats("0 3")),
        _same(f"x.{name}(1)", x=exact([[INF, 1.0], [INF, -INF], [NAN, 0.0]])),
    )
] + [
    _same("x.sum(0)", x=bools("5 2")),
    _same("x.sum()", x=ints("9", 100, 127, dtype="int8")),
    _same("x.sum()", x=ints("9", 100, 255, dtype="uint8")),
]

_PRODUCTS = [
    _same("gt.matmul(x, y)", x=floats("batch=2 feature=3"), y=floats("feature=3 out=4")),
    *(
        _same("x @ y", x=floats(left), y=floats(right))
        for left, right in [
            ("3", "3"),
            ("3", "3 4"),
            ("2 3", "3"),
            ("3", "2 3 4"),
            ("2 4 3", "3"),
            ("batch=2 seq=4 3", "3 out=5"),
            ("4 3", "batch=2 3 5"),
            ("batch=2 1 4 3", "head=5 3 2"),
            ("2 0", "0 3"),
            ("0 2 3", "3 4"),
            ("0", "0"),
        ]
    ),
    _same("x.matmul(y)", x=ints("2 3"), y=ints("3 4")),
    _same("x @ x.mT", x=floats("2 3 4")),
    _same("x @ y", x=exact([[INF, 1.0], [NAN, 2.0]]), y=exact([[0.0, 1.0], [1.0, 1.0]])),
]

CASES = [*_CREATION, *_CONVERSIONS, *_MOVEMENT, *_REDUCTIONS, *_PRODUCTS]
