"""A function that is replayed often runs its small steps from tapes, with the same bits."""

import threading

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._backend.cpu.tapes import tape, trials
from gradten._compile import trace
from gradten.errors import OutOfRangeError


@pytest.fixture(autouse=True)
def plays(monkeypatch):
    """Tapes are made at the third replay. This lists whether each playing ran to its end."""
    seen, run = [], tape._Playback.run

    def counted(self, *inputs):
        seen.append((outputs := run(self, *inputs)) is not None)
        return outputs

    monkeypatch.setattr(trace, "TAPE_AFTER", 2)
    monkeypatch.setattr(trace, "_can_tape", lambda: True)
    monkeypatch.setattr(tape._Playback, "run", counted)
    return seen


def warmed(function, plays, *arguments):
    compiled = gt.compile(function)
    for _ in range(4):
        compiled(*arguments)
    plays.clear()
    return compiled


def assert_same_bits(actual, expected):
    assert actual.numpy().tobytes() == expected.numpy().tobytes()


def mlp():
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)), lambda: gt.randn(
        32, 64
    )


def normed():
    layers = nn.Linear(9, 20), nn.LayerNorm(20), nn.Tanh(), nn.Dropout(0.2), nn.Linear(20, 10)
    return nn.Sequential(*layers, nn.SiLU()).double(), lambda: gt.randn(32, 9).double()


def embedded():
    layers = nn.Embedding(11, 6), nn.Flatten(), nn.Linear(18, 12), nn.Softmax(1), nn.Linear(12, 10)
    return nn.Sequential(*layers), lambda: gt.randint(0, 11, 32, 3)


@pytest.mark.parametrize("make", [mlp, normed, embedded])
def test_training_keeps_its_bits_and_its_earlier_results(make, plays):
    def train(wrap):
        gt.manual_seed(0)
        (model, draw), seen = make(), []
        optimizer = gt.optim.AdamW(model.parameters(), 0.05)

        @wrap
        def step(x, labels):
            optimizer.zero_grad()
            (loss := gt.cross_entropy(model(x), labels, 1)).backward()
            optimizer.step()
            return loss

        for _ in range(12):
            plays.clear()
            seen += step(draw(), gt.randint(0, 10, 32)), *(p.grad for p in model.parameters())
        return [*seen, *model.parameters()]

    actual = train(gt.compile)
    assert plays
    assert all(plays)
    # The forward and the backward pass of the plainest model are one native call, or with an older
    # NumPy, two.
    assert make is not mlp or len(plays) <= 2
    for pair in zip(actual, train(lambda step: step), strict=True):
        assert_same_bits(*pair)


def loss(x, labels):
    return gt.cross_entropy(x * 2, labels, 1)


@pytest.mark.parametrize("change", ["overflow", "underflow", "ignored"])
def test_a_tape_gives_way_where_a_kernel_takes_another_branch(change, plays):
    x, labels = gt.randn(8, 5), gt.randint(0, 5, 8)
    compiled = warmed(loss, plays, x, labels)
    assert_same_bits(compiled(x, labels), loss(x, labels))
    if change == "ignored":
        labels[3] = -100
    else:
        x[2] += 100 if change == "overflow" else -100
    assert_same_bits(compiled(x, labels), loss(x, labels))
    assert plays == [True, False]


@pytest.mark.parametrize("label", [5, -1, 2**40])
def test_a_bad_index_is_the_usual_error(label, plays):
    x, labels = gt.randn(8, 5), gt.randint(0, 5, 8)
    compiled = warmed(loss, plays, x, labels)
    labels[7] = label
    with pytest.raises(OutOfRangeError) as expected:
        loss(x, labels)
    with pytest.raises(OutOfRangeError) as actual:
        compiled(x, labels)
    assert str(actual.value) == str(expected.value)
    assert plays == [False]


@pytest.mark.parametrize("pick", [lambda x, i: x[i], lambda x, i: gt.gather(x, 0, i)])
def test_a_constant_table_follows_its_index(pick, plays):
    def function(index):
        return pick((gt.arange(100) >= 50).float(), index) * 2 + 1

    compiled = warmed(function, plays, gt.tensor([1, 2, 3]))
    assert compiled(gt.tensor([1, 70, 99])).tolist() == [1, 3, 3]


def test_a_tape_sees_each_write_to_a_weight(plays):
    layer, x = nn.Linear(6, 6), gt.randn(4, 6)
    function = gt.no_grad()(lambda x: gt.tanh(layer(x)).sum(0))
    compiled = warmed(function, plays, x)
    writes = [
        lambda: layer.weight.data.mul_(2),
        lambda: layer.load_state_dict(nn.Linear(6, 6).state_dict()),
        lambda: setattr(layer.weight, "data", gt.randn(6, 6)),
        lambda: setattr(layer.weight, "data", gt.randn(6, 6).T),
    ]
    for write in writes:
        write()
        assert_same_bits(compiled(x), function(x))
    assert plays[:3] == [True] * 3


def test_threads_share_a_tape(plays):
    def function(x):
        return gt.softmax(gt.tanh(x @ x.mT[:, :5]) + 1, 1)

    inputs, wrong = [gt.randn(16, 24) for _ in range(3)], []
    compiled = warmed(function, plays, inputs[0])

    def work(x):
        results = [compiled(x) for _ in range(300)]
        wrong.extend(y for y in results if not gt.equal(y, function(x)))

    threads = [threading.Thread(target=work, args=(x,)) for x in inputs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong
    assert plays == [True] * 900


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: x + 1 if x.sum() > 0 else x - 1,
        lambda x: x * float(x[0]),
        lambda x: np.asarray(x) + 1,
        lambda x: np.asarray(x) == 12345,
        lambda x: np.sort(x),
        lambda x: x + np.ones(8),
    ],
)
def test_a_kernel_that_a_tape_cannot_repeat_stays_off(kernel):
    sample = np.arange(8, dtype="float32")
    assert trials.choose_writer(lambda x: x + 1, None, [sample], [True])
    assert trials.choose_writer(kernel, None, [sample], [True]) is None
