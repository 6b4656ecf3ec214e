"""Each example learns, at sizes too small for the compiled kernels."""

import re

import char_model
import convnet
import gpt
import graphnet
import numpy as np
import pytest

import gradten as gt
from tests.examples.small_runs import SMALL
from tests.examples.small_runs import run as run
from tests.examples.small_runs import story as story


@pytest.mark.parametrize("example", SMALL, ids=lambda example: example.__name__)
def test_the_held_out_loss_falls(example, run, story):
    file = [story] if example in (char_model, gpt) else []
    printed = [run(example, *file, "--steps", steps) for steps in (1, 40)]
    before, after = (float(re.match(r"held-out loss: ([\d.]+)", out)[1]) for out in printed)
    assert after < 0.85 * before


def test_the_seed_decides_the_result(run, story):
    first, again, other = (run(char_model, story, "--steps", 2, "--seed", s) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        (char_model, "--steps 0", "--steps must be positive"),
        (char_model, "--rate nan", "--rate must be positive"),
        (char_model, "--device tpu", "'tpu' is no device"),
        (gpt, "--heads 3", "--width must be a multiple of --heads"),
        (convnet, "--height 9", "a digit needs --height 10"),
        (graphnet, "--labelled 120", "less than the 120 nodes"),
    ],
)
def test_a_bad_option_is_named(example, options, message, run, capsys):
    with pytest.raises(SystemExit) as exit:
        run(example, *options.split())
    assert exit.value.code
    assert message in f"{exit.value.code} {capsys.readouterr().err}"


@pytest.fixture
def transformer():
    gt.manual_seed(0)
    model = gpt.GPT(vocab=11, context=8, width=12, heads=3, layers=2).to(gt.float64)
    # Large weights, so that each character depends on those before it.
    for parameter in model.parameters():
        parameter.assign(0.5 * gt.randn_like(parameter))
    return model


def test_reading_in_pieces_through_the_cache_gives_the_same_logits(transformer):
    ids = gt.randint(0, 11, 2, 8)
    pieces, caches = [], None
    for piece in ids.split([3, 1, 4], 1):
        logits, caches = transformer(piece, caches)
        pieces.append(logits)
    np.testing.assert_allclose(gt.cat(pieces, 1).numpy(), transformer(ids)[0].numpy(), atol=1e-10)


def test_cached_and_uncached_generation_agree_beyond_the_context(transformer):
    written = []
    for cached in (True, False):
        gt.manual_seed(1)
        written.append(transformer.write([1, 2, 3], 30, cached))
    assert written[0] == written[1]
    assert len(written[0]) == 30
    assert len(set(written[0])) > 3


def test_a_digit_is_whole_wherever_it_stands():
    images, labels = convnet.Digits(13, 9, noise=0.0, device="cpu").draw(40)
    font = [row.split() for row in convnet.FONT.split("\n") if row]
    for image, label in zip(images.numpy()[:, 0], labels.tolist(), strict=True):
        glyph = np.kron([[mark == "#" for mark in row[label]] for row in font], np.ones((2, 2)))
        top, left = np.argwhere(image).min(0)
        assert np.array_equal(image[top : top + 10, left : left + 6], glyph)


def test_the_adjacency_is_normalised_by_both_ends():
    adjacency = graphnet.adjacency_of(gt.tensor([[0, 1], [1, 2]]), 4)
    plain = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]])
    expected = plain / np.sqrt(np.outer(plain.sum(0), plain.sum(0)))
    assert adjacency.layout is gt.Sparse
    np.testing.assert_allclose(adjacency.to_dense().numpy(), expected, rtol=1e-6)
