"""`@gt.custom_op`: a user's forward, backward and rule."""

import subprocess
import sys
import weakref
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pytest

import gradten as gt
from gradten import Float, Int64, Tensor, rules
from gradten._rules.common.table import RULES
from gradten._spec.grammar import parse_shape
from gradten.testing import gradcheck
from tests.ops.running import compiled


def leaf(*shape, device="cpu", **named):
    keywords = {"dtype": gt.float64, "device": device, "generator": gt.Generator(sum(shape))}
    return gt.randn(*shape, requires_grad=True, **keywords, **named)


def affine_backward(gradient, result, x, w, bias, *, scale):
    return scale * gradient @ w.T, scale * x.T @ gradient, gradient.sum(0)


@gt.custom_op(backward=affine_backward)
def affine(
    x: Float[Tensor, "rows inner"],
    w: Float[Tensor, "inner out"],
    bias: Float[Tensor, "out"] | None = None,
    *,
    scale: float = 1.0,
) -> Float[Tensor, "rows out"]:
    """A product by way of NumPy."""
    assert not (x.requires_grad)
    assert not (w.requires_grad)
    assert not (gt.is_grad_enabled())
    y = scale * x.numpy() @ w.numpy() + (0 if bias is None else bias.numpy())
    return gt.from_numpy(y, device=x.device)


def doubling(backward):
    @gt.custom_op(backward=backward)
    def double(x: Float[Tensor, "row column"]) -> Float[Tensor, "row column"]:
        return 2 * x

    return double


@pytest.mark.parametrize("path", ["numpy", "numba", "cuda"])
def test_gradients_on_each_path(path, request):
    place = request.getfixturevalue("device") if path == "cuda" else "cpu"
    x, w, bias = leaf(2, 3, device=place), leaf(3, 2, device=place), leaf(2, device=place)
    with compiled() if path == "numba" else nullcontext():
        assert gradcheck(lambda x, w, b: affine(x, w, bias=b, scale=3), [x, w, bias])
        assert gradcheck(affine, [x, w])


def test_the_signature_is_checked_and_gives_the_names():
    assert affine(leaf(batch=2, d=3), leaf(d=3, e=4)).names == ("batch", "e")
    assert (affine.__name__, affine.__doc__) == ("affine", "A product by way of NumPy.")
    with pytest.raises(gt.ShapeError, match=r"^affine: "):
        affine(leaf(2, 3), leaf(4, 4))
    with pytest.raises(gt.ArgumentError, match="affine: missing a required argument: 'w'"):
        affine(leaf(2, 3))


def test_quoted_annotations_see_the_enclosing_function():
    Vector = Float[Tensor, "n"]

    @gt.custom_op(backward=lambda g, y, x: g)
    def same(x: "Vector") -> "Vector":
        return x

    with pytest.raises(gt.ShapeError):
        same(gt.ones(2, 2))


def test_the_result_has_a_gradient_if_a_float_input_has():
    x, w = leaf(2, 3), leaf(3, 4)
    assert not affine(x.detach(), w.detach()).requires_grad
    assert gt.grad(affine(x.detach(), w).sum(), w).shape == (3, 4)
    with gt.no_grad():
        y = affine(x, w)
    with pytest.raises(gt.GradientError, match="no graph"):
        y.sum().backward()

    @gt.custom_op(backward=lambda g, y, x: None)
    def whole(x: Float[Tensor, "n"]) -> Int64[Tensor, "n"]:
        return x.long()

    assert not whole(leaf(2)).requires_grad


def test_backward_runs_once_a_pass_and_none_is_zero():
    calls = []

    def backward(gradient, result, *terms):
        calls.append(len(terms))
        return [gradient, None, 2 * gradient]

    @gt.custom_op(backward=backward)
    def total(*terms: Float[Tensor, "n"]) -> Float[Tensor, "n"]:
        return terms[0] + 2 * terms[2]

    a, b = leaf(1), leaf(1)
    y = total(a, b, a)
    assert gt.grad(y, a, 10 * gt.ones_like(y), retain_graph=True).tolist() == [30]
    y.backward(gt.ones_like(y))
    assert (a.grad.tolist(), b.grad.tolist(), calls) == ([3], [0], [3, 3])


def test_sparse_operands():
    @gt.custom_op(backward=lambda g, y, a, b: (3 * g, None))
    def triple(a: Tensor, b: Tensor) -> Tensor:
        return 3 * a

    a, b = (gt.parameter(gt.eye(2).to_sparse()) for _ in range(2))
    triple(a, b).to_dense().sum().backward()
    assert a.grad.layout is b.grad.layout is gt.Sparse
    assert [x.grad.to_dense().sum().item() for x in (a, b)] == [6, 0]


def test_saved_values_are_watched_and_freed():
    x, w = leaf(2, 3), leaf(3, 4)
    y = affine(x, w).sum()
    w.assign(w + 1)
    with pytest.raises(gt.GradientError, match="affine needs was overwritten by assign"):
        y.backward()
    hidden = x + 1
    memory = weakref.ref(hidden._value.data)
    y = affine(hidden, w).sum()
    del hidden
    assert memory() is not None
    y.backward()
    assert memory() is None
    with pytest.raises(gt.GradientError, match="freed"):
        y.backward()


def test_writes_in_the_backward_function_reach_nothing_of_the_callers():
    def backward(gradient, result, x):
        for each in (gradient, result, x):
            each.exp_()
        return gradient

    x, seed = gt.zeros(1, requires_grad=True), gt.ones(1)
    y = gt.custom_op(backward=backward)(lambda x: x.exp())(x)
    y.backward(seed)
    assert (x.tolist(), y.tolist(), seed.tolist()) == ([0], [1], [1])


def test_a_write_in_the_forward_function_lands_or_is_refused():
    @gt.custom_op(backward=lambda gradient, result, x, total: (gradient, None))
    def tally(x: Tensor, total: Tensor) -> Tensor:
        total += x
        return x * 1

    x, total = gt.ones(1, requires_grad=True), gt.ones(1)
    tally(x, total)
    with pytest.raises(gt.GradientError, match="writes to total, which has a gradient"):
        tally(total, x)
    assert (x.tolist(), total.tolist()) == ([1], [2])


@pytest.mark.parametrize(
    ("gradients", "error", "words"),
    [
        (lambda g: (g, g), gt.GradientError, r"2 values for 1 tensor argument \(x\)"),
        (lambda g: g.sum(0), gt.ShapeError, "wrong gradient for x: shapes differ"),
        (lambda g: g.T, gt.ShapeError, "wrong gradient for x"),
        (lambda g: g.float(), gt.DTypeError, "expected float64, got float32"),
        (lambda g: g.numpy(), gt.ArgumentError, "must be a tensor, got ndarray"),
    ],
)
def test_a_wrong_gradient_is_refused(gradients, error, words):
    x = leaf(2, 2)
    with pytest.raises(error, match=f"^double: backward returned .*{words}"):
        doubling(lambda g, y, x: gradients(g))(x).sum().backward()
    assert x.grad is None


def test_a_gradient_on_another_device_is_refused(device):
    with pytest.raises(gt.DeviceError, match=r"double: .*expected device cuda"):
        doubling(lambda g, y, x: g.cpu())(leaf(2, 2, device=device)).sum().backward()


def test_no_gradient_is_lost_silently():
    weight, custom = leaf(2), gt.custom_op(backward=lambda g, y, x: g)
    with pytest.raises(gt.GradientError, match="a tensor with a gradient that is no argument"):
        custom(lambda x: x * weight)(leaf(2))
    with pytest.raises(gt.ArgumentError, match="x holds a tensor"):
        custom(lambda x: x[0])([weight])
    with pytest.raises(gt.ArgumentError, match="a tensor or a tuple of tensors, got ndarray"):
        custom(lambda x: x.numpy())(weight)


def test_bad_definitions_are_refused_at_once():
    for backward in (None, lambda g, x: g):
        with pytest.raises(gt.ArgumentError, match=r"double: backward .* \(gradient, result, x\)"):
            doubling(backward)
    with pytest.raises(gt.ArgumentError, match="expected a function"):
        gt.custom_op(backward=print)(np.exp)


@pytest.fixture
def tile(monkeypatch):
    """An operation with a registered rule, and the values of `times` that the rule has seen."""
    monkeypatch.setitem(RULES, "project.ops.tile", None)
    seen = []

    @rules.rule_for("project.ops.tile")
    def rule(x, times=2):
        seen.append(times)
        rules.require_dtype(x, rules.FLOATS, "x")
        last = rules.axis_at(x.shape, rules.position(x.shape, -1))
        size = rules.multiply(rules.as_size(times), last.size)
        return x.shaped((*x.shape[:-1], rules.Axis("tiled", size)))

    def backward(gradient, result, x, times):
        return gradient.reshape(*x.shape[:-1], times, -1).sum(-2)

    @gt.custom_op(backward=backward, rule=rule)
    def tile(x: Tensor, times: int = 2) -> Tensor:
        return gt.from_numpy(np.tile(x.numpy(), times))

    return tile, seen


def test_a_rule_is_cached_and_names_the_result(tile):
    operation, seen = tile
    x = leaf(batch=2, feature=3)
    for _ in range(2):
        y = operation(x, times=3)
    assert (y.shape, y.names, seen) == ((2, 9), ("batch", "tiled"), [3])
    assert gradcheck(operation, x)


def test_a_rule_refuses_before_the_forward_runs(tile):
    with pytest.raises(gt.DTypeError, match=r"tile: x must have a float dtype.*\n +x +int64\[1\]"):
        tile[0](gt.tensor([1]))
    tile[0](gt.ones(1), 1)
    for times in (True, 1.0):
        with pytest.raises(gt.ShapeError, match="tile: a size must be an int"):
            tile[0](gt.ones(1), times)


def test_the_checker_finds_the_same_rule(tile):
    rule = RULES["project.ops.tile"]
    x = rules.Spec(shape=parse_shape("*batch d"))
    assert rules.show_shape(rule(x, times=3).shape) == "[*batch, tiled=3*d]"
    assert rule(rules.Spec()) is None


@pytest.mark.parametrize(
    ("rule", "error", "words"),
    [
        (lambda x: rules.Spec(shape=()), gt.ShapeError, "does not fit the rule: shapes differ"),
        (lambda x: rules.Spec(dtype=rules.BOOLS), gt.DTypeError, "does not fit the rule"),
        (lambda x: x, gt.GradientError, "rules.combine"),
        (lambda x: None, gt.ArgumentError, "must return a Spec"),
        (lambda input: input, gt.ArgumentError, "parameter input"),
        (lambda x, k: x, gt.ArgumentError, "k needs the default 1"),
        ("n -> n", gt.ArgumentError, "must be a function"),
    ],
)
def test_a_wrong_rule_is_reported(rule, error, words):
    def add(x, y, k=1):
        return x + y

    custom = gt.custom_op(backward=lambda g, z, x, y, k: (g, g), rule=rule)
    with pytest.raises(error, match=f"(?s)^add: .*{words}"):
        custom(add)(leaf(2).detach(), leaf(2))


def test_a_rule_may_leave_dims_unchecked_and_sees_plain_values():
    seen = []

    def rule(x, options=()):
        seen.append(dict(options))
        return x.shaped([rules.Group(), rules.Axis("kept", None)])

    @gt.custom_op(backward=lambda g, y, x, **options: g, rule=rule)
    def same(x, **options):
        return x

    y = same(gt.ones(a=1, b=2), dtype=gt.int8, sizes=[np.int64(1)], table=np.ones(2))
    assert y.names == ("a", "kept")
    assert seen == [{"dtype": {gt.int8}, "sizes": (1,), "table": rules.Unknown(np.ndarray)}]


def test_rule_for_needs_the_operations_full_name(tile):
    for name in ("relu", "a..b", None):
        with pytest.raises(gt.ArgumentError, match="expected a name such as"):
            rules.rule_for(name)
    with pytest.raises(gt.ArgumentError, match="registered for tile"):
        gt.custom_op(backward=lambda g, y, x: g, rule=RULES["project.ops.tile"])(lambda x: x)


def test_writing_a_rule_needs_no_array_library():
    code = "import sys, gradten.rules, gradten.formula; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


class Polar(NamedTuple):
    radius: Float[Tensor, "n"]
    is_outside: gt.Bool[Tensor, "n"]
    square: Float[Tensor, "n"]


def test_an_operation_may_have_several_results():
    calls = []

    def backward(gradient, result, x, y):
        calls.append(gradient)
        weight = gradient.radius / result.radius + 2 * gradient.square
        return weight * x, weight * y

    @gt.custom_op(backward=backward, rule=lambda x: (x, gt.rules.Spec(), x))
    def polar(x: Float[Tensor, "n"], y: Float[Tensor, "n"]) -> Polar:
        square = x * x + y * y
        return Polar(square.sqrt(), square > 1, square)

    x, y = (gt.tensor([v], dtype=gt.float64, requires_grad=True) for v in (3.0, 4.0))
    result = polar(x, y)
    assert [each.requires_grad for each in result] == [True, False, True]
    assert gt.grad((result.radius + result.square).sum(), x).item() == pytest.approx(0.6 + 6)
    assert len(calls) == 1
    assert gt.grad(polar(x, y).radius.sum(), y).item() == pytest.approx(0.8)
    assert gt.autograd.gradgradcheck(polar, (x, y))
