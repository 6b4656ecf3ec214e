"""Each distribution against SciPy, on the GPU, under the transforms, and as the checker sees it."""

import warnings

import numpy as np
import pytest
from scipy import stats

import gradten as gt
from tests.distributions.families import (
    FAMILIES,
    PARAMETERS,
    QUANTITIES,
    each_family,
    quantity,
    tensors,
)
from typing_tests import inference

IN_SCIPY = [each for each in FAMILIES if each.scipy]


@each_family(IN_SCIPY)
def test_values_are_scipys(family):
    d, twin = family.make(gt, tensors()), family.twin()
    u = np.random.default_rng(0).uniform(0.01, 0.99, (5, 2, 3))
    x = twin.ppf(u)
    expected = {
        "d.log_prob(x)": twin.logpdf(x) if hasattr(twin, "logpdf") else twin.logpmf(x),
        "d.cdf(x)": twin.cdf(x),
        "d.icdf(u)": x,
    }
    if "Cauchy" not in family.source:
        expected |= {"d.mean": twin.mean(), "d.variance": twin.var(), "d.entropy()": twin.entropy()}
    for source, value in expected.items():
        found = quantity(source, d=d, x=gt.from_numpy(x), u=gt.from_numpy(u))
        if found is not None or source == "d.log_prob(x)":
            np.testing.assert_allclose(found.numpy(), value, rtol=1e-9, err_msg=source)


@each_family(IN_SCIPY)
def test_samples_fit(family):
    gt.manual_seed(0)
    x, twin = family.make(gt, tensors(gt.float32)).sample((3000,)).numpy(), family.twin()
    ranks = twin.cdf(x)
    if hasattr(twin, "pmf"):
        ranks -= twin.pmf(x) * np.random.default_rng(1).random(x.shape)
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 1e-3


@each_family()
def test_the_score_of_samples_has_the_mean_zero(family):
    """That holds only if the samples come from the density that `log_prob` gives."""
    if "Uniform" in family.source or "AffineTransform(loc" in family.source:
        pytest.skip("the support depends on the parameters")
    gt.manual_seed(0)
    leaves, count = tensors(), 2000
    x = family.make(gt, leaves).sample((count,))
    directions = {name: gt.randn_like(each) for name, each in leaves.items()}

    def density(step):
        moved = {name: each + step * directions[name] for name, each in leaves.items()}
        return family.make(gt, moved).log_prob(x).numpy()

    scores = (density(1e-6) - density(-1e-6)) / 2e-6
    assert np.all(np.abs(scores.mean(0)) < 4.5 * scores.std(0) / count**0.5)


@each_family()
def test_names_carry_through(family):
    d = family.make(gt, tensors())
    x = d.sample({"draw": 5})
    assert not x.requires_grad
    assert x.names[:3] == d.log_prob(x).names == ("draw", "batch", "arm")
    assert d.support.check(x).all()


@each_family()
def test_the_checker_infers_each_type(family):
    leaves = tensors()
    d = family.make(gt, leaves)
    x = d.sample((5,))
    sources = [*QUANTITIES, "x", "d.rsample({'draw': 2})", "D.kl_divergence(d, d)"]
    names = {"d": d, "x": x, "u": gt.rand_like(x, dtype=gt.float64), "D": gt.distributions}
    facts = {each: found for each in sources if (found := quantity(each, **names)) is not None}
    lines = [
        "import gradten.distributions as D",
        *(
            f"{name} = gt.parameter(gt.ones({array.shape}, dtype=gt.float64).named(*{dims}))"
            for name, (array, dims) in PARAMETERS.items()
        ),
        f"d = {family.source}\nx = d.sample((5,))\nu = gt.rand_like(x, dtype=gt.float64)",
        *(f"result{index} = {source}" for index, source in enumerate(facts)),
    ]
    report = inference.check(inference.HEADER + "\n".join(lines), strict=True)
    assert [error.message for error in report.errors] == []
    claims = {getattr(each.node, "id", ""): each.types for each in report.types}
    for index, (source, found) in enumerate(facts.items()):
        assert claims[f"result{index}"] == (inference.fact_of(found),), source


def _step(family):
    make = eval(f"lambda {', '.join(PARAMETERS)}: {family.source}", {"D": gt.distributions})

    def step(leaves):
        d = make(**leaves)
        return d.log_prob(d.rsample((2,)) if d.has_rsample else d.sample((2,)))

    return step


@each_family()
def test_a_replay_and_a_dry_run_give_what_the_plain_call_does(family):
    leaves, step = tensors(gt.float32), _step(family)
    compiled = gt.compile(step)
    with warnings.catch_warnings(action="error"):
        for seed in range(3):
            gt.manual_seed(seed)
            found = compiled(leaves)
            gt.manual_seed(seed)
            np.testing.assert_array_equal(found.numpy(), step(leaves).numpy())
    with gt.dry_run():
        assert step(leaves).names == found.names


@each_family()
def test_vmap_gives_each_examples_density(family):
    leaves = tensors()
    x = family.make(gt, leaves).sample((4,))
    found = gt.func.vmap(lambda x: family.make(gt, leaves).log_prob(x))(x)
    np.testing.assert_allclose(found.numpy(), family.make(gt, leaves).log_prob(x).numpy())
    drawn = gt.func.vmap(lambda _: family.make(gt, leaves).sample(), randomness="different")(x)
    assert drawn.shape == x.shape
    assert not (drawn == drawn[0]).all()


@each_family([x for x in FAMILIES if x.source.startswith(("D.Gamma", "D.Categorical(l"))])
def test_on_a_gpu(family, device):
    d = family.make(gt, tensors(gt.float32, device))
    x = d.sample((2,))
    expected = family.make(gt, tensors(gt.float32)).log_prob(x.cpu())
    assert x.device == device
    np.testing.assert_allclose(d.log_prob(x).cpu().numpy(), expected.numpy(), 1e-5)
