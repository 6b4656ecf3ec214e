"""Hooks of modules and tensors: their errors, and their life under copies and `gt.compile`."""

import copy
import pickle

import pytest

import gradten as gt
from gradten import nn
from gradten._compile.calling import CompileWarning


class Doubler(nn.Module):
    def __init__(self):
        self.inner = nn.Identity()

    def forward(self, x):
        return 2 * self.inner(x)


def add_one(module, args, output):
    return output + 1


@pytest.mark.parametrize("chosen", [lambda model: model, lambda model: model.inner])
@pytest.mark.parametrize("whole", [gt.compile, lambda model: gt.compile(lambda x: model(x))])
def test_a_compiled_call_follows_hooks_as_they_come_and_go(chosen, whole):
    model, shift = Doubler(), [1.0]
    compiled = whole(model)

    def assert_fresh():
        for x in gt.randn(3, 1):
            assert compiled(x).tolist() == model(x).tolist()

    assert_fresh()
    with chosen(model).register_forward_hook(lambda module, args, y: y + shift[0]):
        assert_fresh()
        shift[0] = 5.0
        assert_fresh()
    assert_fresh()
    chosen(model).register_forward_pre_hook(lambda module, args: -args[0])
    assert_fresh()


def test_a_compiled_call_runs_a_hook_that_has_an_effect_each_time():
    model, seen = Doubler(), []
    compiled = gt.compile(model)
    compiled(gt.ones(1))
    model.inner.register_forward_hook(lambda module, args, y: seen.append(y.tolist()))
    with pytest.warns(CompileWarning):
        [compiled(gt.full((1,), float(n))) for n in range(4)]
    assert seen == [[0.0], [1.0], [2.0], [3.0]]


def test_a_compiled_function_may_collect_activations_with_hooks_of_its_own():
    model = Doubler()

    @gt.compile
    def inner_value(x):
        found = {}
        with model.inner.register_forward_hook(lambda module, args, y: found.update(y=y + 1)):
            model(x)
        return found["y"]

    assert [inner_value(gt.tensor(float(n))).item() for n in range(4)] == [1, 2, 3, 4]


@pytest.mark.parametrize("on_module", [False, True])
def test_a_compiled_step_follows_the_hooks_of_its_backward_pass(on_module):
    w, model, scale = gt.ones(1, requires_grad=True), Doubler(), [3.0]
    step = gt.compile(lambda: gt.grad(model(w).sum(), w))
    assert [step().item() for _ in range(2)] == [2, 2]
    if on_module:
        handle = model.register_full_backward_hook(lambda m, into, out: (into[0] * scale[0],))
    else:
        handle = w.register_hook(lambda gradient: gradient * scale[0])
    assert [step().item() for _ in range(2)] == [6, 6]
    scale[0] = 4.0
    assert [step().item() for _ in range(2)] == [8, 8]
    handle.remove()
    assert step().item() == 2


def test_a_hook_that_a_compiled_call_puts_in_its_graph_is_never_lost():
    @gt.compile
    def reversed_gradient(x):
        (y := x * 2).register_hook(lambda gradient: -gradient)
        return y.sum()

    x = gt.ones(1, requires_grad=True)
    with pytest.warns(CompileWarning, match="hook"):
        found = [gt.grad(reversed_gradient(x), x).item() for _ in range(3)]
    assert found == [-2, -2, -2]


def test_a_copy_has_hooks_of_its_own_and_a_hook_is_no_submodule():
    model = Doubler()
    model.handle = model.register_forward_hook(add_one)
    model.register_forward_pre_hook(hook := nn.PReLU())
    assert hook not in list(model.modules())
    model._forward_pre_hooks.clear()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin(gt.ones(1)).item() == 3
        twin.handle.remove()
        assert (twin(gt.ones(1)).item(), model(gt.ones(1)).item()) == (2, 3)


def test_a_write_of_a_module_with_a_backward_hook_reaches_the_caller():
    layer, x = nn.ReLU(inplace=True), gt.tensor([-1.0, 1.0], requires_grad=True)
    layer.register_full_backward_hook(lambda module, into, out: (into[0] * 5,))
    layer(y := x * 1)
    assert (y.tolist(), gt.grad(y.sum(), x).tolist()) == ([0.0, 1.0], [0.0, 5.0])


def test_a_tensor_hook_sees_names_may_write_and_outlasts_a_conversion():
    layer = nn.Module()
    layer.w, other = nn.Parameter(gt.ones(row=2)), gt.ones(2, dtype=gt.float64, requires_grad=True)

    def keep_last(gradient):
        gradient.select("row", 0).zero_()

    layer.w.register_hook(keep_last)
    (layer.double().w + other).sum().backward()
    assert (layer.w.grad.tolist(), other.grad.tolist()) == ([0.0, 1.0], [1.0, 1.0])


def test_a_dry_run_leaves_no_hook_on_a_real_tensor():
    w = gt.ones(1, requires_grad=True)
    with gt.dry_run():
        w.register_hook(lambda gradient: gradient * 0)
    assert gt.grad(w.sum(), w).item() == 1


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda m, x: x.detach().register_hook(print), "has no gradient"),
        (lambda m, x: (x * 2).register_post_accumulate_grad_hook(print), "no leaf"),
        (lambda m, x: x.register_hook(lambda g: g.sum()), "returned a wrong gradient"),
        (lambda m, x: x.register_hook(lambda g: g.double()), "returned a wrong gradient"),
        (lambda m, x: x.register_post_accumulate_grad_hook(lambda p: p), "must return None"),
        (lambda m, x: m.register_forward_hook(None), "must be a function"),
        (lambda m, x: m.register_forward_pre_hook(lambda *_: x, with_kwargs=True), "args, kwargs"),
        (lambda m, x: m.register_full_backward_hook(lambda m, a, b: a[0]), "tuple of length 1"),
        (lambda m, x: m.register_full_backward_hook(lambda m, a, b: (a[0][:1],)), "wrong gradient"),
    ],
)
def test_misuse_is_refused(misuse, words):
    def run(model, x):
        misuse(model, x)
        model(x).sum().backward()

    with pytest.raises(gt.TensorError, match=words):
        run(Doubler(), gt.ones(2, requires_grad=True))
