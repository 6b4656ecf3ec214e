"""`nn.Module`: what it finds in its attributes, and what it does with that."""

import copy
import traceback
from dataclasses import dataclass

import pytest

import gradten as gt
from gradten import nn


class Holder(nn.Module):
    """It also shows that `super().__init__()` may be left out."""

    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


def weight(*size):
    return gt.parameter(gt.ones(*size))


def paths(pairs):
    return [name for name, _ in pairs]


def test_state_is_found_in_the_order_of_definition_and_in_plain_containers():
    model = Holder(
        first=nn.Linear(1, 1, bias=False),
        scale=weight(1),
        stack=[nn.PReLU(), ("text", {"deep": weight(2), 3: gt.buffer(gt.ones(1))})],
        loose=gt.ones(1, requires_grad=True),
        constant=gt.ones(1),
    )
    assert paths(model.named_parameters()) == [
        *("first.weight", "scale", "stack.0.weight", "stack.1.1.deep", "loose")
    ]
    assert paths(model.named_parameters("net", recurse=False)) == [
        *("net.scale", "net.stack.1.1.deep", "net.loose")
    ]
    assert paths(model.named_buffers()) == ["stack.1.1.3"]
    assert paths(model.named_children()) == ["first", "stack.0"]


def test_likely_private_names_are_free():
    model = Holder(_state=weight(1), _members=[nn.PReLU()], _tensors=1, _items=2, _attributes=3)
    assert paths(model.to(gt.float64).named_parameters()) == ["_state", "_members.0.weight"]


def test_what_is_tied_appears_once():
    shared, table = nn.Linear(2, 2, bias=False), weight(2, 2)
    model = Holder(a=shared, b=Holder(again=shared, w=table), c=shared, w=table.named("x", "y"))
    assert paths(model.named_parameters()) == ["a.weight", "b.w"]
    assert paths(model.named_modules()) == ["", "a", "b"]
    assert list(model.children()) == [shared, model.b]


def test_cycles_end():
    model = Holder(child=Holder(w=weight(1)), items=[])
    model.child.parent = model
    model.items.append(model.items)
    assert paths(model.eval().named_parameters()) == ["child.w"]
    assert not model.child.training
    assert "(parent): ..." in repr(model)
    assert len(list(copy.deepcopy(model).apply(id).modules())) == 2


def test_apply_visits_children_first_and_once():
    shared, seen = nn.ReLU(), []
    model = nn.Sequential(shared, nn.Sequential(shared))
    assert model.apply(seen.append) is model
    assert seen == [shared, model[1], model]


def test_train_and_eval_reach_every_module_through_its_own_method():
    class AlwaysEval(Holder):
        def train(self, mode=True):
            return super().train(False)

    model = Holder(drop=[nn.Dropout()], fixed=AlwaysEval(drop=nn.Dropout()))
    assert [m.training for m in model.eval().modules()] == [False] * 4
    assert [m.training for m in model.train().modules()] == [True, True, False, False]
    with pytest.raises(gt.ArgumentError, match="True or False"):
        model.train("eval")


def test_zero_grad():
    model = Holder(used=weight(2), unused=weight(2))
    model.used.sum().backward()
    model.zero_grad(set_to_none=False)
    assert (model.used.grad.tolist(), model.unused.grad) == ([0, 0], None)
    model.zero_grad()
    assert model.used.grad is None


def test_a_frozen_module_keeps_its_types_and_passes_gradients_on():
    first, second = nn.Linear(2, 2), nn.Linear(2, 1)
    second(gt.ones(2)).sum().backward()
    assert second.freeze() is second
    nn.init.ones_(second.weight)
    second = copy.deepcopy(second.to(gt.float64)).to(gt.float32)
    second(first(gt.ones(2))).sum().backward()
    assert first.bias.grad.tolist() == [1, 1]
    assert [(x.requires_grad, x.grad) for x in second.parameters()] == [(False, None)] * 2
    with pytest.raises(gt.GradientError, match="no graph"):
        second(gt.ones(2)).sum().backward()
    second.unfreeze()(gt.ones(2)).sum().backward()
    assert second.bias.grad.tolist() == [1]


def test_an_unmarked_leaf_can_be_frozen_and_unfrozen():
    model = Holder(w=gt.ones(1, requires_grad=True)).freeze().unfreeze()
    model.w.sum().backward()
    assert model.w.grad.tolist() == [1]


def test_to_converts_floats_in_place_with_their_gradients():
    table = weight(2)
    model = Holder(w=(table,), tied=table.named("x"), steps=gt.buffer(gt.arange(2)))
    model.mean = gt.buffer(gt.ones(1))
    table.sum().backward()
    assert model.to(gt.float64) is model
    assert model.w[0] is table
    assert [x.dtype for x in (table, table.grad, model.tied, model.mean)] == [gt.float64] * 4
    assert (model.steps.dtype, model.tied.names) == (gt.int64, ("x",))
    model.tied.sum().backward()
    assert table.grad.tolist() == [2, 2]
    assert (paths(model.named_parameters()), paths(model.named_buffers())) == (
        ["w.0"],
        ["steps", "mean"],
    )


def test_to_changes_nothing_if_one_tensor_fails():
    model = Holder(w=weight(2), graph=gt.buffer(gt.eye(2).to_sparse()))
    with pytest.raises(gt.DTypeError, match="sparse"):
        model.to(gt.float16)
    assert model.w.dtype is gt.float32


@pytest.mark.parametrize(("trains", "remedy"), [(False, "gt.buffer"), (True, "gt.parameter")])
def test_to_leaves_no_unmarked_tensor_behind(trains, remedy):
    model = Holder(w=weight(1), inner=Holder(mask=gt.ones(1, requires_grad=trains)))
    assert model.to("cpu", gt.float32) is model
    with pytest.raises(gt.DTypeError, match=rf"(?s)inner\.mask is neither.*{remedy}"):
        model.to(gt.float64)
    assert model.w.dtype is gt.float32


def test_to_ignores_the_results_that_forward_kept():
    model = Holder(w=weight(1))
    model.last = model.w * 2
    assert model.to(gt.float64).w.dtype is gt.float64


@pytest.mark.parametrize(
    ("target", "error"),
    [(gt.int64, gt.DTypeError), (gt.bool, gt.DTypeError), ("gpu", gt.DeviceError)],
)
def test_to_refuses_a_bad_target(target, error):
    with pytest.raises(error, match=r"^to: "):
        nn.ReLU().to(target)


def test_a_deep_copy_has_state_of_its_own_and_keeps_ties():
    model = Holder(table=nn.Embedding(3, 2), head=nn.Linear(2, 3), mean=gt.buffer(gt.ones(1)))
    model.head.weight = model.table.weight.named("vocab", None)
    model.last = model.head(gt.ones(2))
    before = model.table.weight.tolist()
    target = copy.deepcopy(model)
    assert target.table.weight.tolist() == before
    assert paths(target.named_parameters()) == ["table.weight", "head.bias"]
    assert paths(target.named_buffers()) == ["mean"]
    nn.init.zeros_(target.table.weight)
    target.head(gt.ones(2)).sum().backward()
    assert target.head.weight.tolist() == [[0, 0]] * 3
    assert target.table.weight.grad.tolist() == [[1, 1]] * 3
    assert (model.table.weight.tolist(), model.table.weight.grad) == (before, None)


def test_a_shallow_copy_of_a_tensor_is_tied_to_it():
    w = weight(1)
    nn.init.zeros_(copy.copy(w))
    assert w.tolist() == [0]


def test_a_buffer_has_no_gradient_and_does_not_write_to_its_source():
    source = gt.ones(2, requires_grad=True)
    kept = gt.buffer(source)
    kept.assign(gt.zeros(2))
    assert (kept.requires_grad, kept.tolist(), source.tolist()) == (False, [0, 0], [1, 1])
    with pytest.raises(gt.ArgumentError, match="buffer: input must be a tensor"):
        gt.buffer([1.0])


def test_a_rebound_buffer_stays_one():
    model = Holder(count=gt.buffer(gt.zeros(1)))
    model.count += 1
    assert [x.tolist() for x in model.to(gt.float64).buffers()] == [[1]]


def test_a_parameter_is_not_rebound_to_an_untrained_tensor():
    layer = nn.Linear(1, 1)
    with pytest.raises(gt.GradientError, match=r"(?s)Linear\.weight: .*assign"):
        layer.weight = layer.weight - 0.1
    layer.weight, layer.bias = weight(1, 1), None
    assert layer(gt.ones(1)).tolist() == [1]


def test_a_constructor_may_not_lose_its_leaf():
    class Scaled(nn.Module):
        def __init__(self):
            self.w = 0.1 * gt.randn(3, requires_grad=True)

    class Derived(nn.Module):
        def __init__(self, context):
            self.w = weight(1)
            self.initial = self.w * context

    with pytest.raises(gt.GradientError, match="Scaled: w is computed from a tensor"):
        Scaled()
    assert paths(Derived(weight(1) * 2).named_parameters()) == ["w"]


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
def test_a_dataclass(options):
    @dataclass(**options)
    class Pair(nn.Module):
        left: nn.Module
        scale: gt.Tensor

        def forward(self, x):
            return self.left(x) * self.scale

    pair = copy.deepcopy(Pair(nn.Linear(2, 3), weight(1))).eval().to(gt.float64)
    assert paths(pair.named_parameters()) == ["left.weight", "left.bias", "scale"]
    assert (pair.training, pair.left.training) == (False, False)
    assert pair(gt.ones(2, dtype=gt.float64)).shape == (3,)


def test_a_missing_forward_or_attribute_is_an_error():
    with pytest.raises(NotImplementedError, match="Holder defines no forward"):
        Holder()(1)
    with pytest.raises(AttributeError, match="wieght"):
        _ = nn.Linear(1, 1).wieght


@pytest.mark.parametrize(
    "action",
    [
        lambda: nn.Sequential(nn.LSTM(1, 1))(gt.ones(3)),
        lambda: nn.Linear(1, 1)(gt.ones(3)),
        lambda: nn.Conv2d(1, 1, 0),
        lambda: nn.init.xavier_normal_(gt.ones(1)),
    ],
)
def test_a_traceback_ends_at_the_users_line(action):
    with pytest.raises(gt.TensorError) as caught:
        action()
    assert {frame.filename for frame in traceback.extract_tb(caught.tb)} == {__file__}


def test_repr():
    class Wide(nn.Linear):
        def __init__(self):
            super().__init__(2, 9, bias=False)

    loss = nn.CrossEntropyLoss("label", weight=gt.ones(2))
    model = Holder(body=nn.Sequential(nn.Conv2d(1, 2, 3, 2), Wide()), rest=nn.ModuleList([loss]))
    assert repr(model).splitlines() == [
        "Holder(",
        "  (body): Sequential(",
        "    (0): Conv2d(in_channels=1, out_channels=2, kernel_size=(3, 3), stride=(2, 2))",
        "    (1): Wide(in_features=2, out_features=9, bias=False)",
        "  )",
        "  (rest): ModuleList(",
        "    (0): CrossEntropyLoss(dim='label', weight=float32[2])",
        "  )",
        ")",
    ]


def test_the_name_of_a_method_is_free_for_an_attribute():
    @dataclass
    class Rotary(nn.Module):
        half: int

    assert Rotary(4).half == 4
