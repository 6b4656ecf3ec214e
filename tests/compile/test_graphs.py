"""On a GPU, a step is replayed as one graph, and its tensors still behave as values."""

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._compile import capture
from tests.compile.counting import launched as launched
from tests.ops.running import host


def train(wrap, device, between):
    gt.manual_seed(0)
    model = nn.Sequential(nn.Embedding(5, 4), nn.Dropout(), nn.Linear(4, 5)).to(device)
    optimizer = gt.optim.AdamW(model.parameters(), lr=0.1)
    schedule = gt.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)

    def step(ids):
        optimizer.zero_grad()
        loss = gt.cross_entropy(model(ids), ids, 1)
        loss.backward()
        optimizer.step(max_norm=1.0)
        schedule.step()
        return loss

    step, seen = wrap(step), []
    for number in range(10):
        seen.append(step(gt.randint(0, 5, 8, device=device)))
        seen += between(model) if number == 4 else ()
    seen += [*model.parameters(), *(p.grad for p in model.parameters())]
    return np.concatenate([host(x).ravel() for x in seen])


@pytest.mark.parametrize(
    ("between", "launches", "captures"),
    [
        (lambda model: [], 8, 1),
        (lambda model: list(model.state_dict().values()), 6, 2),
        (lambda model: [model[2].weight.grad], 3, 1),
        (lambda model: [model[2].weight.grad[1:]], 3, 1),
        (lambda model: [model[2].weight.grad * 1], 8, 1),
        (lambda model: [gt.manual_seed(1) and gt.rand(1, device=model[0].weight.device)], 8, 1),
    ],
    ids=["plain", "snapshot", "gradient", "view of it", "copy of it", "seed"],
)
def test_a_training_step(device, launched, between, launches, captures):
    expected = train(lambda step: step, device, between)
    np.testing.assert_allclose(train(gt.compile, device, between), expected, 1e-4, 1e-4)
    assert (len(launched), len(set(launched))) == (launches, captures)


def test_an_index_out_of_range_is_reported_at_the_next_read(device, launched, monkeypatch):
    monkeypatch.setattr(capture, "MIN_KERNELS", 0)
    table = gt.ones(3, 2, device=device)
    f = gt.compile(lambda ids: sum(gt.embedding(table, ids).softmax(1) for _ in range(4)))
    for index in [0, 1, 2, 7, 1, 8, 0]:
        result = f(gt.tensor([index], device=device))
        if index < 3:
            assert result.tolist() == [[2, 2]]
        else:
            with pytest.raises(gt.OutOfRangeError, match=f"index {index} is out of range"):
                result.tolist()
    assert len(launched) == 5


def test_a_capture_that_fails_leaves_the_plain_replay(device, launched, monkeypatch):
    monkeypatch.setattr("gradten._backend.cuda.graphs.MAX_KEYS", 0)
    expected = train(lambda step: step, device, lambda model: [])
    np.testing.assert_allclose(train(gt.compile, device, lambda model: []), expected, 1e-4, 1e-4)
    assert not launched
