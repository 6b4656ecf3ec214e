"""Functions that nothing in this file calls, and whose state other code sets up."""

import json
from types import SimpleNamespace

import gradten as gt
from gradten import nn

options = SimpleNamespace(width=0)
table = {"width": 0}
fixed = {"width": 4}


def merge(into, other):
    into.update(other)


def set_up(text):
    merge(table, json.loads(text))  # silent bug: merge(json.loads(text), table)
    merge({}, fixed)
    for name, value in json.loads(text).items():
        setattr(options, name, value)


def build():
    gt.zeros(options.width) + gt.zeros(table["width"]) + gt.zeros(4) * options.scale
    gt.zeros(table["width"]) @ gt.zeros(4)
    gt.zeros(fixed["width"]) @ gt.zeros(4)  # silent bug: gt.zeros(fixed["width"]) @ gt.zeros(5)


class Base(nn.Module):
    def __init__(self):
        self.body, self.head = nn.Linear(4, 8), nn.Identity()

    def score(self):
        features = self.body(gt.zeros(4))  # silent bug: features = self.body(gt.zeros(5))
        return self.head(features) @ gt.zeros(2)


class Headed(Base):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 2)


class Bag:
    def __init__(*args, **items):
        self, *_ = args[0], args[1:]
        self.items = items
