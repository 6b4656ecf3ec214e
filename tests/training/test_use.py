"""Groups, schedules, the warning, and refusals."""

import copy
import math

import numpy as np
import pytest

import gradten as gt
from gradten import nn, optim
from gradten.optim import lr_scheduler


def weight():
    p = gt.zeros(1, requires_grad=True)
    p.grad = gt.ones(1)
    return p


def test_groups_have_their_own_options_which_may_change(device):
    a, b, c = parameters = [gt.zeros(1, device=device, requires_grad=True) for _ in range(3)]
    for p in parameters:
        p.grad = gt.ones_like(p)
    optimizer = optim.SGD([{"params": a, "name": "body"}, {"params": [b], "lr": 2}], lr=1)
    optimizer.step()
    optimizer.param_groups[0]["lr"] = np.float32(4)
    optimizer.add_param_group({"params": [c], "maximize": True})
    optimizer.step()
    assert [a.item(), b.item(), c.item()] == [-5, -4, 1]


def test_a_parameter_is_known_again_after_a_conversion_and_forgotten_after_a_removal():
    model = nn.Linear(1, 1)
    optimizer = optim.SGD([{"params": [p]} for p in model.parameters()])
    optimizer.add_param_group(optimizer.param_groups.pop())
    model.to(gt.float64)
    with pytest.raises(gt.ArgumentError, match="bias is given twice"):
        optimizer.add_param_group({"params": [model.bias]})


def test_a_bad_option_in_a_later_group_leaves_the_first_alone():
    a = weight()
    optimizer = optim.SGD([{"params": [a]}, {"params": [weight()]}])
    optimizer.param_groups[1]["lr"] = math.nan
    with pytest.raises(gt.ArgumentError, match=r"step: lr must be in \[0, inf\), got nan"):
        optimizer.step()
    assert a.item() == 0


def test_a_closure_is_recorded_and_its_result_returned():
    p = gt.ones(1, requires_grad=True)
    with gt.no_grad():
        result = optim.SGD([p], lr=1).step(lambda: (3 * p).sum().backward() or "loss")
    assert (result, p.item()) == ("loss", -2)


def test_a_deep_copy_trains_the_copied_model():
    model = nn.Linear(1, 1, bias=False)
    optimizer = optim.SGD(model.parameters(), lr=1, momentum=0.5)
    model.weight.assign(gt.zeros(1, 1))
    model.weight.grad = gt.ones(1, 1)
    optimizer.step()
    twin, other = copy.deepcopy((model, optimizer))
    twin.weight.grad = gt.ones(1, 1)
    other.param_groups[0]["lr"] = 2
    other.step()
    optimizer.step()
    assert (model.weight.item(), twin.weight.item()) == (-2.5, -4)


def test_parameters_without_a_gradient_are_named_in_one_warning():
    parts = {"used": nn.Linear(2, 2), "idle": nn.Linear(2, 3), "frozen": nn.Linear(2, 2).freeze()}
    model, loose = nn.ModuleDict(parts), gt.ones(4, requires_grad=True)
    optimizer = optim.AdamW([*model.parameters(), loose, ("given", gt.parameter(loose))])
    parts["used"](gt.ones(2)).sum().backward()
    with pytest.warns(UserWarning, match="no gradient") as caught:
        [optimizer.step() for _ in range(3)]
    (warning,) = caught
    assert warning.filename == __file__
    assert str(warning.message).splitlines()[:-1] == [
        "AdamW: 4 parameters got no gradient",
        "  idle.weight  float32[3, 2] with gradient",
        "  idle.bias    float32[3] with gradient",
        "  parameter 6  float32[4] with gradient",
        "  given        float32[4] with gradient",
    ]
    assert loose.tolist() == [1] * 4


def rates(schedule, steps):
    found = []
    for _ in range(steps):
        found.append(schedule.optimizer.param_groups[0]["lr"])
        schedule.step()
    return found


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("LinearLR(o, 1, 0, 4, warmup=1)", [4, 8, 6, 4, 2, 0, 0]),
        ("CosineAnnealingLR(o, 3, 4, warmup=3)", [2, 4, 6, 8, 7, 5, 4, 4, 4]),
        ("PolynomialLR(o, 2, 3)", [8, 1, 0, 0]),
        ("MultiStepLR(o, [3, 1, 3], 0.5)", [8, 4, 4, 1]),
        ("LambdaLR(o, lambda step: step)", [0, 8, 16]),
        ("SequentialLR(o, [LinearLR(o, 0, 1, 2), StepLR(o, 2, 0.5)], [2])", [0, 4, 8, 8, 4]),
    ],
)
def test_schedules(call, expected):
    schedule = eval(call, {**vars(lr_scheduler), "o": optim.SGD([weight()], lr=8)})
    assert rates(schedule, len(expected)) == pytest.approx(expected)


def test_a_schedule_follows_a_rate_set_by_hand_and_a_new_group():
    optimizer = optim.SGD([weight()], lr=8)
    schedule = lr_scheduler.ExponentialLR(optimizer, 0.5)
    schedule.step()
    optimizer.param_groups[0]["lr"] = 1
    assert rates(schedule, 2) == [1, 0.5]
    optimizer.add_param_group({"params": [weight()], "lr": 16})
    schedule.step()
    assert schedule.get_last_lr() == [0.125, 1]


def test_a_schedule_after_one_that_ran_to_zero_starts_afresh():
    optimizer = optim.SGD([weight()], lr=8)
    for _ in range(2):
        assert rates(lr_scheduler.LinearLR(optimizer, 1, 0, 2), 3) == [8, 4, 0]


@pytest.mark.parametrize(
    ("call", "steps", "expected"),
    [
        ("LambdaLR(o, lambda step: step / 2)", 0, [0, 4, 8]),
        ("LambdaLR(o, lambda step: step / 2)", 1, [0, 4, 8]),
        ("CosineAnnealingLR(o, 2, warmup=1)", 0, [4, 8, 4]),
        ("SequentialLR(o, [LinearLR(o, 0, 1, 2), StepLR(o, 1, 0.5)], [2])", 0, [0, 4, 8, 4]),
    ],
)
def test_a_schedule_that_is_made_again_is_not_held_down_by_the_first(call, steps, expected):
    names = {**vars(lr_scheduler), "o": optim.SGD([weight()], lr=8)}
    first = eval(call, names)
    rates(first, steps)
    assert rates(eval(call, names), len(expected)) == pytest.approx(expected)
    with pytest.raises(gt.ArgumentError, match="a later schedule has taken the place"):
        first.step()


@pytest.mark.parametrize("steps", [1, 3])
def test_a_new_schedule_starts_from_a_rate_set_by_hand_above_a_floor(steps):
    optimizer = optim.SGD([weight()], lr=8)
    rates(lr_scheduler.CosineAnnealingLR(optimizer, 3, eta_min=1), steps)
    optimizer.param_groups[0]["lr"] = 4
    assert rates(lr_scheduler.ExponentialLR(optimizer, 0.5), 3) == pytest.approx([4, 2, 1])


def test_a_rate_set_by_hand_falls_to_the_same_floor():
    optimizer = optim.SGD([weight()], lr=8)
    schedule = lr_scheduler.CosineAnnealingLR(optimizer, 3, eta_min=1)
    schedule.step()
    optimizer.param_groups[0]["lr"] = 4
    # The cosine's heights are 3/4, 1/4 and 0.
    assert rates(schedule, 3) == pytest.approx([4, 2, 1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("SGD(model)", "SGD: params is a module\n  pass model.parameters()"),
        ("SGD(p)", "iterable of tensors, got Tensor"),
        ("SGD(model.parameters)", "iterable of tensors, got method"),
        ("SGD(iter([]))", "params is empty"),
        ("SGD([{'params': []}])", "each group is empty"),
        ("SGD({p})", "is a set"),
        ("SGD([p, 1.0])", "parameter 1 must be a tensor, got float"),
        ("SGD([gt.ones(1)])", "parameter 0 has no gradient"),
        ("SGD([2 * p])", "is computed from other tensors"),
        ("SGD([p, p.named('x')])", "parameter 1 is given twice"),
        ("SGD([{'params': model.parameters()}, {'params': [model.bias]}])", "bias is given twice"),
        ("SGD([{'params': [p]}, p])", 'a dict with the key "params"'),
        ("SGD([{'params': [p], 'weightdecay': 1}])", "did you mean 'weight_decay'"),
        ("SGD([p], lr='0.1')", "lr must be a number"),
        ("SGD([p], lr=-1)", r"lr must be in \[0, inf\), got -1"),
        ("SGD([p], nesterov=True)", "nesterov needs a momentum"),
        ("Adam([p], betas=0.9)", "Adam: betas must be two numbers"),
        ("AdamW([p], betas=(0.9, 1))", r"betas\[1\] must be in \[0, 1\)"),
        ("Adam([p], amsgrad=1)", "amsgrad must be True or False"),
        ("Optimizer([p], {}).step()", "use gt.optim.SGD"),
        ("Optimizer([p], {'lr': optimizer.required})", "'lr' has no default"),
        ("Adam([{'params': [p], 'learning_rate': 1}])", "did you mean 'lr'"),
        ("Adam([p], fused=True, differentiable=True)", "no gradient passes through a fused step"),
        ("GradScaler(1024.0)", "init_scale="),
        ("Muon(model.parameters())", "bias is no dense real matrix"),
        ("LBFGS([p], line_search_fn='wolfe')", "line_search_fn must be one of"),
        ("LBFGS([p]).step(lambda: None)", "closure must return the loss"),
        ("OneCycleLR(o, 1)", "give total_steps"),
        ("OneCycleLR(Adagrad([p]), 1, 5)", "pass cycle_momentum=False"),
        ("OneCycleLR(o, [1, 2], 5)", "max_lr has 2 values for 1 groups"),
        ("[c.step() for c in [OneCycleLR(o, 1, 2)] * 3]", "step 3 is beyond the 2 steps"),
        ("s.scale(p), s.step(o, closure=print)", "a closure would make gradients"),
        ("o.step(1.0)", "closure must be a function"),
        ("o.step(max_norm=-1)", "max_norm must be in"),
        ("o.load_state_dict('state.safetensors')", "gt.load"),
        ("clip_grad_norm_(iter([]), 1)", "serves only once"),
        ("clip_grad_norm_([p.grad], 1)", "has no gradient"),
        ("clip_grad_norm_(p, 1, 0)", "norm_type must be in"),
        ("setattr(p, 'grad', p.grad / 0) or clip_grad_norm_(p, 1, 2, True)", "gradients is inf"),
        ("clip_grad_value_(p, -1)", "clip_value must be in"),
        ("StepLR(model, 1)", "expected an optimiser, got Linear"),
        ("CosineAnnealingLR(o, 10.5)", "T_max must be an int of at least 1"),
        ("LinearLR(o, warmup=-1)", "warmup must be an int"),
        ("LambdaLR(o, lambda step: -step).step()", r"lr_lambda\(1\) must be in"),
        ("[e.step() for e in [ExponentialLR(o, 1e200)] * 2]", "the rate of step 2 must be in"),
        ("SequentialLR(o, [StepLR(o, 1)], [2])", "one more schedule than milestones"),
        ("ReduceLROnPlateau(o).step('loss')", "metrics must be a number"),
        ("GradScaler(growth_factor=1)", "growth_factor must be in"),
        ("s.scale(gt.tensor(1))", "must be a float tensor"),
        ("s.step(o)", "no loss was scaled"),
        ("s.update()", "no step was taken"),
        ("s.scale(p), s.step(o), s.step(o)", "call update"),
    ],
)
def test_bad_input(call, words):
    p = weight()
    names = {"p": p, "o": optim.SGD([p]), "s": optim.GradScaler(), "model": nn.Linear(1, 1)}
    with pytest.raises(gt.TensorError, match=words):
        eval(call, {**vars(optim), **vars(lr_scheduler), "gt": gt, **names})
