"""Gradients of gradients."""

import numpy as np
import pytest
from scipy import special

import gradten as gt
from gradten._core.dispatch import Derivative, Joint, Op, Plan, apply
from gradten._rules.common.table import Rule
from tests.nn.layers import each_row
from tests.ops.running import flat


def leaf(values, dtype=gt.float64):
    return gt.tensor(values, dtype=dtype, requires_grad=True)


def derivative(function, x, order=2):
    y = function(x)
    for _ in range(order):
        y = gt.grad(y.sum(), x, create_graph=True, materialize_grads=True)
    return y.numpy()


def test_any_order():
    assert [derivative(lambda x: x**4, leaf(2.0), n) for n in range(6)] == [16, 32, 48, 48, 24, 0]


def test_a_gradient_has_a_gradient_exactly_if_it_was_asked_for():
    x = gt.ones(feature=2, requires_grad=True)
    constant = gt.grad(x.sum(), x, create_graph=True)
    assert (constant.requires_grad, constant.names) == (True, ("feature",))
    assert not gt.grad(x.sum(), x).requires_grad
    with pytest.raises(gt.GradientError, match="does not depend on inputs"):
        gt.grad(constant.sum(), x)


def test_backward_accumulates_in_the_graph_until_a_plain_pass():
    x = leaf(3.0)
    y = x**3
    y.backward(create_graph=True)
    y.backward(create_graph=True)
    assert (x.grad.item(), gt.grad(x.grad, x, retain_graph=True).item()) == (54, 36)
    x.grad.backward()
    assert (x.grad.item(), x.grad.requires_grad) == (90, False)


def test_a_write_between_the_passes_gives_no_wrong_value():
    w, x = leaf([[2.0]]), leaf([[3.0]])
    slope = gt.grad((x @ w).sum(), x, seed := leaf(1.0), create_graph=True)
    w.assign(w * 100)
    assert gt.grad(slope.sum(), seed).item() == 2


def test_products_with_zeros():
    x = leaf([0.0, 0.0, 3.0])
    assert derivative(gt.prod, x).tolist() == [3, 3, 0]
    assert derivative(lambda x: x.cumprod(0), x).tolist() == [4, 4, 0]


@pytest.mark.parametrize("function", [gt.silu, gt.mish, gt.softplus, gt.logsigmoid, gt.sigmoid])
def test_far_from_zero_it_vanishes(function):
    np.testing.assert_allclose(derivative(function, leaf([-200, 200], gt.float32)), 0, atol=1e-30)


def test_the_trigamma_function():
    values = np.array([-7.3, -0.5, 1e-3, 0.49, 0.5, 1, 6.5, 1e4])
    expected = special.polygamma(1, values)
    np.testing.assert_allclose(derivative(gt.lgamma, leaf(values)), expected, rtol=1e-12)


def _squaring(backward):
    @gt.custom_op(backward=backward)
    def squared(x):
        return gt.from_numpy(x.numpy() ** 2)

    return squared


def test_a_custom_backward_of_operations_is_differentiated():
    assert gt.testing.gradgradcheck(_squaring(lambda g, y, x: 2 * g * y / x), leaf([1.0, 3.0]))


_OPAQUE = Op(Rule("backward", lambda g, x: g), lambda *_: Plan(lambda g, x: 2 * g * x))
_PLAIN = Derivative(lambda g, x: apply(_OPAQUE, (g, x)), (0,))
_JOINT = Joint(lambda g, wanted, x: [apply(_OPAQUE, (g, x))], (0,))


def _fused(*derivatives, joint=None):
    op = Op(Rule("squared", lambda x: x), lambda *_: Plan(np.square, *derivatives, joint=joint))
    return lambda x: apply(op, (x,))


@pytest.mark.parametrize(
    "function",
    [
        _squaring(lambda g, y, x: g * gt.from_numpy(2 * x.numpy())),
        _squaring(lambda g, y, x: gt.vjp(gt.square, x, g)[1]),
        _fused(_PLAIN),
        _fused(joint=_JOINT),
    ],
)
def test_a_backward_that_leaves_the_graph_is_refused_only_when_it_is_differentiated(function):
    x = leaf([3.0])
    slope = gt.grad((function(x) + x**3).sum(), x, create_graph=True)
    assert slope.tolist() == [33]
    with pytest.raises(gt.GradientError, match="squared cannot be differentiated twice"):
        slope.sum().backward()


def test_a_fused_backward_falls_back_on_its_composition():
    function = _fused(joint=_JOINT._replace(composed=lambda x: x * x))
    assert derivative(lambda x: function(x**2), leaf([2.0])).tolist() == [48]


def test_gradgradcheck_finds_a_wrong_second_derivative():
    function, x = _squaring(lambda g, y, x: 2 * g * x.detach()), leaf([3.0])
    assert gt.testing.gradcheck(function, x)
    assert not gt.testing.gradgradcheck(function, x, raise_exception=False)
    with pytest.raises(gt.GradientError, match=r"^gradgradcheck: the gradient of input 0"):
        gt.testing.gradgradcheck(function, x)


def test_create_graph_is_a_bool():
    with pytest.raises(gt.ArgumentError, match="create_graph must be True or False"):
        leaf(1.0).backward(create_graph="yes")


# With `scale_grad_by_freq`, what is returned is no true gradient.
@each_row(lambda row: not row.random and "by_freq" not in row.source)
def test_each_layers_hessian_against_differences_in_one_direction(row):
    layer, inputs = row.layer().to(gt.float64), row.inputs(dtype="float64")
    given = [x for x in flat(list(inputs.values())) if getattr(x, "requires_grad", False)]
    leaves = [*{id(x): x for x in given}.values(), *layer.parameters()]
    steps = [gt.randn(x.shape, dtype=gt.float64) for x in leaves]

    def slopes(create):
        loss = sum(
            y.sin().sum() for y in flat(layer(**inputs)) if y is not None and y.requires_grad
        )
        return [g.to_dense() for g in gt.grad(loss, leaves, create_graph=create)]

    along = sum((g * step).sum() for g, step in zip(slopes(True), steps, strict=True))
    exact, sides = gt.grad(along, leaves, materialize_grads=True), []
    for distance in (1e-6, -2e-6):
        for x, step in zip(leaves, steps, strict=True):
            x.assign(x + distance * step)
        sides.append(slopes(False))
    for product, above, below in zip(exact, *sides, strict=True):
        expected = (above - below).numpy() / 2e-6
        np.testing.assert_allclose(product.to_dense().numpy(), expected, rtol=1e-4, atol=1e-5)
