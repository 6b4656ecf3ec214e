"""The assertions on a model's structure: what they leave alone, what they accept, and refusals."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten.testing import (
    assert_causal,
    assert_gradients_flow,
    assert_ignores_masked,
    assert_independent,
)
from tests.testing.pairs import Attention, future, padding, tokens


def failure(assertion, *arguments, **keywords):
    with pytest.raises(gt.StructureError) as caught:
        assertion(*arguments, **keywords)
    return {"reason": caught.value.reason, **dict(caught.value.operands)}


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop, self.layer = nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 4)
        self.total, self.seen, self.own = gt.buffer(gt.zeros(4)), [], gt.Generator(1)

    def forward(self, x):
        self.seen.append(len(x))
        self.total[:2] += 1
        x *= 2
        noise = gt.randn(4, generator=self.own) + gt.rand(4) + random.random() + np.random.rand()
        self.last = self.drop(self.layer(self.norm(x))) + noise.to(x.device)
        return self.last


def test_nothing_changes(device):
    def observe(test):
        gt.manual_seed(0), random.seed(0), np.random.seed(0)
        model, x = Stateful().to(device), gt.randn(4, 4, device=device)
        model(x.clone()).square().sum().backward()
        pending, view, data = model(x.clone()).square().sum(), model.total[1:], model.norm.bias.data
        if test:
            masked = gt.tensor([False, False, True, True], device=device)
            for assertion in assert_independent, assert_causal:
                assert failure(assertion, model, x, dim=0)["operation"] == "batch_norm"
            assert failure(assert_ignores_masked, model, x, masked=masked)["in"].startswith("norm")
            assert_gradients_flow(model, x)
        pending.backward()
        seen = [x, view, data, model.last, model(x.clone()), view, *model.state_dict().values()]
        return [y.tolist() for y in (*seen, *(p.grad for p in model.parameters()))], model.seen

    assert observe(True) == observe(False)


@cache
def built_in_place(length):
    return gt.zeros(length, length).fill_(1).tril_()


def fourier_convolution(x):
    size = 2 * x.shape[1]
    kernel = gt.fft.rfft(gt.linspace(1, 0, x.shape[1])[:, None], size, 0)
    return gt.fft.irfft(gt.fft.rfft(x, size, 1) * kernel, size, 1)[:, : x.shape[1]]


def experts(x):
    flat = x.flatten(0, 1)
    out = gt.zeros_like(flat)
    for number in range(2):
        rows = (flat[:, :2].argmax(1) == number).nonzero()[:, 0]
        out[rows] = gt.dropout(flat[rows] @ gt.full((4, 4), number + 0.3), 0.5)
    return out.reshape(x.shape)


def stabilised(x):
    weights = (x - x.max()).exp()
    return (weights * x).cumsum(1) / weights.cumsum(1)


@dataclass
class Record:
    hidden: gt.Tensor
    extras: dict


CAUSAL = {
    "fourier": fourier_convolution,
    "experts": experts,
    "stabilised": stabilised,
    "cached": lambda x: built_in_place(x.shape[1]) @ x,
    "flipped": lambda x: x.flip(1).flip(1).cumsum(1),
    "transposed": lambda x: x.cumsum(1).permute(2, 1, 0).transpose(0, 1),
    "time first": lambda x: x.cumsum(1).transpose(0, 1).flatten(0, 1),
    "valid": lambda x: gt.avg_pool1d(x.mT, 5, 1),
    "strided": lambda x: gt.avg_pool1d(x.mT, 3, 2),
    "upsampled": lambda x: x.cumsum(1).repeat_interleave(3, 1),
    "prefixed": lambda x: gt.cat([gt.ones(len(x), 2, 4), x], 1).cumsum(1),
    "weights": lambda x: (x @ x.mT).masked_fill(future(x.shape[1]), -gt.inf).softmax(-1),
    "record": lambda x: Record(x.cumsum(1), {"last": x[:, -1], "none": None}),
    "compiled": gt.compile(lambda x: x.cumsum(1).tanh()),
    "mapped": gt.vmap(lambda x: x.cumsum(0)),
}


@pytest.mark.parametrize("name", CAUSAL)
@pytest.mark.parametrize("shape", [(4, 8, 4), (8, 8, 4), (2, 21, 4)])
def test_a_causal_function_passes_until_a_leak_is_put_before_it(name, shape):
    x, function = gt.randn(shape, generator=gt.Generator(0)), CAUSAL[name]
    assert_causal(function, x, dim=1)
    assert_independent(function, x, dim=0)
    found = failure(assert_causal, lambda x: function(x + x.mean(1, keepdim=True)), x, dim=1)
    assert found["operation"] == "mean"
    found = failure(assert_independent, lambda x: function(x * x.std(0)), x, dim=0)
    assert found["operation"] == "std"


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_recurrent_layers(layer):
    model, x = layer(3, 3, 3, dropout=0.5), gt.randn(3, 3, 3)
    assert_causal(model, x, dim=0)
    assert_independent(model, x, dim=1)
    assert_gradients_flow(model, x)
    both, lengths = layer(3, 2, batch_first=True, bidirectional=True), gt.tensor([3, 2, 1])
    assert_ignores_masked(both, x, masked=padding((3, 2, 1), 3), lengths=lengths)
    assert failure(assert_causal, both, x, dim=1)["operation"] == layer.__name__


@pytest.mark.parametrize("dtype", [gt.float32, gt.bfloat16])
def test_transformer(dtype):
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).to(dtype)
    source, target, is_pad = gt.randn(3, 8, 8).to(dtype), gt.randn(3, 8, 8).to(dtype), padding()
    masks = {"src_key_padding_mask": is_pad, "memory_key_padding_mask": is_pad}
    assert_independent(model, source, target, dim=0, **masks)
    assert_causal(model, source, target, dim=[None, 1], tgt_mask=future(8), **masks)
    assert_ignores_masked(lambda x: model(x, target[:, :5], **masks), source, masked=is_pad)
    assert_gradients_flow(model, source, target, tgt_mask=future(8), **masks)
    found = failure(assert_causal, model, source, target, dim=[None, 1])
    assert found["in"] == "decoder.layers.0.self_attn (MultiheadAttention)"
    del masks["memory_key_padding_mask"]
    found = failure(
        assert_ignores_masked, lambda x: model(x, target[:, :5], **masks), source, masked=is_pad
    )
    assert found["in"] == "decoder.layers.0.multihead_attn (MultiheadAttention)"


def test_the_message_gives_the_positions_and_the_first_of_two_faults():
    def model(x):
        h = x + x.roll(-2, "seq") * (gt.arange(6) == 3)
        return h + h.roll(-1, "seq") * (gt.arange(6) == 2)

    found = failure(assert_causal, model, gt.randn(batch=1, seq=6), dim="seq")
    assert found["reason"].startswith("output at [batch=0, seq=2] depends on input 0 at [:, seq=")
    assert found["operation"] == "roll"


def test_visible_sets_what_each_output_may_see():
    x = gt.randn(2, 8)
    blocks = lambda x: x.reshape(len(x), -1, 4).softmax(2).flatten(1)  # noqa: E731
    assert_causal(blocks, x, dim=1, visible=lambda i: i // 4 * 4 + 3)
    assert failure(assert_causal, blocks, x, dim=1)["operation"] == "softmax"
    assert_causal(lambda x: x.cumsum(1) - x, x, dim=1, visible=lambda i: i - 1)
    failure(assert_causal, lambda x: x.cumsum(1), x, dim=1, visible=lambda i: i - 1)


def test_a_loss_that_finds_the_padding_itself():
    table, head, block = nn.Embedding(20, 16), nn.Linear(16, 20), Attention()

    def loss(ids, ignored=0):
        logits = head(block(table(ids[:, :-1]), future(ids.shape[1] - 1)))
        return gt.cross_entropy(logits, ids[:, 1:], -1, ignore_index=ignored)

    ids = tokens().masked_fill(padding(), 0)
    assert_ignores_masked(loss, ids, masked=padding())
    assert (
        failure(assert_ignores_masked, loss, ids, masked=padding(), ignored=-100)["operation"]
        == "cross_entropy"
    )


def test_inputs_that_must_keep_a_form():
    times, matrices = gt.rand(2, 6).cumsum(1) + 1, gt.randn(4, 3, 3)
    assert_causal(lambda t: gt.diff(t, dim=1).log() @ gt.ones(5, 5).triu(), times, dim=1)
    definite = matrices @ matrices.mT + gt.eye(3)
    assert_independent(gt.linalg.cholesky, definite, dim=0)
    found = failure(assert_independent, lambda a: gt.linalg.cholesky(a) / a.sum(), definite, dim=0)
    assert found["operation"] == "sum"


def test_a_sampler_that_rejects_some_draws(device):
    def sample(shape):
        return gt.distributions.Gamma(shape, 1.0).rsample() + gt.randn_like(shape)

    x = gt.rand(8, 30, device=device) + 0.1
    assert_independent(sample, x, dim=0)
    assert (
        failure(assert_independent, lambda x: sample(x / x.mean()), x, dim=0)["operation"] == "mean"
    )


def test_the_number_of_calls_grows_with_the_logarithm_at_most():
    calls = Counter()
    x = gt.randn(256, 2)
    assert_independent(lambda x: calls.update("i") or x.tanh(), x, dim=0)
    assert_causal(lambda x: calls.update("c") or x.tanh(), x, dim=0)
    assert calls == {"i": 19, "c": 19}


class Parts(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.first, self.second, self.run = nn.Linear(3, 3), nn.Linear(3, 3), forward

    def forward(self, x):
        return self.run(self, x)


def written(m, x):
    out = gt.zeros(2, 3)
    out[0], out[1] = m.first(x)[0].detach(), m.second(x)[1]
    return out


@pytest.mark.parametrize(
    ("forward", "words", "operation"),
    [
        (lambda m, x: m.second(x), "its layer is not called", None),
        (lambda m, x: m.second(gt.no_grad()(m.first)(x)), "under no_grad", "linear"),
        (lambda m, x: m.second((m.first(x) > 0).float()), "without a gradient", "gt"),
        (lambda m, x: m.second(gt.tensor(m.first(x).tolist())), "for Python", "tolist"),
        (lambda m, x: m.second(m.first(x).data), "detached", "linear"),
        (lambda m, x: (m.first(x).detach(), m.second(x)), "detached", "detach"),
        (written, "detached", "detach"),
        (lambda m, x: m.second(x + (m.first(x) - 99).relu()), "all zeros", "relu"),
        (lambda m, x: m.second(x) + (0 * m.first(x)).sqrt(), "not finite", "sqrt"),
    ],
)
def test_a_lost_gradient(forward, words, operation):
    found = failure(assert_gradients_flow, model := Parts(forward), gt.randn(2, 3))
    assert (found["reason"], found.get("operation")) == (
        "2 parameters cannot be trained",
        operation,
    )
    assert words in found["first.weight"]
    assert_gradients_flow(model, gt.randn(2, 3), unused=["first"])


def test_a_layer_that_is_made_in_forward():
    model = Parts(lambda m, x: nn.Linear(3, 1, bias=False)(m.second(m.first(x))))
    assert (
        "it is made anew in each call" in failure(assert_gradients_flow, model, gt.ones(3)).values()
    )


def test_gradients_that_are_only_sometimes_or_harmlessly_absent():
    skipping = Parts(lambda m, x: m.first(x) if random.random() < 0.5 else m.second(x))
    with gt.no_grad():
        assert_gradients_flow(skipping, gt.randn(2, 3))
    cancelled = Parts(lambda m, x: m.second((h := m.first(x))[0] - h[1]))
    assert_gradients_flow(cancelled, gt.randn(2, 3))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("assert_causal(f, x, dim='sequence')", "no input has the dim 'sequence'"),
        ("assert_causal(f, x, dim=[1, 1])", "for each of the 1 inputs"),
        ("assert_causal(gt.sum, x, dim=1)", "no output has the dim"),
        ("assert_causal(f, x, dim=1, visible=lambda i: 9)", "may see the whole input"),
        ("assert_causal(f, x[:, :1], dim=1)", "at least 2 positions"),
        ("assert_causal(lambda x: x * gt.nan, x, dim=1)", "all NaN"),
        ("assert_causal(lambda x: x + next(ticks), x, dim=1)", "two calls with the same inputs"),
        ("assert_independent(3, x, dim=0)", "a module or a function"),
        ("assert_independent(len, x, dim=0)", "gives no tensor"),
        ("assert_ignores_masked(f, x, masked=x)", "must be a bool tensor"),
        ("assert_ignores_masked(f, x, masked=x > 99)", "true at some positions"),
        ("assert_ignores_masked(f, x, masked=padding())", "no input has the dims of the mask"),
        ("assert_gradients_flow(f, x)", "no parameter"),
        ("assert_gradients_flow(nn.Linear(4, 1), x, unused=['head'])", "matches no parameter"),
    ],
)
def test_bad_input(call, words):
    names = {"f": gt.tanh, "x": gt.randn(batch=2, seq=4), "ticks": iter(range(99))}
    with pytest.raises(gt.TensorError, match=words) as refusal:
        eval(call, globals() | names)
    assert not isinstance(refusal.value, AssertionError)
