"""Generators, comprehensions, loops, exceptions and context managers."""

import argparse
import random
from contextlib import contextmanager

import gradten as gt
from gradten import nn


def pairs(count, width):
    for _ in range(count):
        x = gt.randn(3, width)
        yield x, x.sum(1, keepdim=True)  # bug: yield x, x.sum(1)


@contextmanager
def in_double(model):
    model.to(gt.float64)
    try:
        yield model
    finally:
        model.to(gt.float32)  # bug: pass


parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=4)  # bug: parser.add_argument("--width", type=int, default=5)
options = parser.parse_args([])
model = nn.Linear(4, 1)
with in_double(model):
    model(gt.zeros(4, dtype=gt.float64))

losses = [gt.mse_loss(model(x), y) for x, y in pairs(200, options.width)]
print(gt.stack(losses) * gt.ones(200))  # bug: print(gt.stack(losses) * gt.ones(199))

sentences = []
for _ in range(300):
    sentences.append([random.randrange(9) for _ in range(random.randint(2, 5))])
print(gt.tensor([len(words) for words in sentences]).view(3, 100))  # bug: print(gt.tensor([len(words) for words in sentences]).view(3, 101))

try:
    product = gt.ones(2, 3) @ gt.ones(2, 3)
except gt.ShapeError:
    product = gt.ones(2, 3) @ gt.ones(3, 2)  # bug: product = gt.ones(2, 3) @ gt.ones(4, 2)
