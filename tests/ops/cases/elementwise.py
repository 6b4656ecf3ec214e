from functools import partial

from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints

_VALUES = [0.0, -0.0, 1.0, -1.0, -2.5, 0.5, 3.0, INF, -INF, NAN]
_EDGES = exact(_VALUES)
_ROWS = exact([_VALUES] * len(_VALUES))
_COLUMNS = exact([[value] * len(_VALUES) for value in _VALUES])
_MATRIX = partial(floats, "batch=2 feature=3")


def _same(call, module="torch", **operands):
    """PyTorch spells it alike."""
    return Case(call, call.replace("gt.", f"{module}."), **operands)


_DOMAINS = {
    **dict.fromkeys(["sin", "cos", "atan", "sinh", "cosh", "asinh", "erf", "erfc"], (-3, 3)),
    **dict.fromkeys(["square", "exp2", "expm1"], (-3, 3)),
    **dict.fromkeys(["tan", "asin", "acos", "atanh", "erfinv", "log1p"], (-0.9, 0.9)),
    **dict.fromkeys(["rsqrt", "reciprocal", "log2", "log10", "lgamma"], (0.2, 4)),
    **dict.fromkeys(["floor", "ceil", "trunc", "round", "frac", "sign"], (-3, 3)),
    "acosh": (1.2, 4),
    "logit": (0.1, 0.9),
}
_ACTIVATIONS = ["silu", "softplus", "logsigmoid", "mish", "relu6", "hardsigmoid", "softsign"]
_BINARY = ["maximum", "minimum", "atan2", "logaddexp", "xlogy", "remainder", "fmod"]
# Where PyTorch's gradient is NaN and ours is 0, the reference passes none on.
_AT_EDGES = {
    "logaddexp": "x.where(x != -inf, x.detach()).logaddexp(y.where(y != -inf, y.detach()))",
    "xlogy": "x.xlogy(y.where((x != 0) | (y != 0), y.detach()))",
}


def _functions():
    for name, domain in _DOMAINS.items():
        yield _same(f"gt.{name}(x)", x=_MATRIX(*domain))
        # At -0.0, the sign of PyTorch's slope of logit depends on the place in the tensor.
        yield _same(f"x.{name}()", x=exact([0.0, *_VALUES[2:]]) if name == "logit" else _EDGES)
        yield _same(f"(x.{name}(), y.{name}())", x=floats("", *domain), y=floats("0 2"))
    for name in _ACTIVATIONS:
        # PyTorch's slope of hardsigmoid is a float32 in every dtype.
        reference = "(F.relu6(x + 3) / 6)" if name == "hardsigmoid" else f"F.{name}(x)"
        for x in (floats("batch=2 9", -7, 7), exact([0.0, -0.0, -3, 3, 6, 20, 21, -100, 100])):
            yield Case(f"gt.{name}(x)", reference, x=x)
        yield _same(f"gt.{name}(x)", "F", x=exact([INF, -INF, NAN], grad=False))
    for name in _BINARY:
        yield _same(f"gt.{name}(x, y)", x=_MATRIX(), y=floats("3", 0.5, 2))
        yield Case(f"x.{name}(y)", _AT_EDGES.get(name, f"x.{name}(y)"), x=_ROWS, y=_COLUMNS)
        yield _same(f"x.{name}(y)", x=floats("0 1"), y=floats("", 0.5, 2))


def _limits():
    x, low, high = _MATRIX(), floats("3", -1, 0.5), floats("2 1", -0.5, 1)
    yield _same("gt.clamp(x, -1, 0.5)", x=x)
    yield _same("gt.clamp(x, low, high)", x=x, low=low, high=high)
    yield _same("(x.clip(min=low), x.clip(max=high))", x=x, low=low, high=high)
    yield _same("(gt.clamp_min(x, low), gt.clamp_max(x, high))", x=x, low=low, high=high)
    yield _same("(x.clamp(0, 1), x.clamp(1, 0), x.clamp(min=0.5), x.clamp(max=0.5))", x=_EDGES)
    yield _same("(x.clamp_min(y), x.clamp_max(y))", x=_ROWS, y=_COLUMNS)
    yield _same(
        "x.clamp(low, high)",
        x=exact([[[0.0, 1.0, 2.0, NAN]] * 3] * 3),
        low=exact([[[0.0], [1.0], [2.0]]] * 3),
        high=exact([[[0.0]], [[1.0]], [[2.0]]]),
    )
    yield _same("(x.clamp(-2, 3), x.clamp_min(0), x.clamp_max(0))", x=ints("9", dtype="int8"))
    yield Case("(gt.maximum(x, 0.5), gt.minimum(1, x))", "(x.clamp_min(0.5), x.clamp_max(1))", x=x)
    for make in (ints, bools):
        yield _same("(gt.maximum(x, y), gt.minimum(x, y))", x=make("2 5"), y=make("5"))
    yield _same("gt.masked_fill(x, m, -inf)", x=x, m=bools("feature=3"))
    yield _same("x.masked_fill(m, v)", x=x, m=bools("2 1"), v=floats(""))
    yield _same("x.masked_fill(m, 2)", x=_EDGES, m=bools("10"))
    yield _same("x.masked_fill(m, 2)", x=floats(""), m=bools(""))
    yield _same("x.masked_fill(m, 2**62 + 1)", x=ints("2 4"), m=bools("2 named=4"))
    yield _same("x.masked_fill(m, True)", x=bools("2 4"), m=bools("4"))
    yield _same("gt.nan_to_num(x, 1.0, 2.0, -3.0)", x=_EDGES)
    yield _same("x.nan_to_num()", x=_EDGES, half=False)
    yield _same("x.nan_to_num()", x=ints("3"))
    for name in ("tril", "triu"):
        yield _same(f"gt.{name}(x)", x=floats("batch=2 row=3 column=4"))
        yield _same(f"[x.{name}(k) for k in (-9, -1, 1, 2, 9)]", x=floats("4 3"))
        yield _same(f"x.{name}()", x=_ROWS)
        yield _same(f"(x.{name}(), y.{name}(1))", x=bools("3 3"), y=ints("2 200", dtype="int8"))
        yield _same(f"(x.{name}(), y.{name}())", x=floats("0 2 2"), y=floats("2 0"))


def _logic():
    for name in ("logical_and", "logical_or", "logical_xor"):
        yield _same(f"gt.{name}(x, y)", x=bools("batch=4 1"), y=bools("4 feature=5"))
        yield _same(f"x.{name}(y)", x=exact([[0.0], [0.5], [NAN]]), y=exact([0, 256, 2**40]))
    yield _same("gt.logical_not(x)", x=bools("6"))
    yield _same("(x.logical_not(), n.logical_not())", x=_EDGES, n=ints("6", 0, 3))
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
        yield _same(f"gt.{name}(x, y)", x=ints("batch=2 5"), y=ints("5"))
    yield _same("gt.bitwise_not(x)", x=ints("5"))
    for make in (bools, partial(ints, low=0, high=256, dtype="uint8")):
        yield _same("(x & y, x | y, x ^ y, ~x)", x=make("3 8"), y=make("8"))
    yield _same("(x & 6, 6 & x, 1 | x, -1 ^ x)", x=ints("8", dtype="int16"))
    yield _same("(x & True, False | x, True ^ x)", x=bools("8"))
    for x in (_EDGES, ints("batch=3"), bools("")):
        yield _same("(gt.isnan(x), x.isinf(), x.isfinite())", x=x)
    yield _same("gt.isclose(x, y, 0.5, 0.25)", x=_ROWS, y=_COLUMNS)
    yield _same("x.isclose(y, equal_nan=True)", x=_ROWS, y=_COLUMNS)
    yield _same(
        "x.isclose(y, 0, 200)", x=exact([-128, 0], dtype="int8"), y=exact(127, dtype="int8")
    )
    yield _same("(gt.allclose(x, x + 1e-9), x.allclose(y), x.allclose(y, atol=9))", **_pair())
    yield _same("(gt.equal(x, x), x.equal(x + 1), x.equal(y))", **_pair())
    yield _same("(x.equal(x), x.allclose(x), y.equal(y))", x=_EDGES, y=floats("0"))


def _pair():
    return {"x": _MATRIX(1, 2), "y": floats("3", 3, 4)}


def _creation():
    x = _MATRIX()
    yield _same("gt.zeros_like(x)", x=x)
    yield _same("gt.ones_like(x, dtype=gt.int8)", x=x)
    yield _same("gt.full_like(x, 2.5)", x=x)
    yield _same("(gt.full_like(x, 3), gt.ones_like(m))", x=ints(""), m=bools("0 2"))
    yield _same("(x.new_zeros(2, 3), x.new_ones((2,)), x.new_full((1, 2), 7))", x=x)
    yield Case("x.new_zeros(2, seq=3, dtype=gt.bool)", "torch.zeros(2, 3).bool()", x=ints("1"))
    yield _same("gt.linspace(-1, 2, 7)")
    yield _same(
        "(gt.linspace(3, 5, 1), gt.linspace(0, 1, 0), gt.linspace(1, 0, 4, dtype=gt.float64))"
    )
    yield _same("gt.rand_like(x)", x=x, random=True)
    yield _same("gt.randn_like(x, dtype=gt.float64)", x=ints("2 3"), random=True)
    yield _same("(gt.randint_like(x, 5), gt.randint_like(n, 2, 5))", x=x, n=ints("2"), random=True)
    yield _same("(gt.randperm(5), gt.randperm(0, dtype=gt.int32))", random=True)
    yield _same("gt.bernoulli(p)", p=exact([0.0, 1.0], ["batch"], grad=False))
    yield _same("gt.normal(x, y)", x=_MATRIX(grad=False), y=exact([0.0] * 3, grad=False))
    yield _same("gt.normal(2.0, y)", y=floats("3", 1, 2, grad=False), random=True)
    yield _same("gt.normal(2.0, 3.0, (2, 3))", random=True)


CASES = [
    *_functions(),
    *_limits(),
    *_logic(),
    *_creation(),
    _same("(x.sin(), x.cos())", x=exact([1e4, -1e5, 3e6, 2.0**100]), half=False),
    _same("x.lgamma()", x=floats("9", -2.9, -2.1), slack=10),
    _same("x.logit(0.25)", x=exact([*_VALUES, 0.25, 0.75])),
    _same("gt.softplus(x, 2, 1.0)", "F", x=floats("9")),
    _same("gt.softplus(x, -0.5)", "F", x=floats("9")),
    _same("gt.relu6(x)", "F", x=ints("9")),
    _same("x.round()", x=exact([0.5, 1.5, 2.5, -0.5, -1.5, 2.0**23 + 1]), half=False),
    _same("(x.round(decimals=2), x.round(decimals=-1))", x=floats("9", -50, 50), half=False),
    _same("(x.floor(), x.ceil(), x.trunc(), x.round(), x.sign())", x=exact([2**62 + 1, 0, -3])),
    _same("(x.sign(), n.square())", x=ints("4", 0, 3, dtype="uint8"), n=ints("4")),
    # PyTorch has no gradient for this step.
    _same("gt.floor_divide(x, y)", x=_MATRIX(grad=False), y=floats("3", 0.2, 1, grad=False)),
    Case("x // y", None, x=_MATRIX(), y=floats("3", 0.2, 1)),
    _same("x // y", x=exact(_ROWS.values, grad=False), y=exact(_COLUMNS.values, grad=False)),
    _same("x // 0.1", x=exact([1.0, -1.0], grad=False), half=False),
    _same("(x // y, x % y, x.fmod(y))", x=ints("9 1"), y=exact([-4, -1, 1, 3])),
    _same("(x // 3, x % -3, 7 // x, 7 % x)", x=ints("9", 1, 99, dtype="int8")),
    _same("(x // 16, x % 16)", x=ints("9", 0, 256, dtype="uint8")),
    _same("x % 0.75", x=_MATRIX()),
    _same("gt.lerp(x, y, w)", x=_MATRIX(), y=floats("3"), w=floats("2 1", -1, 2)),
    _same("(x.lerp(y, 0), x.lerp(y, 1), x.lerp(y, 0.25))", x=_MATRIX(), y=floats("")),
    _same("(gt.clone(x), +x, x.positive(), x.contiguous(), x.T.contiguous())", x=_MATRIX()),
    _same("(x.clone(), x.contiguous(), y.contiguous())", x=ints(""), y=bools("0 2")),
    _same("x.clone()", x=floats("2 3", sparse=True)),
    _same("(x.float(), x.double(), x.long(), x.int(), x.bool(), x.cpu())", x=_MATRIX()),
    _same("(x.half(), x.bfloat16())", x=ints("batch=3")),
    _same("(x.type_as(n), n.type_as(x))", x=_MATRIX(), n=ints("2")),
]
