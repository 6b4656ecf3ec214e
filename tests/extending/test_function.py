"""`autograd.Function`: its errors, its memory, and its use under `gt.compile` and dry runs."""

import gc
import weakref

import pytest

import gradten as gt
from gradten._compile.calling import CompileWarning
from gradten.autograd.function import Function, once_differentiable


def _with_backward(backward):
    class Scale(Function):
        @staticmethod
        def forward(ctx, x, factor):
            return x * factor

    Scale.backward = staticmethod(backward)
    return Scale.apply


@pytest.mark.parametrize(
    ("backward", "error", "words"),
    [
        (lambda ctx, g: g, gt.GradientError, "1 value for 2 arguments"),
        (lambda ctx, g: (g, None, g), gt.GradientError, "3 values for 2 arguments"),
        (lambda ctx, g: (g, g), gt.GradientError, "argument 1, which is no tensor"),
        (lambda ctx, g: (g.sum(), None), gt.ShapeError, "a wrong gradient for argument 0"),
        (lambda ctx, g: (g.mT, None), gt.ShapeError, "a wrong gradient for argument 0"),
        (lambda ctx, g: (g.numpy(), None), gt.ArgumentError, "must be a tensor, got ndarray"),
    ],
)
def test_a_wrong_gradient_is_refused_and_changes_no_grad(backward, error, words):
    x = gt.ones(batch=2, feature=2, requires_grad=True)
    with pytest.raises(error, match=f"^Scale: backward returned .*{words}"):
        (_with_backward(backward)(x, 2.0) + x).sum().backward()
    assert x.grad is None


@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (once_differentiable(lambda ctx, g: (2 * g, None)), "once_differentiable"),
        (lambda ctx, g: (gt.from_numpy(2 * g.numpy()), None), "out of the graph"),
    ],
)
def test_a_second_derivative_that_would_be_wrong_is_refused(backward, words):
    x = gt.ones(1, requires_grad=True)
    slope = gt.grad(_with_backward(backward)(x, 2.0).square().sum(), x, create_graph=True)
    assert slope.tolist() == [8.0]
    with pytest.raises(gt.GradientError, match=f"Scale cannot be differentiated twice.*{words}"):
        (slope + x).sum().backward()


class Waves(Function):
    @staticmethod
    def forward(ctx, x, scale):
        sine, cosine = x.sin(), x.cos()
        ctx.save_for_backward(sine, cosine)
        ctx.scale = scale
        return sine, cosine

    @staticmethod
    def backward(ctx, first, second):
        sine, cosine = ctx.saved_tensors
        return ctx.scale * (first * cosine - second * sine), None


def test_saved_results_are_freed_without_the_garbage_collector():
    gc.disable()
    try:
        results = Waves.apply(gt.zeros(3, requires_grad=True), 1.0)
        memory = weakref.ref(results[0]._value.data)
        del results
        assert memory() is None
    finally:
        gc.enable()


def test_a_gradient_may_be_differentiated_by_a_saved_result():
    x = gt.zeros((), requires_grad=True)
    sine, cosine = Waves.apply(x, 1.0)
    assert gt.grad(gt.grad(sine, x, create_graph=True), cosine).item() == 1


@pytest.mark.parametrize("whole_step", [False, True])
def test_a_compiled_call_follows_the_values_that_backward_gets(whole_step):
    scales = [1.0]

    def loss(x):
        return Waves.apply(x, scales[0])[0].sum()

    compiled = gt.compile(lambda x: gt.grad(loss(x), x)) if whole_step else gt.compile(loss)
    for scales[0] in (1.0, 1.0, 3.0, 3.0):
        x = gt.zeros(1, requires_grad=True)
        assert (compiled(x) if whole_step else gt.grad(compiled(x), x)).tolist() == scales


def test_a_tensor_in_an_attribute_of_ctx_is_never_replayed_stale():
    compiled = gt.compile(lambda x: Waves.apply(x, x.detach())[0].sum())
    with pytest.warns(CompileWarning, match="save_for_backward"):
        compiled(gt.zeros(1, requires_grad=True))
    x = gt.tensor([6.2831853], requires_grad=True)
    assert gt.grad(compiled(x), x).item() == pytest.approx(6.2831853)


def test_a_dry_run_gives_the_types():
    with gt.dry_run():
        x = gt.zeros(batch=3, device="cuda", requires_grad=True)
        Waves.apply(x, 1.0)[1].sum().backward()
        assert x.grad.names == ("batch",)


def test_the_transforms_pass_through():
    def ours(x):
        sine, cosine = Waves.apply(x, 1.0)
        return (sine * cosine.exp()).sum()

    def plain(x):
        return (x.sin() * x.cos().exp()).sum()

    func, x = gt.func, gt.randn(3, 2, dtype=gt.float64)
    for transform in (
        lambda f: func.vmap(func.grad(f)),
        lambda f: func.grad(lambda x: func.vmap(f)(x).square().sum()),
        lambda f: func.hessian(lambda x: func.vmap(f)(x).square().sum()),
        func.jacfwd,
    ):
        assert gt.allclose(transform(ours)(x), transform(plain)(x))


def test_a_nan_of_backward_is_traced_to_the_call():
    spoil = _with_backward(lambda ctx, g: (g * float("nan"), None))
    with pytest.raises(gt.AnomalyError, match=r"(?s)^Scale: .*spoil\(gt"), gt.detect_anomaly():
        spoil(gt.ones(1, requires_grad=True), 1.0).sum().backward()
