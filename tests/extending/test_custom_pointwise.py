"""`@gt.pointwise`: a user's formula, its derived gradient, and mistakes in writing one."""

import copy
import math
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from scipy import special

import gradten as gt
from gradten import formula
from gradten._backend.cpu import numba_pointwise
from gradten._backend.cuda import pointwise
from gradten._rules.common.table import load_rules
from gradten._rules.common.values import Repeated, Unknown
from gradten._spec import dtypes
from gradten._spec.grammar import parse_shape
from gradten._spec.spec import Spec
from gradten.testing import gradcheck
from tests.ops.running import compiled


@gt.pointwise
def swish(x, beta=1.0):
    """A gated line."""
    return x * formula.sigmoid(beta * x)


def leaf(values, device="cpu", names=None):
    return gt.tensor(values, dtype=gt.float64, requires_grad=True, device=device, names=names)


def slopes(function, values):
    x = leaf(values)
    return gt.grad(function(x).sum(), x).tolist()


@pytest.mark.parametrize("path", ["numpy", "numba", "cuda"])
def test_values_and_gradients_on_each_path(path, request):
    place = request.getfixturevalue("device") if path == "cuda" else "cpu"
    a, b = np.array([[-2.0, 0.0, 0.5], [3.0, -800.0, 800.0]]), np.array([1.0, 0.5, 2.0])
    x, beta = leaf(a, place, ("batch", None)), leaf(b, place, ("feature",))
    with compiled() if path == "numba" else nullcontext():
        y = swish(x, beta)
        assert (y.names, y.device) == (("batch", "feature"), place)
        np.testing.assert_allclose(y.numpy(), a * special.expit(a * b), 1e-14)
        assert gradcheck(swish, [x, beta])


@pytest.mark.parametrize("dtype", [gt.float32, gt.float16, gt.bfloat16])
def test_numbers_and_defaults_take_the_tensors_dtype(dtype):
    x = gt.ones(1, dtype=dtype)
    for y, expected in [(swish(x), 1), (swish(x, np.int64(2)), 2), (swish(1, x), 1)]:
        assert y.dtype is dtype
        assert y.item() == pytest.approx(special.expit(expected), rel=1e-2)


_ORACLES = {
    "sigmoid": special.expit,
    "erfinv": special.erfinv,
    "softplus": partial(np.logaddexp, 0),
    "round": round,
    "sign": np.sign,
}


@pytest.mark.parametrize(
    "name", sorted(set(formula.__all__) - {"Expression", "atan2", "maximum", "minimum", "where"})
)
def test_each_function(name):
    values = [1.2, 2.7] if name == "acosh" else [0.2, 0.7]
    operation = gt.pointwise(getattr(formula, name))
    oracle = _ORACLES.get(name) or getattr(math, name)
    assert operation(leaf(values)).tolist() == pytest.approx([oracle(v) for v in values])
    assert gradcheck(operation, leaf(values))


@pytest.mark.parametrize(
    "text",
    [
        "(a + b) * (1 - a) / (2 + b) - 3 / a + -b * +a",
        "a**2 + a**-3 + a**7 + b**1 + b**0 + b**1.5 + b**20 + 2**a + b**a",
        "a // b + a % b + 2 // b + 2 % b + abs(a)",
        "(a < b) * a + (a >= 0.3) * 2 + (a == 0.4) * 4 + (b != 0.9) * 8 + (0.5 <= b) * 16",
        "where((a > 0) & (b > 0.5) | (a < -1), a * b, maximum(a, b) + minimum(a * a, 0.1))",
        "atan2(a, b) + np.float32(2) * a + a * np.float64(3)",
    ],
)
def test_operators_mean_what_numpys_do(text):
    a, b = np.array([-1.3, -0.2, 0.45, 1.7]), np.array([0.3, 0.95, 0.6, 1.45])
    operation = gt.pointwise(lambda a, b: eval(text, {**vars(formula), "np": np, "a": a, "b": b}))
    expected = eval(text, {**vars(np), "np": np, "a": a, "b": b})
    np.testing.assert_allclose(operation(leaf(a), leaf(b)).numpy(), expected)
    assert gradcheck(operation, [leaf(a), leaf(b)])


def test_equality_is_a_condition():
    sinc = gt.pointwise(lambda x: formula.where(x == 0, 1, formula.sin(x) / x))
    assert sinc(leaf([0.0])).tolist() == [1]
    assert gt.pointwise(lambda x: ~(x != 2))(gt.tensor([1.0, 2.0])).tolist() == [0, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: formula.where(x > 0, formula.sqrt(x), 0),
        lambda x: formula.sqrt(formula.maximum(x, 0)),
        lambda x: formula.where(x > 9, 0, formula.where(x > 0, (x * formula.sqrt(x)) / x, 0)),
    ],
)
def test_the_side_not_taken_adds_no_nan(function):
    assert slopes(gt.pointwise(function), [-1.0, 4.0]) == [0, 0.25]


def test_softplus_has_its_slope_at_zero_and_far_out():
    assert slopes(gt.pointwise(formula.softplus), [-1e4, 0.0, 1e4]) == [0, 0.5, 1]


def test_an_unused_input_broadcasts_and_gets_zeros():
    a, b = leaf([1.0]), leaf([2.0, 3.0])
    y = gt.pointwise(lambda a, b: a)(a, b)
    assert y.tolist() == [1, 1]
    assert [g.tolist() for g in gt.grad(y.sum(), [a, b])] == [[2], [0, 0]]
    assert slopes(gt.pointwise(lambda x: 5), [1.0]) == [0]


def test_given_derivatives_replace_the_derived():
    product = gt.pointwise(lambda a, b: a * b, derivatives=[lambda a, b: -b, None])
    a, b = leaf(2.0), leaf(3.0)
    assert [g.item() for g in gt.grad(product(a, b), [a, b])] == [-3, 2]


def test_a_long_iteration_stays_cheap():
    @gt.pointwise
    def root(x):
        guess = x
        for _ in range(400):
            guess = (guess + x / guess) / 2
        return guess

    assert root(leaf([4.0])).tolist() == [2]
    assert slopes(root, [4.0]) == pytest.approx([0.25])


def test_namesakes_do_not_share_a_kernel():
    with compiled():
        results = [gt.pointwise(lambda x, *, k=k: x + k)(gt.ones(1)).item() for k in (1, 2)]
    assert results == [2, 3]


def test_no_name_reaches_a_kernel(monkeypatch):
    def private_name(secret):
        return secret * 2

    seen = []
    monkeypatch.setattr(
        "gradten._extending.formulas.formula_op", lambda rule, each: seen.append(each)
    )
    gt.pointwise(private_name)
    for each in [*seen, *seen[0].derivatives.values()]:
        reader = (pointwise.OperandReader("Adjacent", "float32"),) * len(each.inputs)
        text = pointwise.source(each, reader, "float32", "float32", 1, 1).definition
        text += numba_pointwise.render(each, ("float32",) * len(each.inputs), "float32", "float32")
        assert "private" not in text
        assert "secret" not in text


def test_it_looks_like_its_function():
    assert isinstance(swish, gt.Pointwise)
    assert (swish.__name__, swish.__doc__) == ("swish", "A gated line.")
    assert copy.deepcopy(swish) is swish


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x > 0 else -x, "cannot branch"),
        (lambda x: 1 if x == 0 else x, "cannot branch"),
        (lambda x: max(x, 0), "formula.maximum"),
        (lambda x: 0 < x < 1, "cannot branch"),
        (lambda x: math.exp(x), "formula.exp"),
        (lambda x: math.floor(x), "formula.exp"),
        (lambda x: np.exp(x), "formula.exp"),
        (lambda x: gt.sigmoid(x), "sigmoid works on tensors"),
        (lambda x: swish(x), "swish works on tensors"),
        (lambda x: x * gt.ones(1), "pass a tensor as another input"),
        (lambda x: gt.ones(1) * x, "pass a tensor as another input"),
        (lambda x: x + "1", "got str"),
        (lambda x: None, "must return one expression"),
        (lambda x: (x, x), "must return one expression"),
        (lambda: 1, "at least one"),
        (lambda x, *more: x, "fixed number of inputs"),
        (lambda x, mode="a": x, "the default of mode must be a number"),
        (3, "expected a function"),
    ],
)
def test_a_bad_formula_is_refused_at_once(function, words):
    with pytest.raises(gt.ArgumentError, match=words):
        gt.pointwise(function)


@pytest.mark.parametrize(
    ("derivatives", "words"),
    [
        (lambda a, b: 1, "1 derivative for 2 inputs"),
        ([None, lambda a: 1], "a function of 2 inputs"),
        ([None, 1.0], "a function of 2 inputs"),
        ([None, lambda a, b: math.exp(a)], "formula.exp"),
    ],
)
def test_bad_derivatives_are_refused(derivatives, words):
    with pytest.raises(gt.ArgumentError, match=words):
        gt.pointwise(derivatives=derivatives)(lambda a, b: a * b)


def test_bad_calls_name_the_formula():
    x = gt.ones(seq=2)
    for inputs, error, words in [
        ((), gt.ArgumentError, "expected 1 to 2 inputs, got 0"),
        ((x, 1, 2), gt.ArgumentError, "expected 1 to 2 inputs, got 3"),
        ((1.0,), gt.ArgumentError, "at least one operand must be a tensor"),
        ((x, "a"), gt.ArgumentError, "expected a tensor or a number"),
        ((x.long(),), gt.DTypeError, "input must have a float dtype"),
        ((x, x.double()), gt.DTypeError, "dtypes differ"),
        ((x, gt.ones(3)), gt.ShapeError, r"sizes differ(.|\n)*inputs\[1\] +float32\[3\]"),
    ]:
        with pytest.raises(error, match=f"swish: {words}"):
            swish(*inputs)


def test_the_rule_on_symbolic_specs():
    rule = load_rules()["Pointwise.__call__"]
    x, row = (Spec(False, dtype=dtypes.FLOATS, shape=parse_shape(s)) for s in ("*batch d", "d"))
    assert rule(inputs=(x, row, Unknown(float))) == x
    for inputs in (Repeated(x), (row, Repeated(x))):
        assert (rule(inputs).rank, rule(inputs).gradient) == (None, None)


def test_the_formula_follows_the_state_that_it_reads():
    settings = {"scale": 2.0, "squares": False}

    @gt.pointwise
    def scaled(x):
        return (x * x if settings["squares"] else x) * settings["scale"]

    compiled = gt.compile(lambda x: scaled(x))
    for scale, squares in (2.0, False), (2.0, False), (5.0, False), (0.5, True), (2.0, False):
        settings.update(scale=scale, squares=squares)
        for function in scaled, compiled, compiled:
            y, slope = gt.vjp(function, gt.tensor(3.0))
            assert (y.item(), slope.item()) == (scale * 3 ** (1 + squares), scale * 6**squares)


def test_a_number_that_keeps_changing_needs_no_new_kernel(monkeypatch):
    from gradten._extending import formulas

    made, make, held = [], formulas.formula_op, [1.0]
    monkeypatch.setattr(formulas, "formula_op", lambda *given: made.append(1) or make(*given))
    cooled = gt.pointwise(lambda x: formula.exp(x / held[0]))
    x = gt.tensor(1.0, dtype=gt.float64, requires_grad=True)
    for held[0] in np.linspace(1.5, 3.3, 80).tolist():
        slope = gt.grad(cooled(x), x, create_graph=True)
        assert gt.grad(slope, x).item() == pytest.approx(np.exp(1 / held[0]) / held[0] ** 2)
    assert len(made) == 2


def test_a_function_whose_state_cannot_be_watched_runs_at_each_call():
    numbers, scale = iter(range(9)), gt.tensor(1.0)
    counting = gt.pointwise(lambda x: x + next(numbers))
    reading = gt.pointwise(lambda x: x * scale.item(), derivatives=lambda x: scale.item())
    for n in range(1, 4):
        scale.fill_(n)
        assert counting(gt.zeros()).item() == n
        assert [y.item() for y in gt.vjp(reading, gt.ones())] == [n, n]


def test_an_unchanged_function_does_not_run_again(monkeypatch):
    from gradten._extending import formulas

    factor = [2]
    doubled = gt.pointwise(lambda x: formula.sin(x) * np.sqrt(factor[0]) ** 2)
    monkeypatch.setattr(formulas, "trace", None)
    assert doubled(gt.ones()).item() == pytest.approx(2 * np.sin(1))
