"""The differentiating transforms, alone and composed, and modules as functions of their state."""

import warnings
from itertools import product

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten.errors import ArgumentError, GradientError, ShapeError
from gradten.func import (
    functional_call,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    stack_module_state,
    vjp,
    vmap,
)


def randn(*shape, **options):
    return gt.randn(*shape, dtype=gt.float64, **options)


def assert_close(actual, expected, tolerance=1e-9):
    expected = expected.detach().numpy() if isinstance(expected, gt.Tensor) else expected
    np.testing.assert_allclose(actual.detach().numpy(), expected, tolerance, tolerance)


@pytest.fixture(autouse=True)
def seeded():
    gt.manual_seed(0)


def slope(function):
    return lambda x: jvp(function, (x,), (gt.ones_like(x),))[1]


def pulled(function):
    return lambda x: vjp(function, x)[1](gt.ones_like(x))[0]


def mapped(function):
    return lambda x: grad(lambda y: vmap(function)(y.expand(2)).mean())(x)


DERIVATIVES = [grad, slope, pulled, jacrev, jacfwd, mapped]


@pytest.mark.parametrize(("outer", "inner"), list(product(DERIVATIVES, repeat=2)))
def test_any_two_compose(outer, inner):
    x = randn(3, requires_grad=True)
    second = vmap(outer(inner(lambda t: (2 * t).sin())))(x)
    assert_close(second, -4 * (2 * x).sin())
    second.sum().backward()
    assert_close(x.grad, -8 * (2 * x).cos())
    # The inner derivative must not see the outer argument, although both have one value.
    assert outer(lambda a: a * inner(lambda b: a + b)(a))(gt.tensor(3.0)).item() == 1
    assert outer(lambda a: a * inner(lambda b: a * b)(a))(gt.tensor(3.0)).item() == 6


def test_argnums_nests_and_aux():
    x, w = randn(feature=3), {"a": randn(3), "b": [randn(()), randn(2)]}

    def function(x, label, w, *, power):
        return (x * w["a"]).sum() + w["b"][0] ** power, {"label": label, "x": x * 2}

    (of_w, of_x), (_, aux) = grad_and_value(function, (-1, 0), True)(x, "one", w, power=2)
    assert of_x.names == ("feature",)
    assert_close(of_x, w["a"])
    assert_close(of_w["b"][0], 2 * w["b"][0])
    assert not of_w["b"][1].any()
    assert aux["label"] == "one"
    assert not any(each.requires_grad for each in (aux["x"], of_x, x))


def test_no_grad_inside_and_outside():
    def function(x):
        with gt.no_grad():
            square = x * x
        return x - square

    x = gt.tensor(3.0, requires_grad=True)
    for transform in DERIVATIVES:
        assert transform(function)(x).item() == 1
        with gt.no_grad():
            found = transform(lambda t: t * t)(x)
        assert (found.item(), found.requires_grad) == (6, False)
    assert x.grad is None


@pytest.mark.parametrize(
    "transform", [jacrev, jacfwd, lambda *a, **k: jacrev(*a, **k, chunk_size=2)]
)
def test_jacobians_of_nests(transform):
    x, w = randn(feature=3), randn(out=2, feature=3)
    found, aux = transform(lambda x, w: ({"y": w @ x, "c": x[:1] * 0}, [x]), (0, 1), has_aux=True)(
        x, w
    )
    assert found["y"][1].names == ("out", "out", "feature")
    assert_close(found["y"][0], w)
    assert_close(found["y"][1], np.eye(2)[:, :, None] * x.numpy())
    assert found["c"][1].shape == (1, 2, 3)
    assert_close(aux[0], x)
    found["c"][1].add_(1)


def test_hessian_of_a_quadratic_form():
    a, x, y = randn(3, 2), randn(3), randn(2)
    (xx, xy), (yx, _) = hessian(lambda x, y: x @ a @ y + x @ x, (0, 1))(x, y)
    assert_close(xx, 2 * np.eye(3))
    assert_close(xy, a)
    assert_close(yx, a.T)


def test_vjp_can_be_called_again_and_mapped():
    x = randn(3)
    y, pull_back = vjp(gt.exp, x)
    expected = y.diag()
    y += 1
    assert_close(vmap(pull_back)(gt.eye(3, dtype=gt.float64))[0], expected)
    assert_close(jacrev(lambda v: pull_back(v)[0])(x), expected)


def test_jvp_of_integers_and_constants_is_zero():
    x = randn(3)
    _, (of_index, of_constant) = jvp(lambda t: (t.argmax(), x), (x,), (x,))
    assert of_index.item() == 0
    assert of_constant.tolist() == [0, 0, 0]


def test_a_complex_gradient_follows_backward():
    z = gt.tensor([1 + 2j])
    assert grad(lambda z: z.abs().square().sum())(z).tolist() == pytest.approx([2 + 4j])
    assert jvp(lambda z: z * z, (z,), (gt.tensor([1j]),))[1].tolist() == [-4 + 2j]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: grad(gt.sin)(x), ShapeError, "grad: the function must return a scalar"),
        (lambda x: grad(lambda x: (x.sum(), x))(x), ArgumentError, "has_aux=True"),
        (lambda x: grad(gt.sum, has_aux=True)(x), ArgumentError, r"\(result, aux\)"),
        (lambda x: grad(gt.sum, 1)(x), ArgumentError, "argnums has 1"),
        (lambda x: grad(gt.sum, (0, -1))(x), ArgumentError, "twice"),
        (lambda x: grad(gt.sum)(x.long()), GradientError, "float dtype, got int64"),
        (lambda x: grad(gt.sum)(1.0), ArgumentError, r"args\[0\] must be a tensor"),
        (lambda x: grad(lambda x: x.add_(1).sum())(x), GradientError, r"writes to args\[0\]"),
        (lambda x: jacrev(gt.argmax)(x), GradientError, "jacrev: result must have a float"),
        (lambda x: jacrev(gt.sin)(x.cfloat()), GradientError, "got complex64"),
        (lambda x: jvp(gt.sin, x, x), ArgumentError, "primals must be a tuple"),
        (lambda x: jvp(gt.sin, (x,), x), ArgumentError, "arrange tangents like primals"),
        (lambda x: jvp(gt.sin, (x,), (x[:2],)), ShapeError, r"tangents\[0\]"),
        (lambda x: jvp(lambda _: x, (x,), (x,), strict=True), GradientError, "does not depend"),
        (lambda x: vjp(gt.sin, x)[1](x.sum()), ShapeError, "cotangents"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(gt.ones(3))


class Tied(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
        self.second.weight = self.first.weight
        self.scales = ([gt.parameter(gt.ones(()))], nn.ParameterList([gt.parameter(gt.ones(()))]))
        self.calls = gt.buffer(gt.zeros(()))

    def forward(self, x, *, penalty=0):
        self.calls = self.calls + 1
        y = self.second(self.first(x)) * self.scales[0][0] * self.scales[1][0]
        return y + penalty * sum(p.sum() for p in self.parameters())


def test_functional_call_replaces_and_restores():
    net, x = Tied(), gt.ones(2)
    before = net.state_dict(), list(net.parameters())
    state = {"first.weight": 2 * gt.eye(2), "scales.0.0": gt.tensor(3.0)}
    state |= {"scales.1.0": gt.tensor(5.0), "calls": gt.tensor(7.0)}
    assert functional_call(net, state, x, strict=True).tolist() == [60, 60]
    assert functional_call(net, state, (x,), {"penalty": 1}).tolist() == [72, 72]
    assert state["calls"].item() == 9
    assert_close(functional_call(net, state, x, tie_weights=False), net.second(2 * x) * 15, 1e-6)
    with pytest.raises(ShapeError):
        functional_call(net, state, gt.ones(3))
    assert all(a is b for a, b in zip(net.parameters(), before[1], strict=True))
    assert net.calls.item() == 0
    assert_close(functional_call(net, before[0], x), net(x))


@pytest.mark.parametrize(
    ("state", "options", "message"),
    [
        ({"first.wieght": gt.eye(2)}, {}, "did you mean 'first.weight'"),
        ({"first.weight": gt.eye(2), "second.weight": gt.eye(2)}, {}, "are tied"),
        (({"calls": gt.ones(())}, {"calls": gt.ones(())}), {}, "more than one"),
        ({"calls": gt.ones(())}, {"strict": True}, "no tensor is given for 'first.weight'"),
        ({"calls": 1}, {}, "must be a tensor"),
    ],
)
def test_functional_call_refuses(state, options, message):
    with pytest.raises(ArgumentError, match=message):
        functional_call(Tied(), state, gt.ones(2), **options)


def test_a_module_may_convert_the_given_tensors():
    class Widened(nn.Module):
        def __init__(self):
            self.weight, self.mask = gt.parameter(gt.ones(2)), gt.buffer(gt.ones(2, dtype=gt.bool))

        def forward(self, x):
            return (self.weight.to(x.dtype) * self.mask.to(x.dtype)) @ x

    def output(weight, mask):
        return functional_call(Widened(), {"weight": weight, "mask": mask}, gt.ones(2).double())

    slopes = vmap(grad(output), (None, 0))(gt.ones(2), gt.eye(2).bool())
    assert (slopes.tolist(), slopes.requires_grad) == ([[1, 0], [0, 1]], False)


def test_an_ensemble_trains_as_its_members_do():
    models = [nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).to(gt.float64) for _ in range(3)]
    parameters, buffers = stack_module_state(models)
    x = randn(5, 3)
    y = vmap(lambda p, b: functional_call(models[0], (p, b), x))(parameters, buffers)
    y.sin().sum().backward()
    for index, model in enumerate(models):
        model(x).sin().sum().backward()
        assert_close(parameters["0.weight"].grad[index], model[0].weight.grad)
        assert_close(buffers["1.running_var"][index], model[1].running_var)
    with pytest.raises(ArgumentError, match="training mode"):
        stack_module_state([models[0], models[1].eval()])


def per_example_gradients(net):
    def loss(parameters, x, label):
        return gt.cross_entropy(functional_call(net, parameters, x[None]), label[None], 1)

    return vmap(grad(loss), (None, 0, 0))


def test_transforms_are_replayed_when_compiled():
    net = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Tanh(), nn.Linear(4, 2))
    plain = per_example_gradients(net)
    compiled = gt.compile(plain)
    with warnings.catch_warnings(action="error"):
        for _ in range(4):
            parameters = {name: gt.randn_like(p) for name, p in net.named_parameters()}
            arguments = parameters, gt.randn(5, 3), gt.randint(0, 2, 5)
            for name, expected in plain(*arguments).items():
                assert_close(compiled(*arguments)[name], expected, 1e-5)


@pytest.mark.parametrize("transform", [grad, jacrev, jacfwd, hessian])
def test_backward_passes_through_a_compiled_transform(transform):
    net = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1)).to(gt.float64)
    plain = vmap(transform(lambda x: net(x).sum()))

    def step(x):
        return gt.grad(plain(x).square().sum(), net[0].weight)

    compiled, compiled_step, inner = gt.compile(plain), gt.compile(step), gt.compile(net)
    with warnings.catch_warnings(action="error"):
        for _ in range(3):
            x = randn(5, 2)
            assert_close(gt.grad(compiled(x).square().sum(), net[0].weight), step(x))
            assert_close(compiled_step(x), step(x))
            assert_close(transform(lambda x: inner(x).sum())(x[0]), plain(x)[0])
            net[0].weight.data.mul_(0.9)


@pytest.mark.parametrize("transform", [grad, jacrev, jacfwd, hessian])
@pytest.mark.parametrize(
    "leave", [lambda x: gt.tensor(np.sin(x.numpy())), lambda x: gt.tensor([x[0], x[1]])]
)
def test_a_function_that_leaves_for_numpy_is_refused(transform, leave):
    x, other = gt.ones(2), gt.ones(2, requires_grad=True)
    with pytest.raises(gt.TransformError, match=r"numpy: \w+ cannot pass through"):
        transform(lambda x: leave(x * 2).sum())(x)
    slope = grad(lambda x: (x * leave(x.detach()) * leave(other * 2)).sum())(x)
    assert gt.allclose(slope, leave(x) * leave(x * 2))


def test_autograd_grad_takes_a_batch_of_seeds():
    x, unused = gt.tensor([1.0, 2.0], requires_grad=True), gt.ones(1, requires_grad=True)
    options = {"create_graph": True, "allow_unused": True, "is_grads_batched": True}
    jacobian, nothing = gt.autograd.grad(x**3, (x, unused), gt.eye(2), **options)
    assert (jacobian.tolist(), nothing) == ([[3, 0], [0, 12]], None)
    assert gt.grad(jacobian.sum(), x).tolist() == [6, 12]
