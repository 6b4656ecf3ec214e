"""The Gaussian process agrees with scikit-learn's."""

import gaussian_process as example
import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

KEPT = 80


def standardized():
    return [(part - part[:KEPT].mean(0)) / part[:KEPT].std(0) for part in example.load("cpu")]


def regressor_like(model, **options):
    variance, lengths, noise = (
        each.exp().numpy() for each in (model.log_variance, model.log_lengths, model.log_noise)
    )
    kernel = ConstantKernel(float(variance)) * RBF(lengths) + WhiteKernel(float(noise))
    x, y = standardized()
    regressor = GaussianProcessRegressor(kernel, alpha=0, **options)
    return regressor.fit(x[:KEPT].numpy(), y[:KEPT].numpy())


def trained(steps):
    return example.main(example.Settings(steps=steps, patients=KEPT))


def test_the_likelihood_its_gradient_and_the_predictions_are_those_of_scikit_learn():
    model, (x, y) = trained(5), standardized()
    theirs = regressor_like(model, optimizer=None)
    value, gradient = theirs.log_marginal_likelihood(theirs.kernel_.theta, eval_gradient=True)
    model.zero_grad()
    ours = model.log_likelihood(x[:KEPT], y[:KEPT])
    ours.backward()
    assert ours.item() == pytest.approx(value, rel=1e-10)
    parts = model.log_variance, model.log_lengths, model.log_noise
    np.testing.assert_allclose(np.hstack([p.grad.numpy() for p in parts]), gradient, atol=1e-9)
    expected = theirs.predict(x[KEPT:].numpy(), return_std=True)
    found = [each.numpy() for each in model.predict(x[:KEPT], y[:KEPT], x[KEPT:])]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:The optimal value found")
def test_training_ends_where_the_optimiser_of_scikit_learn_gains_little():
    start, model = trained(0), trained(200)
    before, after = (regressor_like(each, optimizer=None) for each in (start, model))
    best = regressor_like(model).log_marginal_likelihood_value_
    assert before.log_marginal_likelihood_value_ + 5 < best
    assert after.log_marginal_likelihood_value_ == pytest.approx(best, abs=0.2)


def test_too_few_patients_are_refused():
    with pytest.raises(SystemExit, match="from 2 to 440"):
        example.main(example.Settings(patients=1))
