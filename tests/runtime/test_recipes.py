"""A repeated call, which runs from a recipe, must do just what the first call does."""

import gc
import math
import threading
import weakref
from contextlib import contextmanager

import numpy as np
import pytest

import gradten as gt
from gradten._core import plan_cache
from gradten._core.autograd import FoldedNode
from gradten._ops import recipes
from gradten._ops.recipes import book, pure
from tests.compile.counting import Counted
from tests.ops.running import FIRST_ROWS, direction, evaluate, host, rows, run, tensors


@contextmanager
def recorded_after(repeats):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipes, "REPEATS", repeats)
        book.forget_recipes()
        yield


def both_ways(program):
    """What `program` gives without recipes, and then with them."""
    with recorded_after(math.inf):
        expected = program()
    with recorded_after(1):
        program()
        return expected, program()


def bits(values):
    return [np.asarray(x).tobytes() if hasattr(x, "dtype") else repr(x) for x in values]


@rows()
def test_each_row_gives_the_same_bits(case):
    def program():
        gt.manual_seed(0)
        outcome = run(case, "float32", strided=len(case.call) % 2 == 0)
        return bits([*outcome.results, *outcome.gradients.values()])

    expected, actual = both_ways(program)
    assert actual == expected


@rows(lambda case: case in FIRST_ROWS and not case.is_sparse)
def test_each_operation_gives_the_same_kind_of_result_and_second_derivative(case):
    def program():
        gt.manual_seed(0)
        operands, found = tensors(case, "float64"), []
        leaves = [x for x in operands.values() if x.requires_grad]
        for index, y in enumerate(evaluate(case.call, operands)):
            if not isinstance(y, gt.Tensor):
                continue
            found += y._meta, y.is_contiguous()
            if not (y.requires_grad and leaves):
                continue
            seed = gt.tensor(direction(index, y.shape, y.is_complex()), dtype=y.dtype)
            try:
                first = gt.grad(y, leaves, seed, create_graph=True, materialize_grads=True)
                total = sum((x.to_dense().abs() ** 2).sum() for x in first)
                second = gt.grad(total, leaves, retain_graph=True, materialize_grads=True)
                found += bits(map(host, second))
            except gt.TensorError as error:
                found.append(str(error))
        return found

    expected, actual = both_ways(program)
    assert actual == expected


def counted(function):
    """`function` under `pure`, and the list that gets an item whenever its own code runs."""
    runs = []

    @pure
    def operation(a, b=None, *more, option=None):
        runs.append(None)
        return function(
            a, *([] if b is None else [b]), *more, *([] if option is None else [option])
        )

    return operation, runs


def warmed(function, *arguments, **keywords):
    operation, runs = counted(function)
    for _ in range(2 * recipes.REPEATS):
        operation(*arguments, **keywords)
    runs.clear()
    return operation, runs


def leaf(*values):
    return gt.tensor(values, requires_grad=True)


def test_a_repeated_call_runs_none_of_the_functions_code():
    operation, runs = warmed(lambda a, b: (a * b).exp().sum(), leaf(0.0, 0.0), leaf(0.0, 0.0))
    a, b = leaf(1.0, 2.0), leaf(0.5, -1.0)
    y = operation(a, b)
    assert type(y._value.node) is FoldedNode
    y.backward()
    assert runs == []
    assert y.item() == pytest.approx(math.exp(0.5) + math.exp(-2))
    assert a.grad.tolist() == pytest.approx([0.5 * math.exp(0.5), -math.exp(-2)])


def test_arguments_that_are_equal_but_differ_get_recipes_of_their_own():
    operation, _ = counted(lambda x, k: gt.where(x, *[k[0] if isinstance(k, list) else k] * 2))
    x = gt.tensor([True])
    for _ in range(2 * recipes.REPEATS):
        for number, dtype in (1, gt.int64), (True, gt.bool), (1.0, gt.float32):
            assert operation(x, number).dtype is operation(x, [number]).dtype is dtype
        assert [math.copysign(1, operation(x, zero).item()) for zero in (0.0, -0.0)] == [1, -1]


def test_a_list_may_change_between_calls():
    parts = [gt.zeros(1), gt.zeros(1)]
    for step in range(3 * recipes.REPEATS):
        parts[step % 2] = gt.full((1,), float(step))
        assert gt.cat(parts)[step % 2].item() == step
    assert gt.cat([*parts, parts[0]]).shape == (3,)


def test_the_mode_and_a_frozen_operand_decide_what_is_recorded():
    layer = gt.nn.Linear(2, 2)
    operation, _ = warmed(lambda a, b: a.sin() * b, layer.weight, layer.bias)
    with gt.no_grad():
        assert operation(layer.weight, layer.bias)._value.node is None
    layer.bias.requires_grad_(False)
    operation(layer.weight, layer.bias).sum().backward()
    assert layer.bias.grad is None
    assert gt.allclose(layer.weight.grad, layer.weight.detach().cos() * layer.bias.detach())


@pytest.mark.parametrize(
    "function", [lambda x: gt.arange(3), lambda x: gt.arange(3).flip(0), lambda x: x.flip(0)]
)
def test_a_write_to_a_result_reaches_no_later_call_and_no_operand(function):
    x = gt.arange(3)
    operation, runs = warmed(function, x)
    operation(x).fill_(7)
    assert runs == []
    assert (operation(x).tolist(), x.tolist()) == (function(gt.arange(3)).tolist(), [0, 1, 2])


def test_a_result_that_borrows_an_operands_memory_keeps_its_values():
    x = gt.arange(3)
    for _ in range(2 * recipes.REPEATS):
        y = gt.flip(x, (0,)), gt.stack([x])
    x += 1
    assert [each.tolist() for each in y] == [[2, 1, 0], [[0, 1, 2]]]


def test_a_view_of_an_operand_stays_a_view():
    x = gt.zeros(2, 2)
    operation, runs = warmed(lambda x: x.T[0], x)
    operation(x).fill_(1)
    assert (x.tolist(), len(runs)) == ([[1, 0], [1, 0]], 1)


def test_writes_after_the_call_leave_the_saved_values_alone():
    w = leaf(1.0, 2.0)
    operation, runs = warmed(lambda a, b: (a * b).exp(), w, gt.zeros(2))
    scale = gt.tensor([1.0, 0.5])
    y = operation(w, scale)
    total = y.sum()
    scale.zero_()
    y.detach().zero_()
    total.backward()
    assert runs == []
    assert w.grad.tolist() == pytest.approx([math.e, 0.5 * math.e])


def test_an_overwritten_leaf_is_refused_only_where_it_is_needed():
    a, b = leaf(1.0), leaf(2.0)
    operation, _ = warmed(lambda a, b: a.sin() + b.cos(), a, b)
    y, z = operation(a, b), operation(a, b)
    with gt.no_grad():
        a += 1
    assert gt.grad(y, b).item() == pytest.approx(-math.sin(2))
    with pytest.raises(gt.GradientError, match="sin needs was overwritten"):
        z.backward()


def test_a_pass_frees_what_was_saved_and_a_second_pass_is_refused():
    w = leaf(1.0)
    operation, _ = warmed(lambda x: (x * 2).sin(), w)
    x = w + 1
    y, array = operation(x), weakref.ref(x._value.data)
    y.backward(retain_graph=True)
    y.backward()
    assert w.grad.item() == pytest.approx(4 * math.cos(4))
    del x
    gc.collect()
    assert array() is None
    with pytest.raises(gt.GradientError, match="an earlier backward pass freed"):
        y.backward()


def test_a_graph_that_saves_nothing_serves_a_second_pass():
    w = leaf(1.0, 2.0)
    operation, _ = warmed(lambda x: (x + x).flip(0).sum(), w)
    y = operation(w)
    y.backward()
    y.backward()
    assert w.grad.tolist() == [4, 4]


def test_shares_are_summed_in_the_usual_order():
    def program():
        gt.manual_seed(0)
        x = gt.randn(50, 7, requires_grad=True)
        y = gt.cosine_similarity(x, x.roll(1, 0), 1) + gt.normalize(x, dim=1).sum(1) + x.sum(1)
        return bits([host(gt.grad(y.sum(), x))])

    expected, actual = both_ways(program)
    assert actual == expected


@pytest.mark.parametrize(
    ("call", "bad"),
    [
        (lambda index: gt.gather(gt.ones(3), 0, index), 3),
        (lambda index: gt.one_hot(index, 3), -1),
        (lambda index: gt.linalg.inv(index.float().diag()), 0),
    ],
)
def test_bad_values_get_the_usual_error(call, bad):
    def program():
        call(gt.tensor([1, 2]))
        with pytest.raises(gt.TensorError) as caught:
            call(gt.tensor([1, bad]))
        return type(caught.value), str(caught.value)

    expected, actual = both_ways(program)
    assert actual == expected


def test_code_that_reads_values_is_never_replaced():
    def careful(x):
        try:
            return x * 2 if x.sum().item() > 0 else x * 3
        except Exception:
            return x * 0

    operation, _ = warmed(careful, gt.ones(1))
    assert [operation(gt.tensor([n])).item() for n in (1.0, -1.0)] == [2, -3]


def test_random_numbers_are_drawn_at_each_call():
    def program():
        gt.manual_seed(1)
        return [gt.dropout(gt.ones(40)).tolist() for _ in range(4)]

    expected, actual = both_ways(program)
    assert actual == expected
    assert len(set(map(tuple, actual))) == 4


def test_transforms_and_tools_see_through_a_folded_node():
    x = leaf(0.5, 1.0)
    operation, _ = warmed(lambda x: x.sin() * x, x)
    slopes = [math.sin(n) + n * math.cos(n) for n in (0.5, 1.0)]
    (jacobian,) = gt.autograd.grad(operation(x), x, gt.eye(2), is_grads_batched=True)
    assert jacobian.diagonal().tolist() == pytest.approx(slopes)
    y = operation(x)
    y.register_hook(lambda gradient: gradient * 2)
    assert gt.grad(y.sum(), x, create_graph=True).tolist() == pytest.approx([2 * s for s in slopes])


def test_threads_share_a_recipe():
    operation, _ = counted(lambda x: (x + 1).square().sum())
    found = {}

    def work(n):
        found[n] = {operation(gt.full((2,), float(n))).item() for _ in range(50)}

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {n: {2 * (n + 1) ** 2} for n in range(4)}


def test_the_recipes_are_bounded(monkeypatch):
    monkeypatch.setattr(book, "MOST_KEYS", 8)
    operation, _ = counted(lambda x, number: x + number)
    for number in range(40):
        operation(gt.ones(1), number / 2)
    assert 0 < len(book._books[-1].calls) <= 8

    operation, runs = warmed(lambda x: x.sin().cos(), gt.ones(1))
    monkeypatch.setattr(plan_cache, "BYTES_PER_CACHE", 1)
    for size in 1001, 1002:
        gt.ones(size).sin()
    operation(gt.ones(1))
    assert len(runs) == 1


def test_a_new_recipe_or_view_outdates_no_trace():
    def function(x):
        return gt.cat([gt.reshape(x, (2, -1)), gt.ones(2, 1)], 1)

    compiled = Counted(function)
    for size in range(2, 12, 2):
        compiled(gt.ones(4))
        for _ in range(2 * recipes.REPEATS):
            function(gt.ones(size))
    assert compiled.runs == 1
