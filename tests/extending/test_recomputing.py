"""`checkpoint` gives the results and gradients of a plain call, in less memory."""

import copy
import tracemalloc

import pytest

import gradten as gt
from gradten import nn
from gradten._compile.calling import CompileWarning
from gradten.utils.checkpoint import checkpoint, checkpoint_sequential


def _plain(function, *args):
    return function(*args)


def _outcome(wrap, model, x, loss=lambda y: y.square().sum()):
    model, x = copy.deepcopy(model), x.clone().requires_grad_()
    gt.manual_seed(0)
    result = wrap(model, x)
    between = gt.rand(2)
    loss(result).backward()
    tensors = [result, between, gt.rand(2), x.grad, *model.buffers()]
    return [each.tolist() for each in (*tensors, *(p.grad for p in model.parameters()))]


class Scratch(nn.Module):
    """Writes in place, to its input's copy and to its own state, and has a generator."""

    def __init__(self):
        self.layer, self.generator = nn.Linear(4, 4), gt.Generator(1)
        self.register_buffer("scale", gt.ones(4))

    def forward(self, x):
        y = self.layer(x * self.scale).tanh().clone()
        self.scale += 1
        y[:, :2] *= self.scale[:2]
        y += gt.randn(4, generator=self.generator)
        return (y.relu_() * self.scale).sin()


MODELS = {
    "dropout and batch norm": lambda: nn.Sequential(
        nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(4, 2)
    ),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.3),
    "spectral norm": lambda: nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 4)), nn.GELU()),
    "writes": Scratch,
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "wrap", [checkpoint, lambda f, x: checkpoint(lambda x: checkpoint(f, x * 1).sin().asin(), x)]
)
def test_values_gradients_state_and_random_draws_are_those_of_a_plain_call(name, wrap):
    model, x = MODELS[name](), gt.randn(6, 4)
    plain = _plain if wrap is checkpoint else lambda f, x: f(x * 1).sin().asin()
    assert _outcome(wrap, model, x) == _outcome(plain, model, x)


def test_later_changes_to_what_the_block_read_do_not_change_the_gradient():
    x, factor, powers = gt.ones(1, requires_grad=True), gt.tensor([2.0]), [3]
    y = checkpoint(lambda: (x * factor + 1) ** powers[0])
    factor.zero_()
    powers[0] = 1
    assert gt.grad(y.sum(), x).tolist() == [54.0]


def test_second_derivatives_pass_through():
    x = gt.randn(3, dtype=gt.float64, requires_grad=True)
    assert gt.testing.gradgradcheck(lambda x: checkpoint(lambda y: y.exp().sin() * y, x), x)


def _memory(run):
    """What a step holds after its forward pass, and at most, in activations of the test."""
    blocks = [nn.Sequential(*[nn.Tanh() for _ in range(8)]) for _ in range(8)]
    x = gt.randn(4096, requires_grad=True)
    run(blocks, x).sum().backward()
    tracemalloc.start()
    try:
        loss = run(blocks, x).sum()
        held = tracemalloc.get_traced_memory()[0]
        loss.backward()
        return held / (4 * 4096), tracemalloc.get_traced_memory()[1] / (4 * 4096)
    finally:
        tracemalloc.stop()


def test_activations_are_dropped():
    def each_block(blocks, x):
        for block in blocks:
            x = checkpoint(block, x)
        return x

    plain = _memory(lambda blocks, x: nn.Sequential(*blocks)(x))
    single = _memory(each_block)
    in_segments = _memory(lambda blocks, x: checkpoint_sequential(blocks, 8, x))
    nested = _memory(lambda blocks, x: checkpoint(each_block, blocks, x))
    assert plain[0] > 64
    assert max(single[1], in_segments[1]) < plain[1] / 2
    assert nested[0] < single[0] < plain[0] / 3


@pytest.mark.parametrize("name", ["dropout and batch norm", "transformer"])
def test_a_compiled_training_step_may_have_a_checkpoint(name):
    def losses(wrap, prepare):
        model = copy.deepcopy(original)
        optimizer = gt.optim.SGD(model.parameters(), lr=0.1)

        @prepare
        def step(x):
            optimizer.zero_grad()
            (loss := wrap(model, x).sin().mean()).backward()
            optimizer.step()
            return loss.detach()

        gt.manual_seed(0)
        return [step(gt.randn(6, 4)).item() for _ in range(5)]

    original = MODELS[name]()
    expected = losses(_plain, lambda step: step)
    assert losses(checkpoint, gt.compile) == pytest.approx(expected, abs=1e-5)


def test_a_compiled_forward_pass_keeps_its_checkpoint_and_runs_plainly():
    compiled, x = gt.compile(lambda x: checkpoint(lambda: x.exp().sin())), gt.zeros(1)
    with pytest.warns(CompileWarning, match="checkpoint"):
        compiled(x.requires_grad_())
    assert gt.grad(compiled(x).sum(), x).item() == pytest.approx(0.5403023)


def test_bad_arguments_are_refused():
    with pytest.raises(gt.ArgumentError, match="pass it uncalled"):
        checkpoint(gt.ones(1), gt.ones(1))
    with pytest.raises(gt.ArgumentError, match="from 1 to 1, got 2"):
        checkpoint_sequential([nn.ReLU()], 2, gt.ones(1))


def test_the_transforms_pass_through_from_either_side():
    func, x, w = gt.func, gt.randn(3, 2), gt.randn(2)

    def outcomes(wrap):
        def loss(w, x):
            return wrap(lambda: (x * w.exp().sin()).tanh()).square().sum()

        mapped = func.vmap(loss, (None, 0))
        yield func.vmap(func.grad(loss), (None, 0))(w, x)
        yield func.grad(lambda w: wrap(mapped, w, x).sum())(w)
        yield func.hessian(loss)(w, x)

    assert all(map(gt.allclose, outcomes(checkpoint), outcomes(_plain)))
