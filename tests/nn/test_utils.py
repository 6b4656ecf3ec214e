"""`nn.utils`: computed weights stay fresh, and survive copies, conversions and `gt.compile`."""

import copy
import pickle

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten.nn import utils
from gradten.nn.utils import parametrizations, parametrize


class Own(nn.Module):
    def __init__(self):
        self.weight = nn.Parameter(gt.randn(3, 2))

    def forward(self, x):
        return x @ self.weight.mT


class Squared(nn.Module):
    def forward(self, x):
        return x * x


each_form = pytest.mark.parametrize(
    "form",
    [
        *(utils.weight_norm, utils.spectral_norm),
        *(parametrizations.weight_norm, parametrizations.spectral_norm),
        lambda layer: parametrize.register_parametrization(layer, "weight", Squared()),
    ],
)


@each_form
def test_the_weight_follows_copies_conversions_and_loads(form):
    layer, other = form(nn.Linear(2, 3)).eval(), form(nn.Linear(2, 3)).eval()
    other.load_state_dict(layer.state_dict())
    for twin in (other, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert twin.weight.tolist() == layer.weight.tolist()
        assert twin.double().weight.dtype is gt.float64


@each_form
@pytest.mark.parametrize("make", [Own, lambda: nn.Linear(2, 3)])
def test_a_compiled_step_trains_as_a_plain_one(form, make):
    def losses(layer, prepare):
        optimizer = gt.optim.SGD(layer.parameters(), lr=0.1)

        @prepare
        def step(x):
            optimizer.zero_grad()
            (loss := layer(x).sin().mean()).backward()
            optimizer.step()
            return loss.detach()

        return [step(gt.full((2,), n / 4)).item() for n in range(4)]

    layer = form(make())
    expected = losses(copy.deepcopy(layer), lambda step: step)
    assert losses(layer, gt.compile) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("form", [utils.spectral_norm, parametrizations.spectral_norm])
def test_the_largest_singular_value_becomes_one(form):
    gt.manual_seed(0)
    layer = form(nn.Linear(4, 3), n_power_iterations=50)
    layer(gt.ones(4))
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, abs=1e-3)


def test_a_removal_from_a_copy_leaves_the_original_and_keeps_a_weight_frozen():
    layer = utils.weight_norm(nn.Linear(2, 3).freeze())
    plain = utils.remove_weight_norm(copy.deepcopy(layer))
    assert (type(plain), plain.weight.requires_grad) == (nn.Linear, False)
    assert plain.weight.tolist() == layer.weight.tolist()


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda m: utils.weight_norm(m, "wieght"), "no parameter or buffer named 'wieght'"),
        (lambda m: utils.weight_norm(m, dim=2), "weight_norm: "),
        (lambda m: utils.spectral_norm(m, n_power_iterations=0), "from 1 on"),
        (lambda m: utils.weight_norm(gt.compile(m)), "before gt.compile"),
        (lambda m: utils.remove_weight_norm(m), "has no weight_norm"),
        (lambda m: parametrize.remove_parametrizations(m, "weight"), "no parametrized"),
        (lambda m: parametrize.register_parametrization(m, "weight", nn.Flatten(0)), "must keep"),
        (lambda m: utils.vector_to_parameters(gt.zeros(8), m.parameters()), "9 elements"),
    ],
)
def test_misuse_is_refused_and_changes_nothing(misuse, words):
    layer = nn.Linear(2, 3)
    before = {key: x.tolist() for key, x in layer.state_dict().items()}
    with pytest.raises(gt.TensorError, match=words):
        misuse(layer)
    assert {key: x.tolist() for key, x in layer.state_dict().items()} == before


def test_a_normalized_weight_takes_no_assignment_and_no_second_norm():
    layer = utils.weight_norm(nn.Linear(2, 3))
    with pytest.raises(gt.ArgumentError, match="computed from weight_g and weight_v"):
        layer.weight = nn.Parameter(gt.ones(3, 2))
    with pytest.raises(gt.ArgumentError, match="already"):
        utils.spectral_norm(layer)


@pytest.mark.parametrize(
    ("lengths", "words"),
    [([1, 2], "enforce_sorted=False"), ([4, 1], r"lengths\[0\].*1 to 3"), ([3], "must have 2")],
)
def test_bad_lengths_are_not_packed(lengths, words):
    with pytest.raises(gt.ArgumentError, match=words):
        utils.rnn.pack_padded_sequence(gt.zeros(3, 2), lengths)


@pytest.mark.parametrize(
    "normalize",
    [
        utils.weight_norm,
        utils.spectral_norm,
        parametrizations.weight_norm,
        parametrizations.orthogonal,
    ],
)
@pytest.mark.parametrize(
    "write",
    [
        lambda m: m.weight.data.normal_(),
        lambda m: m.weight.data[0].zero_(),
        lambda m: m.weight.detach().zero_(),
        lambda m: m.weight.detach().__imul__(2),
        lambda m: m.weight.copy_(gt.ones(3, 2)),
        lambda m: nn.init.xavier_uniform_(m.weight),
        lambda m: setattr(m.weight, "data", gt.ones(3, 2)),
    ],
)
def test_a_write_into_a_computed_weight_is_refused(normalize, write):
    layer = normalize(nn.Linear(2, 3))
    for mode in gt.no_grad, gt.enable_grad:
        with mode(), pytest.raises(gt.WriteError, match="computed anew at each read"):
            write(layer)


def test_a_computed_weight_can_be_scaled_and_copied():
    layer, plain = parametrizations.weight_norm(nn.Linear(2, 3)), nn.Linear(2, 3)
    before = layer.weight
    with gt.no_grad():
        layer.weight *= 2
    assert gt.allclose(layer.weight, before * 2)
    plain.weight.data = before.data
    for own in plain.weight, nn.Parameter(before), gt.buffer(before.detach()), before.clone():
        assert not own.data.zero_().any()
    assert before.all()


def test_a_compiled_module_follows_the_normalization_of_its_original():
    layer, x = nn.Linear(2, 3), gt.ones(2)
    compiled, first = gt.compile(layer), layer(x) - layer.bias
    assert all(gt.allclose(compiled(x), layer(x)) for _ in range(3))
    utils.weight_norm(layer).weight_g.data.mul_(2)
    assert gt.allclose(compiled(x) - layer.bias, first * 2, atol=1e-6)
    utils.remove_weight_norm(layer).weight.data.mul_(2)
    assert gt.allclose(compiled(x) - layer.bias, first * 4, atol=1e-6)


def test_an_embedding_limits_the_rows_of_a_computed_weight():
    table = parametrizations.weight_norm(nn.Embedding(3, 8, max_norm=0.01))
    assert table(gt.tensor(1)).norm().item() == pytest.approx(0.01)
