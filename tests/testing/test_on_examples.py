"""The assertions raise no false alarm on the models of `examples/`, and tell those apart."""

from importlib import import_module
from pathlib import Path

import pytest

import gradten as gt
from gradten import testing


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    gt.manual_seed(0)
    return import_module


DECODERS = {
    "gpt": lambda m: m.GPT(20, 8, 8, 2, 2),
    "gpt2": lambda m: m.GPT2(m.Config("gpt2", 20, 8, 8, 2, 2)),
    "llama": lambda m: m.Llama(m.Config("llama", 20, 8, 16, 2, 8, 2, 1, tie_word_embeddings=True)),
}


@pytest.mark.parametrize("name", DECODERS)
def test_decoders(example, name):
    model, ids = DECODERS[name](example(name)), gt.randint(0, 20, batch=2, seq=4)
    testing.assert_causal(model, ids, dim="seq")
    testing.assert_independent(model, ids, dim="batch")
    testing.assert_gradients_flow(model, ids)


def test_t5(example):
    t5 = example("t5")
    model = t5.T5(t5.Config("t5", 20, 8, 4, 16, 2, 1))

    def translate(target, source):
        return model(target, model.encode(source))

    target, source = gt.randint(0, 20, (1, 5)), gt.randint(0, 20, (1, 5))
    testing.assert_causal(translate, target, source=source, dim=1)
    testing.assert_gradients_flow(translate, target, source)


def test_bert(example):
    bert = example("bert")
    model, ids = bert.BERT(bert.Config("bert", 20, 8, 16, 2, 2, 8)), gt.randint(0, 20, (3, 6))
    keep = gt.arange(6) < gt.tensor([[6], [4], [2]])
    testing.assert_independent(model, ids, keep, dim=0)
    testing.assert_ignores_masked(model, ids, keep, masked=~keep)
    testing.assert_gradients_flow(model, ids, keep)
    with pytest.raises(gt.StructureError, match=r"bert\.py:\d+: .*attention"):
        testing.assert_ignores_masked(model, ids, masked=~keep)


def test_classifiers(example):
    for model, x in (
        (example("convnet").ConvNet(4, 3), gt.rand(4, 1, 8, 8)),
        (example("char_model").CharModel(9, 4, 4, 8), gt.randint(0, 9, (4, 4))),
    ):
        testing.assert_gradients_flow(model, x)
        testing.assert_independent(model.eval(), x, dim=0)
