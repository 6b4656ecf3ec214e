"""PyTorch's ways to give a module its state, and to reach that state by name."""

import copy
import pickle
from collections import OrderedDict

import pytest

import gradten as gt
from gradten import Float, nn
from gradten.errors import ArgumentError, StateError


def test_a_parameter_is_known_by_its_class_however_it_was_made():
    made = [nn.Parameter(gt.ones(2)), gt.parameter(gt.ones(2)), nn.Linear(1, 1).double().weight]
    assert all(isinstance(x, nn.Parameter) for x in [*made, *copy.deepcopy(made)])
    others = [gt.ones(2, requires_grad=True), made[0] * 2, made[0].data, nn.Buffer(gt.ones(1)), 3]
    assert not any(isinstance(x, nn.Parameter) for x in others)
    assert isinstance(others[3], nn.Buffer)


def test_parameter_serves_in_a_checked_annotation():
    @gt.checked
    def double(p: Float[nn.Parameter, "n"]) -> Float[gt.Tensor, "n"]:
        return 2 * p

    assert double(nn.Parameter(gt.ones(1))).tolist() == [2.0]
    with pytest.raises(gt.errors.ShapeError):
        double(nn.Parameter(gt.ones(1, 1)))


def test_frozen_parameters_are_saved_and_not_trained():
    layer = nn.Linear(1, 1)
    layer.bias = nn.Parameter(gt.ones(1), requires_grad=False)
    layer.order = nn.Parameter(gt.arange(2), requires_grad=False)
    optimizer = gt.optim.SGD(layer.parameters(), lr=1.0)
    layer(gt.ones(1)).sum().backward()
    optimizer.step()
    again = pickle.loads(pickle.dumps(layer.double()))
    assert [name for name, _ in again.named_parameters()] == ["weight", "bias", "order"]
    assert (again.bias.tolist(), again.order.tolist()) == ([1.0], [0, 1])


@pytest.mark.parametrize("persistent", [True, False])
def test_a_buffer_stays_one_through_none(persistent):
    module = nn.Module()
    module.register_buffer("cache", None, persistent=persistent)
    for _ in range(2):
        assert module.cache is None
        module.cache = gt.ones(2)
        assert module.double().cache.dtype is gt.float64
        assert list(module.state_dict()) == ["cache"] * persistent
        module.cache = None
    del module.cache
    module.cache = gt.ones(2)
    assert list(module.buffers()) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.register_buffer("weight", gt.ones(1)), "in use"),
        (lambda m: m.register_buffer("a.b", gt.ones(1)), "without a dot"),
        (lambda m: m.register_buffer("train", gt.ones(1)), "every module has"),
        (lambda m: m.register_buffer("scale", 2.0), "must be a tensor"),
        (lambda m: m.register_parameter("gain", gt.ones(1)), r"nn\.Parameter"),
        (lambda m: nn.ParameterList([m, 3]), "expected a tensor or a module, got int"),
        (lambda m: type("Mine", (nn.Parameter,), {}), "no subclass"),
    ],
)
def test_bad_registrations_are_refused(call, message):
    with pytest.raises(ArgumentError, match=message):
        call(nn.Linear(1, 1))


def test_members_are_reached_and_replaced_by_path():
    model = nn.Module()
    model.blocks = [nn.Sequential(OrderedDict(fc=nn.Linear(1, 1), norm=nn.BatchNorm1d(1)))]
    block = model.blocks[0]
    assert model.get_parameter("blocks.0.fc.weight") is block.fc.weight
    assert model.get_buffer("blocks.0.norm.running_var") is block.norm.running_var
    with pytest.raises(AttributeError, match="no buffer"):
        model.get_buffer("blocks.0.fc.weight")
    with pytest.raises(AttributeError, match="no submodule"):
        model.set_submodule("blocks.0.act", nn.ReLU(), strict=True)
    model.set_submodule("blocks.0.act", nn.ReLU())
    block._modules["norm"] = nn.Tanh()
    assert [type(each) for each in block._modules.values()] == [nn.Linear, nn.Tanh, nn.ReLU]
    assert list(block.fc._parameters) == ["weight", "bias"]
    model.set_submodule("blocks.0", other := nn.Identity())
    assert model.blocks == [other]


def test_a_module_that_is_assigned_to_a_sequential_is_called():
    class Stem(nn.Sequential):
        def __init__(self):
            super().__init__()
            self.act = nn.ReLU()

    assert Stem()(gt.tensor([-1.0])).tolist() == [0.0]


def test_tied_members_can_be_listed_under_each_path():
    net = nn.Sequential(layer := nn.Linear(1, 1, bias=False), layer)
    assert list(dict(net.named_parameters(remove_duplicate=False))) == ["0.weight", "1.weight"]
    assert list(dict(net.named_modules(remove_duplicate=False))) == ["", "0", "1"]
    assert net.state_dict(prefix="net.", keep_vars=True)["net.1.weight"] is layer.weight


def test_a_load_that_assigns_takes_the_dtype_of_the_entries_or_changes_nothing():
    layer, saved = nn.Linear(1, 2), nn.Linear(1, 2).double().state_dict()
    with pytest.raises(StateError):
        layer.load_state_dict({**saved, "bias": gt.zeros(3)}, assign=True)
    assert layer.weight.dtype is gt.float32
    layer.load_state_dict(saved, assign=True)
    assert gt.equal(layer.weight, saved["weight"])


def test_a_container_takes_the_pickled_state_of_the_first_release():
    net = nn.Sequential.__new__(nn.Sequential)
    net.__setstate__({"_modules": [(None, nn.ReLU())]})
    assert net(gt.tensor([-1.0, 2.0])).tolist() == [0.0, 2.0]
