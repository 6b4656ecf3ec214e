"""The transforms pass through custom operations, hooks and checkpoints."""

import numpy as np
import pytest

import gradten as gt
from gradten.autograd import functional
from gradten.errors import TransformError
from gradten.func import grad, hessian, jacfwd, jacrev, vmap


class Pair(gt.autograd.Function):
    """Two results, of which one is saved, and a batched tensor in an attribute."""

    @staticmethod
    def forward(ctx, x, w):
        y = (x * w).exp()
        ctx.save_for_backward(x, w, y)
        ctx.sign = x.sign()
        return y, x.abs()

    @staticmethod
    def backward(ctx, of_y, of_size):
        x, w, y = ctx.saved_tensors
        return of_y * y * w + of_size * ctx.sign, of_y * y * x


@gt.custom_op(backward=lambda g, y, x, w: (g * (1 - y * y) * w, g * (1 - y * y) * x))
def squash(x: gt.Float[gt.Tensor, "n"], w: gt.Float[gt.Tensor, "n"]) -> gt.Float[gt.Tensor, "n"]:
    return (x * w).tanh()


def hooked(x, w):
    y = x * w
    if y.requires_grad:
        y.register_hook(lambda g: g * gt.ones(len(g), dtype=g.dtype))
    return y.sin()


def checkpointed(x, w):
    return gt.utils.checkpoint.checkpoint(lambda x: (x * w).sin().exp(), x)


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        (lambda x, w: gt.mul(*Pair.apply(x, w)), lambda x, w: (x * w).exp() * x.abs()),
        (squash, lambda x, w: (x * w).tanh()),
        (hooked, lambda x, w: (x * w).sin()),
        (checkpointed, lambda x, w: (x * w).sin().exp()),
    ],
)
def test_values_and_gradients_of_two_orders(function, plain):
    x = gt.randn(4, 3, dtype=gt.float64, requires_grad=True, generator=gt.Generator(0))
    w = gt.tensor([0.5, -1.0, 0.3], dtype=gt.float64, requires_grad=True)

    def findings(f):
        y = vmap(f, (0, None))(x, w)
        first = gt.grad(y.sum(), (x, w), create_graph=True)
        second = gt.grad(sum(g.square().sum() for g in first), (x, w))
        each = vmap(grad(lambda *given: f(*given).sum(), 1), (0, None))(x, w)
        matrices = [vmap(t(f), (0, None))(x, w) for t in (jacrev, jacfwd, hessian)]
        return y, *first, *second, each, gt.grad(each.square().sum(), x), *matrices

    for actual, expected in zip(findings(function), findings(plain), strict=True):
        np.testing.assert_allclose(actual.detach().numpy(), expected.detach().numpy(), 1e-9, 1e-12)


def test_a_checkpoint_around_vmap():
    x = gt.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    y = gt.utils.checkpoint.checkpoint(lambda x: vmap(gt.prod)(x * 2).sum(), x)
    assert gt.grad(y, x).tolist() == [[8, 4], [16, 12]]


class InNumPy(gt.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return gt.from_numpy(x.detach().numpy() * 2)

    @staticmethod
    def backward(ctx, gradient):
        return gt.from_numpy(gradient.detach().numpy() * 2)


def test_a_function_that_reads_values_is_named_or_looped_over():
    x = gt.ones(2)
    for transform in (vmap, jacrev):
        with pytest.raises(TransformError, match="numpy: vmap cannot pass through"):
            transform(InNumPy.apply)(x)
    with pytest.raises(TransformError, match="jvp: the forward mode cannot pass through InNumPy"):
        gt.func.jvp(InNumPy.apply, (x,), (x,))
    assert functional.jacobian(InNumPy.apply, x).tolist() == [[2, 0], [0, 2]]
