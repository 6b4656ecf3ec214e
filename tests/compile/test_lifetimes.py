"""A trace keeps nothing alive that its caller has dropped."""

import gc
import weakref
from types import SimpleNamespace

import pytest

import gradten as gt
from gradten import nn, optim
from tests.compile.counting import Counted


class Trainer:
    """Its parts refer back to it, so only the cycle collector can free them."""

    def __init__(self):
        self.model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
        self.model.owner = [self.step]
        self.optimizer = optim.AdamW(self.model.parameters())
        self.schedule = optim.lr_scheduler.StepLR(self.optimizer, 2)

    def step(self, x):
        self.optimizer.zero_grad()
        (loss := self.model(x).square().mean()).backward()
        self.optimizer.step()
        self.schedule.step()
        return loss


def _references(trainer, x):
    weight = trainer.model[0].weight
    tensors = [x, weight, weight.grad, *trainer.optimizer.state[weight].values()]
    held = [trainer, trainer.model, trainer.optimizer, trainer.schedule, weight]
    return [weakref.ref(each) for each in (*held, *(x._value.data for x in tensors))]


@pytest.mark.parametrize("way", ["argument", "method", "list", "namespace", "variable"])
def test_a_dropped_model_is_freed(way):
    holder = SimpleNamespace()
    f = Counted(
        {
            "argument": lambda trainer, x: trainer.step(x),
            "method": lambda step, x: step(x),
            "list": lambda trainers, x: trainers[0].step(x),
            "namespace": lambda given, x: given.trainer.step(x),
            "variable": lambda _, x: holder.trainer.step(x),
        }[way]
    )
    for _ in range(3):
        holder.trainer, x = (trainer := Trainer()), gt.randn(4, 2)
        first = {
            "argument": trainer,
            "method": trainer.step,
            "list": [trainer],
            "namespace": holder,
        }
        for _ in range(3):
            f(first.get(way), x)
        references = _references(trainer, x)
        del holder.trainer, trainer, first, x
        gc.collect()
        assert [each() for each in references] == [None] * len(references)
    assert f.replays == 6


def test_converted_and_replaced_parameters_are_freed():
    model = nn.Linear(2, 2)
    f, ones = gt.compile(model), gt.ones(2, 2, dtype=gt.float64)
    for change in (
        lambda: model.to(gt.float64),
        lambda: setattr(model, "weight", gt.parameter(ones)),
    ):
        for _ in range(2):
            f(gt.ones(2, dtype=model.weight.dtype)).sum().backward()
        references = [weakref.ref(x._value.data) for x in (model.weight, model.weight.grad)]
        change()
        assert [each() is None for each in references] == [True, True]


def test_an_object_at_the_address_of_a_dead_one_is_another():
    class Scale:
        def __init__(self, factor):
            self.apply = lambda x: x * factor

    f = gt.compile(lambda scale, x: scale.apply(x))
    assert [f(Scale(n), gt.ones()).item() for n in range(6)] == list(range(6))
