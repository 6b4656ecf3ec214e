"""The figures of NiuTensor's own tests, and of its CPU build, which have four decimals.

Left out are its faults: the floor of -20 on log-probabilities, and the shortcut `p - gold`, which
is the gradient only of a cross entropy whose gold sums to 1.
"""

from functools import partial

import numpy as np
import pytest

import gradten as gt

pytestmark = pytest.mark.usefixtures("each_path")

KINKS = [-2, -1, -0.0, 0, 1, 2]
LOGITS = [[0, 1, 2], [0.5, 0.7, 1.4]]
CHANCES = [[0.09003057, 0.24472848, 0.66524094], [0.21362929, 0.26092741, 0.52544326]]
ONE_HOT = [[0, 0, 1], [0, 1, 0]]
SCORES = [
    [0.5, 2.6, 0.3, 1.7, 0.6, 0.1, 0.7, 1.3, 0.4, 0.6],
    [0.5, 1.6, 0.2, 1.1, 0.3, 0.8, 2.2, 0.1, 0.1, 0.8],
    [0.2, 0.5, 1.1, 1.2, 0.6, 0.1, 0.2, 0.7, 0.5, 0.7],
    [0.2, 1.7, 0.6, 1.5, 0.8, 0.1, 0.8, 0.1, 0.6, 0.2],
]
ONES, TWOS = np.ones((10, 1)), np.full((10, 1), 2)

floats = partial(gt.tensor, dtype=gt.float32)
relu, hardtanh = partial(gt.relu, inclusive=True), partial(gt.hardtanh, inclusive=True)


def entropy(gold, dim=1, reduction="mean", **extras):
    extras = {name: floats(values) for name, values in extras.items()}
    return lambda x: gt.probability_cross_entropy(
        x, floats(gold), dim, reduction=reduction, **extras
    )


def close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.numpy(), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "x", "y"),
    [
        (hardtanh, [[0.5, -1, 2], [3.5, -4.5, 1]], [[0.5, -1, 1], [1, -1, 1]]),
        (hardtanh, KINKS, [-1, -1, 0, 0, 1, 1]),
        (relu, [[0, -1, 2], [3, -4, -5]], [[0, 0, 2], [3, 0, 0]]),
        (gt.sigmoid, [0, 1, 2], [0.5, 0.7311, 0.8808]),
        (partial(gt.softmax, dim=1), LOGITS, [[0.09, 0.2447, 0.6652], [0.2136, 0.2609, 0.5254]]),
        (
            partial(gt.log_softmax, dim=1),
            LOGITS,
            [[-2.4076, -1.4076, -0.4076], [-1.5435, -1.3435, -0.6435]],
        ),
        (lambda x: gt.squared_error(x, floats(TWOS)), ONES, 5),
        (lambda x: gt.one_hot_error(x, floats([[1], [1], [0], [0], [0]])), [[0.5]] * 5, 0.25),
        (entropy(TWOS, 0, "sum"), ONES, 0),
        (entropy(TWOS), ONES, 0),
        (entropy([[0.5, 0.5, 0, 0]], 1, "none"), [[0.25] * 4], [1.3863]),
        (entropy([[0.5, 0.5, 0, 0]], 1, "sum"), [[0.25] * 4], 1.3863),
        (entropy(np.eye(10)[[9, 7, 2, 9]], 1, "sum"), SCORES, 4.3275),
        (entropy(np.eye(10)[[9, 7, 2, 9]]), SCORES, 1.0818),
        (
            entropy(np.eye(4), 1, "none", weight=[2, 1, 5, 0]),
            [
                [0.3, 0.2, 0.3, 0.2],
                [0.1, 0.4, 0.2, 0.3],
                [0.7, 0.1, 0.1, 0.1],
                [0.5, 0.1, 0.2, 0.2],
            ],
            [2.4079, 0.9163, 11.5129, 0],
        ),
        (entropy(ONE_HOT, weight=[2, 3, 5], padding=[1, 0]), CHANCES, 2.03803),
    ],
)
def test_forward(function, x, y):
    close(function(floats(x)), y)


@pytest.mark.parametrize(
    ("function", "x", "dy", "dx"),
    [
        (
            hardtanh,
            [[0.5, -1, 2], [3.5, -4.5, 1]],
            [[-0.5, -2, 0], [0, -2, 0]],
            [[-0.5, -2, 0], [0, 0, 0]],
        ),
        (hardtanh, KINKS, [1] * 6, [0, 1, 1, 1, 1, 0]),
        (
            relu,
            [[-1, 1, 2], [-2, 4, 5]],
            [[-0.5, -0.5, -0.25], [-0.25, -0.125, -0.1]],
            [[0, -0.5, -0.25], [0, -0.125, -0.1]],
        ),
        (relu, KINKS, [1] * 6, [0, 0, 1, 1, 1, 1]),
        (gt.sigmoid, [0, 1, 2], [0, 1, 2], [0, 0.1966, 0.21]),
        (lambda x: x, [[1, 1, 2]], [[0, 0, -0.5]], [[0, 0, -0.5]]),
        (
            lambda x: entropy([[0, 0, 1]], 1, "sum")(gt.softmax(x, 1)),
            [[0, 1, 2]],
            1,
            [[0.09, 0.2447, -0.3347]],
        ),
        (entropy(ONE_HOT), CHANCES, 1, [[0, 0, -0.7516074], [0, -1.916242, 0]]),
        (
            entropy(ONE_HOT, weight=[2, 3, 5], padding=[1, 0]),
            CHANCES,
            1,
            [[0, 0, -7.516074], [0, 0, 0]],
        ),
    ],
)
def test_backward(function, x, dy, dx):
    close(gt.vjp(function, floats(x), floats(dy))[1], dx)


def test_a_zero_probability_with_zero_gold_counts_for_nothing():
    loss, gradient = gt.vjp(entropy([[0, 1]]), floats([[0, 1]]))
    close(loss, 0)
    close(gradient, [[0, -1]])
