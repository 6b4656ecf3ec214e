"""The fused recurrent layers, against the same layers run step by step in float64."""

import copy
import math

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._backend.cpu import cpu_backend, numba_recurrent
from gradten._core.dispatch import clear_plans
from tests.backend.support import normal

LAYERS = {
    "lstm": nn.LSTM,
    "gru": nn.GRU,
    "tanh": nn.RNN,
    "relu": lambda *sizes, **options: nn.RNN(*sizes, nonlinearity="relu", **options),
}
STEPS = 11  # From 8 steps on, a layer of any size is fused.


@pytest.fixture(autouse=True)
def fused(monkeypatch):
    """The sizes of the fused kernels that were requested."""
    requested, request = [], numba_recurrent.recurrence
    monkeypatch.setattr(
        numba_recurrent, "recurrence", lambda *given: requested.append(given[1]) or request(*given)
    )
    clear_plans()
    gt.manual_seed(0)
    yield requested
    clear_plans()
    assert requested


def step_by_step(function, layer, *operands):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_backend, "COMPILE_FROM", math.inf)
        clear_plans()
        wide = [x.double() if x.dtype.is_floating_point else x for x in operands]
        found = function(copy.deepcopy(layer).double(), *wide)
    clear_plans()
    return found


def assert_same(function, layer, *operands, tolerance=2e-5):
    expected = step_by_step(function, layer, *operands)
    for found, wanted in zip(function(layer, *operands), expected, strict=True):
        assert found.dtype is operands[0].dtype
        wanted = wanted.detach().numpy()
        most = tolerance * np.abs(wanted).max()
        np.testing.assert_allclose(found.detach().double().numpy(), wanted, 0, most, False)


def results_and_gradients(layer, x, first, lengths=None, create_graph=False):
    x, first = gt.parameter(x), gt.parameter(first)
    is_lstm = isinstance(layer, nn.LSTM)
    output, last = layer(x, (first[0], first[1]) if is_lstm else first[0], lengths=lengths)
    results = [output, *last] if is_lstm else [output, last]
    pulls = [gt.tensor(normal(y.shape, seed=i)).to(y.dtype) for i, y in enumerate(results)]
    loss = sum((y * pull).sum() for y, pull in zip(results, pulls, strict=True))
    inputs = [x, first, *layer.parameters()]
    gradients = gt.autograd.grad(loss, inputs, create_graph=create_graph)
    if create_graph:
        gradients = gt.autograd.grad(sum(g.square().sum() for g in gradients), inputs)
    return [*results, *gradients]


@pytest.mark.parametrize("cell", LAYERS)
def test_layers_directions_and_sizes_beyond_a_vector_and_a_panel(cell):
    layer = LAYERS[cell](5, 75, num_layers=2, bidirectional=True, batch_first=True)
    assert_same(results_and_gradients, layer, gt.randn(9, STEPS, 5), gt.randn(2, 4, 9, 75))


@pytest.mark.parametrize("cell", LAYERS)
def test_padding_changes_nothing_and_may_hold_nan(cell):
    layer, x = LAYERS[cell](3, 6, bidirectional=True, bias=False), gt.randn(STEPS, 5, 3)
    x[4:, 1] = math.nan
    lengths = gt.tensor([9, 4, STEPS, 0, 1])
    assert_same(results_and_gradients, layer, x, gt.randn(2, 2, 5, 6), lengths)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_an_unbatched_sequence_and_its_second_derivatives(cell):
    def twice(*arguments):
        return results_and_gradients(*arguments, create_graph=True)

    layer = LAYERS[cell](3, 4, bidirectional=True)
    assert_same(twice, layer, gt.randn(STEPS, 3), gt.randn(2, 2, 4), gt.tensor(7))


@pytest.mark.parametrize(("dtype", "tolerance"), [(gt.bfloat16, 2e-2), (gt.float64, 1e-13)])
def test_other_dtypes(dtype, tolerance):
    operands = gt.randn(STEPS, 3, 5, dtype=dtype), gt.randn(2, 1, 3, 37, dtype=dtype)
    assert_same(results_and_gradients, nn.RNN(5, 37).to(dtype), *operands, tolerance=tolerance)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize(("batch", "size"), [(151, 40), (5, 430)])
def test_the_bits_are_the_same_on_any_number_of_threads_and_without_gradients(cell, batch, size):
    layer, lengths = LAYERS[cell](4, size, bidirectional=True), gt.randint(STEPS + 1, (batch,))
    x, first = gt.randn(STEPS, batch, 4), gt.zeros(2, 2, batch, size)
    before, found = gt.get_num_threads(), []
    try:
        for count in 1, 3:
            gt.set_num_threads(count)
            found.append(results_and_gradients(layer, x, first, lengths))
    finally:
        gt.set_num_threads(before)
    assert all(map(gt.equal, *found))
    with gt.no_grad():
        assert gt.equal(layer(x, lengths=lengths)[0], found[0][0])


def test_transforms_and_compiled_steps():
    layer, x = nn.GRU(2, 3), gt.randn(4, STEPS, 2)

    def transformed(layer, x):
        def run(x):
            return layer(x)[0]

        jacobian = gt.func.jacrev(lambda x: run(x)[-1])(x[0])
        return gt.func.vmap(run)(x), jacobian, gt.func.jvp(run, (x[0],), (x[1],))[1]

    assert_same(transformed, layer, x)

    def gradients(x):
        return gt.autograd.grad(layer(x)[0].square().sum(), list(layer.parameters()))

    compiled = gt.compile(gradients)
    for sequence in x:
        for found, wanted in zip(compiled(sequence), gradients(sequence), strict=True):
            np.testing.assert_allclose(found.numpy(), wanted.numpy(), 1e-5, 1e-6)


def test_a_dry_run_has_the_types_of_the_real_one():
    layer, x = nn.LSTM(2, 3, batch_first=True), gt.randn(batch=4, seq=STEPS, feature=2)
    with gt.dry_run():
        dry = layer(x)[0]
        dry.sum().backward()
    real = layer(x)[0]
    assert (dry.shape, dry.names) == (real.shape, real.names)
    assert real.view(-1, 3).shape == (4 * STEPS, 3)


def test_a_test_of_causality_blames_a_fused_layer_only_if_that_is_at_fault():
    x, layer = gt.randn(STEPS, 2, 3), nn.LSTM(3, 4, 2)
    gt.testing.assert_causal(layer, x, dim=0)
    with pytest.raises(gt.StructureError, match="LSTM"):
        gt.testing.assert_causal(nn.LSTM(3, 4, bidirectional=True), x, dim=0)
    with pytest.raises(gt.StructureError, match="flip"):
        gt.testing.assert_causal(lambda x: layer(x)[0].flip(0), x, dim=0)
