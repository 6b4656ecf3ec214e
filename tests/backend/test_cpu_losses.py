"""The kernels behind `ctc_loss` and complex numbers, against the same done by other operations."""

import math

import numpy as np
import pytest

import gradten as gt
from gradten._core.dispatch import clear_plans


def ctc_problem(times, length):
    """Among the sequences are an empty target, no frames, and a target that is too long."""
    rng = np.random.default_rng(0)
    scores = gt.tensor(rng.normal(size=(times, 6, 5))).log_softmax(-1)
    scores[1, 0, 2] = -math.inf
    labels = gt.tensor(rng.integers(1, 5, (6, length)))
    frames = gt.tensor([times, times - 1, times, 0, 1, 0])
    return scores, labels, frames, gt.tensor([length, length // 2, 0, 0, 2, 1])


def losses_and_gradients(scores, *others, order=1):
    x = scores.detach().requires_grad_()
    losses = gt.ctc_loss(x, *others, reduction="none", zero_infinity=True)
    gradient = gt.grad((losses * gt.arange(1, 7)).sum(), x, create_graph=order > 1)
    if order > 1:
        gradient = gt.grad(gradient.square().sum(), x)
    return losses.detach().numpy(), gradient.numpy()


@pytest.mark.parametrize(("times", "length", "order"), [(4, 2, 2), (15, 9, 1)])
def test_the_compiled_ctc_loss_is_the_composed_one(times, length, order):
    problem = ctc_problem(times, length)
    expected = losses_and_gradients(*problem, order=order)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gradten._backend.cpu.fused.is_large", lambda shape: len(shape) == 2)
        clear_plans()
        actual = losses_and_gradients(*problem, order=order)
        scores, *others = problem
        loss = gt.func.grad(lambda x: gt.ctc_loss(x, *others, zero_infinity=True))
        mapped = gt.vmap(loss)(gt.stack([scores, scores.flip(0)]))
        np.testing.assert_allclose(mapped[1].numpy(), loss(scores.flip(0)).numpy())
    clear_plans()
    for ours, composed in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, composed, rtol=1e-10, atol=1e-13)


def test_large_complex_numbers_are_joined_and_conjugated():
    x, y = np.random.default_rng(0).normal(size=(2, 130, 131)).astype("float32")
    real, imag = gt.tensor(x).T.requires_grad_(), gt.tensor(y[:, 0])
    z = gt.complex(real, imag)
    np.testing.assert_array_equal(z.detach().numpy(), x.T + 1j * y[:, 0])
    np.testing.assert_array_equal(z.conj().detach().numpy(), x.T - 1j * y[:, 0])
    leaf = z.detach().requires_grad_()
    np.testing.assert_array_equal(gt.grad(leaf.imag.sum(), leaf).numpy(), np.full(x.T.shape, 1j))


def test_large_tensors_are_equal_only_if_the_last_element_is():
    x = gt.zeros(400, 400)
    y = x.clone()
    assert gt.equal(x, y)
    for place in (0, 0), (-1, -1):
        y = x.clone()
        y[place] = 1
        assert not gt.equal(x, y)


@pytest.mark.parametrize("offset", [-(2**62), -6, -2, 0, 1, 5, 2**62])
def test_the_indices_of_triangles(offset):
    near = max(-9, min(offset, 9))
    for rows, columns in (0, 3), (3, 0), (5, 3), (3, 5):
        for ours, theirs in (gt.tril_indices, np.tril_indices), (gt.triu_indices, np.triu_indices):
            expected = np.array(theirs(rows, near, columns))
            np.testing.assert_array_equal(ours(rows, columns, offset).numpy(), expected)
