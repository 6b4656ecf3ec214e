"""The graph and the backward pass."""

import asyncio
import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradten as gt
from gradten._core.dispatch import Derivative, Op, Plan, apply
from gradten._rules.common.table import Rule


def leaf(values, **options):
    return gt.tensor(values, requires_grad=True, **options)


def memory_of(x):
    return weakref.ref(x._value.data)


@pytest.fixture
def no_collector():
    """Memory must come back at once, not when the cycle collector next runs."""
    gc.disable()
    yield
    gc.enable()


def test_gradients_add_up_over_paths_and_over_passes():
    x = leaf([1.0, 2.0], names=("feature",))
    for passes in (1, 2):
        square = x * x
        (square * square + square + x).sum().backward()
        assert x.grad.tolist() == [passes * 7.0, passes * 37.0]
    assert (x.grad.names, x.grad.requires_grad) == (("feature",), False)
    x.grad = None
    assert x.grad is None


def test_the_next_pass_adds_to_the_gradient_that_was_read_and_leaves_the_seed():
    x, y = leaf([1.0]), leaf([1.0])
    seed = gt.tensor([3.0])
    (x + y).backward(seed)
    first = x.grad
    (x + y).backward(seed)
    assert (first.tolist(), seed.tolist(), x.grad.tolist()) == ([6.0], [3.0], [6.0])


def test_writing_to_one_gradient_leaves_those_that_shared_its_memory():
    x, y = leaf([1.0, 1.0]), leaf([1.0, 1.0])
    (x + y).sum().backward()
    x.grad.assign(gt.zeros(2))
    assert (x.grad.tolist(), y.grad.tolist()) == ([0.0, 0.0], [1.0, 1.0])


def test_a_renamed_tensor_shares_its_gradient():
    x = leaf([2.0])
    (x.named("row") * x).sum().backward()
    assert x.named("column").grad.tolist() == [4.0]


def test_a_result_has_no_grad_and_says_so():
    with pytest.warns(UserWarning, match="use gt.grad"):
        assert (leaf([1.0]) * 2).grad is None


def test_a_chain_of_100000_operations_runs_backward_and_is_destroyed():
    x = y = leaf(1.0, dtype=gt.float64)
    for _ in range(100_000):
        y = y * 1.00001
    y.backward()
    assert x.grad.item() == pytest.approx(1.00001**100_000)
    first = weakref.ref(x.grad._value)
    del x, y
    assert first() is None


def test_a_long_chain_that_never_ran_backward_is_destroyed_in_a_thread():
    def build_and_drop():
        y = gt.tanh(leaf([1.0]))
        first = memory_of(y)
        for _ in range(100_000):
            y = gt.tanh(y)
        del y
        return first()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(build_and_drop).result() is None


def test_many_diamonds_take_linear_time():
    x = y = leaf(1.0, dtype=gt.float64)
    for _ in range(200):
        y = y + y
    assert gt.grad(y, x).item() == 2.0**200


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("retain", [False, True])
def test_backward_frees_what_was_saved(retain):
    hidden = gt.tanh(leaf([1.0, 2.0]))
    saved, loss = memory_of(hidden), (hidden * hidden).sum()
    del hidden
    assert saved() is not None
    loss.backward(retain_graph=retain)
    assert (saved() is not None) == retain
    del loss
    assert saved() is None


@pytest.mark.usefixtures("no_collector")
def test_only_what_backward_needs_is_saved():
    shifted = leaf([1.0]) + 1
    scaled = shifted * gt.tensor([2.0])
    unneeded, result = [memory_of(shifted), memory_of(scaled)], gt.relu(scaled)
    del shifted, scaled
    assert [memory() for memory in unneeded] == [None, None]
    result.sum().backward()


def test_a_second_pass_is_refused_and_changes_no_gradient():
    x = leaf([3.0])
    square = x * x
    square.sum().backward(retain_graph=True)
    square.sum().backward()
    for again in (lambda: (square + x).sum().backward(), lambda: gt.grad(square.sum(), x)):
        with pytest.raises(gt.GradientError, match="freed what mul had saved"):
            again()
    assert x.grad.tolist() == [12.0]


def test_grad_gives_its_inputs_arrangement_and_leaves_grad_alone():
    a, b = leaf([2.0], names=("row",)), leaf([5.0])
    assert gt.grad((a * b).sum(), a).names == ("row",)
    assert [g.item() for g in gt.grad((a * b).sum(), [a, b, a])] == [5.0, 2.0, 5.0]
    assert [g.item() for g in gt.grad((a * b).sum(), iter([b]))] == [2.0]
    by_name = gt.grad(a * b, {"a": a, "b": b}, gt.tensor([10.0]))
    assert {name: g.item() for name, g in by_name.items()} == {"a": 50.0, "b": 20.0}
    assert (a.grad, b.grad) == (None, None)


def test_grad_at_an_intermediate_result_leaves_the_graph_before_it():
    x = leaf([3.0])
    square = x * x
    assert gt.grad((square * square).sum(), square).tolist() == [18.0]
    assert gt.grad(square.sum(), x).tolist() == [6.0]


def test_grad_of_an_unused_input_is_refused_or_zero():
    x, unused = leaf([3.0]), leaf([1.0, 1.0])
    loss = (x * x).sum()
    with pytest.raises(gt.GradientError, match=r"does not depend on inputs\[1\]"):
        gt.grad(loss, [x, unused])
    gradients = gt.grad(loss, [x, unused], materialize_grads=True)
    assert [g.tolist() for g in gradients] == [[6.0], [0.0, 0.0]]


def test_vjp_needs_no_gradient_and_records_nothing():
    a, b = gt.tensor([2.0, 3.0]), leaf([5.0, 7.0])
    with gt.no_grad():
        y, (da, db) = gt.vjp(gt.mul, (a, b), gt.tensor([1.0, 10.0]))
    assert (y.tolist(), da.tolist(), db.tolist()) == ([10.0, 21.0], [5.0, 70.0], [2.0, 30.0])
    assert not any(x.requires_grad for x in (y, da, db))
    assert b.grad is None


def test_vjp_leaves_an_outer_graph_whole():
    w = leaf([3.0])
    square = w * w
    assert gt.vjp(lambda x: (x * square).sum(), gt.ones(1))[1].tolist() == [9.0]
    square.sum().backward()
    assert w.grad.tolist() == [6.0]


def test_vjp_of_a_constant_is_zero():
    assert gt.vjp(lambda x: gt.ones(()), gt.ones(2))[1].tolist() == [0.0, 0.0]


def test_no_grad_keeps_the_kind_but_gives_constants():
    x = leaf([3.0])
    with gt.no_grad():
        constant = x * x
    assert not constant.requires_grad
    assert repr(constant).startswith("float32[1] with gradient")
    with pytest.raises(gt.GradientError, match=r"no graph.*no_grad"):
        constant.sum().backward()
    assert gt.grad((constant * x).sum(), x).tolist() == [9.0]


def test_no_grad_nests_and_ends_with_an_error():
    block = gt.no_grad()
    with block:
        with block:
            pass
        assert not gt.is_grad_enabled()
    with pytest.raises(KeyError), block:
        raise KeyError
    assert gt.is_grad_enabled()


def test_no_grad_decorates_functions_generators_and_coroutines():
    @gt.no_grad()
    def steps():
        sent = yield gt.is_grad_enabled()
        yield sent, gt.is_grad_enabled()

    @gt.no_grad()
    async def later():
        await asyncio.sleep(0)
        return gt.is_grad_enabled()

    assert gt.no_grad()(gt.is_grad_enabled)() is False
    generator = steps()
    assert (next(generator), gt.is_grad_enabled()) == (False, True)
    assert generator.send("word") == ("word", False)
    assert asyncio.run(later()) is False


def test_no_grad_holds_in_its_own_thread_only():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with gt.no_grad():
            assert pool.submit(gt.is_grad_enabled).result()


def test_threads_lose_no_gradient_of_a_shared_leaf():
    x = leaf(np.ones(600, np.float32))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: (x * x).sum().backward(), range(400)))
    finally:
        sys.setswitchinterval(interval)
    assert set(x.grad.tolist()) == {800.0}


def test_a_converted_parameter_holds_a_gradient_and_passes_it_back():
    narrow = gt.parameter(gt.tensor([3.0]))
    wide = narrow.to(gt.float64)
    (wide * wide).sum().backward()
    assert (wide.grad.dtype, wide.grad.tolist()) == (gt.float64, [6.0])
    assert (narrow.grad.dtype, narrow.grad.tolist()) == (gt.float32, [6.0])


_SKEW = gt.tensor([1.0, 1.01, 1.0], dtype=gt.float64)
_SKEWED_COPY = Op(
    Rule("skewed", lambda input: input),
    lambda result, x: Plan(np.copy, Derivative(lambda gradient: gradient * _SKEW)),
)


def test_gradcheck_finds_one_gradient_that_is_off_by_a_hundredth():
    x = leaf([1.0, 2.0, 3.0], dtype=gt.float64)

    def skewed(a, b):
        return a * apply(_SKEWED_COPY, (b,))

    with pytest.raises(gt.GradientError, match=r"^gradcheck: the gradient of input 1 at \[1\] is"):
        gt.testing.gradcheck(skewed, [x, x])
    assert not gt.testing.gradcheck(skewed, [x, x], raise_exception=False)
    assert gt.testing.gradcheck(skewed, [x, x.detach()])
    assert x.grad is None


@pytest.mark.parametrize("function", [lambda x: x.detach(), lambda x: x * x.detach(), gt.sqrt])
def test_gradcheck_finds_a_cut_graph_and_nan(function):
    x = leaf([-1.0, 2.0], dtype=gt.float64)
    assert not gt.testing.gradcheck(function, x, raise_exception=False)


def test_gradcheck_refuses_what_it_cannot_check():
    with pytest.raises(gt.DTypeError, match="must be float64"):
        gt.testing.gradcheck(gt.tanh, leaf([1.0]))
    with pytest.raises(gt.GradientError, match="no input has a gradient"):
        gt.testing.gradcheck(gt.tanh, gt.ones(1, dtype=gt.float64))
