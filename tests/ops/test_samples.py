"""Refusals of quantiles, differences, batches of sequences, folding and the CTC loss."""

import math

import pytest

import gradten as gt

X = gt.zeros(time=3, batch=2, label=4)
ONES = gt.tensor([1, 1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("X.quantile(95)", "q must be between 0 and 1, got 95"),
        ("X.quantile(gt.tensor([0.5, 2.0]))", "each q must be between 0 and 1"),
        ("X.quantile(gt.zeros(1, 1))", "a number or a vector"),
        ("X[:0].quantile(0.5, 0)", "nothing to pick"),
        ("ONES.quantile(0.5)", "float dtype"),
        ("X.diff(4, dim='time')", "holds only time=3"),
        ("X.diff(dim=0, prepend=X[0])", "differ in rank"),
        ("gt.isin(X, ONES)", "dtypes differ"),
        ("gt.pad_sequence([])", "at least one"),
        ("gt.pad_sequence([X, X[..., :1]])", "shapes differ"),
        ("gt.pad_sequence([ONES], padding_value=0.5)", "needs a float tensor"),
        ("gt.unfold(X, 3)", "does not fit batch=2"),
        ("gt.fold(X, 3, 2)", "no multiple of the kernel's 4"),
        ("gt.fold(X, 3, 1)", "has 9 windows"),
        ("gt.ctc_loss(X.transpose(0, 1), ONES[:, None], ONES, ONES)", r"\[time, batch, class\]"),
        ("gt.ctc_loss(X, ONES[:, None], ONES[:1], ONES)", "one entry per sequence"),
        ("gt.ctc_loss(X, ONES[:, None], 4 * ONES, ONES)", "input_lengths must be between 0 and 3"),
        ("gt.ctc_loss(X, ONES[:, None], ONES, -ONES)", "target_lengths must be between 0 and 1"),
        ("gt.ctc_loss(X, 4 * ONES[:, None], ONES, ONES)", "targets must be between 0 and 3"),
        ("gt.ctc_loss(X, ONES[:, None], ONES, ONES, 4)", "blank is 4"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gt.TensorError, match=words):
        eval(call)


def test_a_target_that_cannot_be_aligned_costs_infinity():
    losses = gt.ctc_loss(X, gt.tensor([[1, 1], [1, 2]]), 2 * ONES, 2 * ONES, reduction="none")
    assert (losses.tolist(), losses.names) == ([math.inf, 0], ("batch",))


def test_a_quantile_among_infinities_is_infinite():
    assert gt.tensor([1.0, math.inf, math.inf]).quantile(0.75).item() == math.inf
