"""The distributions' values and gradients against PyTorch's."""

import itertools

import numpy as np
import pytest
import torch

import gradten as gt
from tests.distributions.families import (
    FAMILIES,
    PARAMETERS,
    QUANTITIES,
    Family,
    each_family,
    quantity,
    tensors,
)


def their_tensors():
    return {name: torch.tensor(x, requires_grad=True) for name, (x, _) in PARAMETERS.items()}


def assert_agree(label, ours, theirs, our_leaves, their_leaves):
    close = {"rtol": 1e-7, "atol": 1e-9, "err_msg": label}
    assert ours.shape == theirs.shape, label
    assert ours.dtype.__name__ == str(theirs.dtype).removeprefix("torch."), label
    np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), **close)
    if not (theirs.requires_grad and theirs.isfinite().all()):
        return
    weights = np.random.default_rng(1).normal(size=ours.shape)
    our_leaves = {name: x for name, x in our_leaves.items() if x.requires_grad}
    their_leaves = {name: their_leaves[name] for name in our_leaves}
    total = (theirs * torch.tensor(weights)).sum()
    try:
        expected = torch.autograd.grad(total, [*their_leaves.values()], allow_unused=True)
    except NotImplementedError:
        return  # PyTorch cannot differentiate the gamma distribution's `cdf`.
    if ours.requires_grad:
        (ours * gt.from_numpy(weights)).sum().backward()
    for leaf, gradient in zip(our_leaves.values(), expected, strict=True):
        found = 0 if leaf.grad is None else leaf.grad.numpy()
        np.testing.assert_allclose(found, 0 if gradient is None else gradient.numpy(), **close)


@each_family()
def test_values_and_gradients(family):
    torch.manual_seed(0)
    d = family.make(torch, their_tensors())
    x = d.sample((5,)).numpy()
    u = np.random.default_rng(2).uniform(0.05, 0.95, x.shape)
    own = family.make(gt, tensors())
    assert (own.batch_shape, own.event_shape) == (d.batch_shape, d.event_shape)
    assert (own.has_rsample, own.sample((5,)).shape) == (d.has_rsample, x.shape)
    for source in QUANTITIES:
        ours, theirs = tensors(), their_tensors()
        ours["x"], theirs["x"] = gt.from_numpy(x), torch.tensor(x)
        if d.has_rsample and not d.support.is_discrete:
            ours["x"].requires_grad_(), theirs["x"].requires_grad_()
        expected = quantity(source, d=family.make(torch, theirs), x=theirs["x"], u=torch.tensor(u))
        # PyTorch's one-dimensional formula does not hold for these.
        is_meaningless = "cdf" in source and (d.event_shape or "Relaxed" in family.source)
        is_absent = family.source.startswith(("D.Binomial", "D.Multinomial")) and (
            "entropy" in source or "enum" in source
        )
        if expected is not None and not (is_meaningless or is_absent):
            found = eval(source, {"d": family.make(gt, ours), "x": ours["x"], "u": gt.tensor(u)})
            assert_agree(source, found, expected, ours, theirs)


def test_divergences():
    plain = [each for each in FAMILIES if "Transformed" not in each.source]
    compared = set()
    pairs = [*itertools.product(plain, plain), *((x, x) for x in FAMILIES if x not in plain)]
    for first, second in pairs:
        ours, theirs = tensors(), their_tensors()

        def divergence(library, leaves, first=first, second=second):
            is_fixed = "Transformed" in first.source
            shifted = {
                name: x if is_fixed and name != "p" else x * 0.8 for name, x in leaves.items()
            }
            p, q = first.make(library, leaves), second.make(library, shifted)
            return quantity("kl(p, q)", kl=library.distributions.kl_divergence, p=p, q=q)

        found = divergence(gt, ours)
        if found is not None and (expected := divergence(torch, theirs)) is not None:
            assert_agree(f"{first.source} {second.source}", found, expected, ours, theirs)
            compared.add((first, second))
    assert len(compared) >= 45


@pytest.mark.parametrize("name", ["Gamma(a, b)", "Chi2(a)"])
def test_the_gradient_of_a_gamma_sample(name):
    """PyTorch's is a fitted approximation, with about four digits."""
    gt.manual_seed(0)
    ours = tensors()
    d = Family(f"D.{name}").make(gt, ours)
    x = d.rsample()
    found = gt.grad(x.sum(), d.concentration)
    a, rate = (torch.tensor(each.numpy()) for each in (d.concentration, d.rate))
    expected = torch._standard_gamma_grad(a, torch.tensor(x.numpy()) * rate) / rate
    np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=2e-3)
