"""`out=` and `assign`: a write lands in its target, and never gives a wrong gradient."""

import random
from functools import partial

import numpy as np
import pytest

import gradten as gt

FUNCTIONS = {
    "threshold": partial(gt.threshold, threshold=0.5, value=2.0),
    "softmax": partial(gt.softmax, dim=1),
    "log_softmax": partial(gt.log_softmax, dim=0),
    "prelu": partial(gt.prelu, weight=gt.tensor([0.1, 0.2, 0.3])),
    **{
        name: getattr(gt, name)
        for name in (
            *("relu", "gelu", "gelu_new", "hardtanh", "hardswish"),
            *("elu", "selu", "celu", "leaky_relu", "sigmoid", "tanh"),
        )
    },
}
VALUES = [[-1.5, 0.25, 2.0], [0.75, -0.5, 3.5]]
SEED = gt.tensor([[1.0, 2.0, 3.0], [-1.0, 0.5, 2.0]])

TARGETS = {
    "another": lambda source: gt.zeros(2, 3, requires_grad=True),
    "transposed": lambda source: gt.relu(gt.zeros(3, 2, requires_grad=True).T),
    "a view of the input": lambda source: source.reshape(2, 3),
    "the input": lambda source: source,
}


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_out_gives_the_same_values_and_gradients(name):
    function = FUNCTIONS[name]
    expected, expected_gradient = gt.vjp(function, gt.tensor(VALUES), SEED)
    for label, target in TARGETS.items():
        x = gt.tensor(VALUES, requires_grad=True)
        source = x + 0
        out = target(source)
        assert function(source, out=out) is out
        out.backward(SEED)
        np.testing.assert_allclose(out.numpy(), expected.numpy(), 1e-6, err_msg=label)
        np.testing.assert_allclose(x.grad.numpy(), expected_gradient.numpy(), 1e-6, err_msg=label)
        assert source.tolist() == (out.tolist() if "input" in label else VALUES)


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_out_reuses_its_memory(name):
    x = gt.tensor(VALUES)
    expected, memory = FUNCTIONS[name](x), x._value.data
    FUNCTIONS[name](x, out=x)
    assert x._value.data is memory
    assert x.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("out", "error"),
    [
        (gt.ones(batch=2, feature=4), gt.ShapeError),
        (gt.ones(batch=1, feature=3), gt.ShapeError),
        (gt.ones(batch=2, hidden=3), gt.ShapeError),
        (gt.ones(2, 3, dtype=gt.float64), gt.DTypeError),
        (gt.ones(2, 3).to_sparse(), gt.LayoutError),
    ],
)
def test_an_out_that_does_not_match_is_refused_and_unchanged(out, error):
    with pytest.raises(error, match=r"^relu: out does not match the result"):
        gt.relu(gt.zeros(batch=2, feature=3), out=out)
    assert (out.to_dense().numpy() == 1).all()


WRITERS = {
    r"relu\(out=\.\.\.\)": gt.no_grad()(lambda x: gt.relu(x - 5, out=x)),
    "assign": lambda x: x.assign(x - 5),
    "sub_": gt.no_grad()(lambda x: x.sub_(5)),
    "item assignment": gt.no_grad()(lambda x: x.__setitem__(..., 0)),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("alias", [lambda x: x, lambda x: x.named("row")])
def test_overwriting_a_leaf_that_backward_needs_names_both_operations(writer, alias):
    w, x = gt.tensor([2.0], requires_grad=True), gt.tensor([3.0], requires_grad=True)
    loss = (w * x).sum() + w.sum()
    WRITERS[writer](alias(x))
    with pytest.raises(gt.GradientError, match=f"that mul needs was overwritten by {writer}"):
        loss.backward()
    assert w.grad is None


@pytest.mark.parametrize("write", WRITERS.values())
def test_overwriting_a_constant_that_backward_needs_leaves_the_gradient(write):
    w, x = gt.tensor([2.0], requires_grad=True), gt.tensor([3.0])
    loss = (w * x).sum()
    write(x)
    assert gt.grad(loss, w).tolist() == [3]


def test_overwriting_a_result_that_its_own_backward_needs_leaves_the_gradient():
    x = gt.ones(1, requires_grad=True)
    y = gt.tanh(x)
    gt.sigmoid(y, out=y)
    outer = 1 / (1 + np.exp(-np.tanh(1)))
    assert gt.grad(y, x).item() == pytest.approx(outer * (1 - outer) * (1 - np.tanh(1) ** 2))


@pytest.mark.parametrize("write", WRITERS.values())
def test_a_write_reaches_no_snapshot_and_no_array(write):
    array = np.ones((2, 2), np.float32)
    for make in (gt.tensor, partial(gt.from_numpy, copy=False)):
        for share in (gt.parameter, gt.buffer, gt.Tensor.detach, gt.Tensor.numpy):
            x = make(array)
            other = share(x)
            write(x)
            assert (np.asarray(other) == 1).all()
            assert (array == 1).all()
            assert (x.numpy() != 1).all()


def test_assign_to_a_result_is_refused():
    y = gt.ones(1, requires_grad=True) * 2
    with pytest.raises(gt.GradientError, match=r"^assign: the target is a result of mul"):
        y.assign(gt.zeros(1))
    assert y.tolist() == [2.0]


def _random_program(seed, writes):
    """A gradient, from a program that either writes to its variables or rebinds them."""
    rng = random.Random(seed)
    x = gt.tensor([[-1.5, 0.25], [0.75, 2.0]], requires_grad=True, dtype=gt.float64)
    variables = [x + 0, x + 1, x * 2]
    for _ in range(6):
        a, b, target = rng.choice(variables), rng.choice(variables), rng.randrange(3)
        function = rng.choice([gt.gelu, gt.tanh, gt.elu, partial(gt.softmax, dim=1)])
        if rng.random() < 0.5:
            variables[target] = rng.choice([a + b, a * b, a.T.clone(), a.flip(0)])
        elif writes:
            function(a, out=variables[target])
        else:
            variables[target] = function(a)
    return gt.grad(sum((v * v).sum() for v in variables), x).numpy()


def test_a_program_that_writes_has_the_gradient_of_one_that_rebinds():
    for seed in range(300):
        expected = _random_program(seed, writes=False)
        np.testing.assert_allclose(_random_program(seed, writes=True), expected, 1e-12, 1e-12)
