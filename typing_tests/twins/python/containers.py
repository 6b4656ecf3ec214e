"""Dataclasses, named tuples, dicts, registries and `getattr`."""

from collections import namedtuple
from dataclasses import dataclass, field, replace

import gradten as gt
from gradten import nn

MODELS = {}
Batch = namedtuple("Batch", "inputs labels")  # bug: Batch = namedtuple("Batch", "labels inputs")


def register(cls):
    MODELS[cls.__name__.lower()] = cls
    return cls


@dataclass
class Settings:
    model: str = "probe"
    activation: str = "ReLU"  # bug: activation: str = "GLU"
    widths: list = field(default_factory=lambda: [6, 8])  # bug: widths: list = field(default_factory=lambda: [8, 6])
    classes: int = 2


@register
class Probe(nn.Module):
    def __init__(self, settings):
        super().__init__()
        inputs, hidden = settings.widths
        self.parts = nn.ModuleDict({"first": nn.Linear(inputs, hidden), "last": nn.Linear(hidden, settings.classes)})
        self.activation = getattr(nn, settings.activation)()

    def forward(self, x):
        hidden = self.activation(self.parts["first"](x))
        return {"hidden": hidden, "logits": self.parts["last"](hidden)}


settings = replace(Settings(), classes=5)  # bug: settings = replace(Settings(), classes=4)
batch = Batch(gt.randn(90, 6), gt.randint(0, 5, (90,)))
outputs = MODELS[settings.model](settings)(batch.inputs)
print(gt.cross_entropy(outputs["logits"], batch.labels, 1))  # bug: print(gt.cross_entropy(outputs["logit"], batch.labels, 1))
