"""State that changes where the checker sees only part of the change."""

import argparse
import contextlib
import functools
import pickle
import random
import sched
from types import SimpleNamespace

import numpy as np

import gradten as gt
from gradten import nn


def many_objects():
    rows = [SimpleNamespace(x=gt.randn(4), n=2, y=gt.zeros(5)) for _ in range(1000)]
    weight = gt.randn(3, 4)
    for row in rows:
        row.x = weight @ row.x
    rows[5].n = 3
    gt.zeros(rows[6].n) + gt.zeros(2)
    rows[7].y + gt.zeros(5)  # bug: rows[7].y + gt.zeros(4)


def many_lists():
    buckets = [[] for _ in range(1000)]
    buckets[5].append(1.0)
    gt.zeros(2 if len(buckets[5]) == len(buckets[6]) else 3) + gt.zeros(3)


def mixed_numbers():
    number = 0 if random.random() < 2 else 0.5
    whole = gt.tensor([1])
    gt.tensor([number * 2]) + gt.full((1,), number) + gt.from_numpy(np.array([number])) + whole
    gt.tensor([number, 1]) + whole  # bug: gt.tensor([number, 0.5]) + whole
    gt.tensor([number // 2]) + whole  # bug: gt.tensor([number / 2]) + whole
    best = -np.inf
    for _ in range(100):
        best = max(best, np.random.rand(3).mean())
    gt.tensor(best) + gt.zeros(1).double()  # bug: gt.tensor(float(best)) + gt.zeros(1).double()


class Holder:
    def __init__(self):
        self.width = 2

    def grow(self):
        self.width = 4


def late_callback():
    holder, queue = Holder(), sched.scheduler()
    queue.enter(0, 1, holder.grow)
    holder.width = 3
    gt.zeros(holder.width) + gt.zeros(3)  # bug: gt.zeros(holder.width) + gt.zeros(4)
    queue.run()
    gt.zeros(holder.width) + gt.zeros(4)


def restored():
    holder = Holder()
    holder.__dict__ = pickle.loads(pickle.dumps({"width": 5}))
    gt.zeros(holder.width) + gt.zeros(5)


def lazy_items():
    width = 2
    made = map(lambda _: gt.zeros(width), range(2))  # noqa: C417
    width = 5
    for item in made:
        item + gt.zeros(5)
    stage = SimpleNamespace(layer=None)

    def stages():
        for size in (2, 3):
            stage.layer = nn.Linear(size, 1)
            yield size

    for size in stages():
        stage.layer(gt.zeros(size))


@functools.cache
def settings(name):
    return {"width": 2}


def cached():
    settings("a")["width"] = 4
    found = settings("a")  # bug: found = settings("b")
    gt.zeros(found["width"]) + gt.zeros(4)
    settings.cache_clear()
    gt.zeros(settings("a")["width"]) + gt.zeros(2)


def flagged_head():
    parser = argparse.ArgumentParser()
    parser.add_argument("--extra", action="store_true")
    main, extra = nn.Linear(3, 1), nn.Linear(3, 1)
    optimizer = gt.optim.SGD([*main.parameters(), *extra.parameters()], lr=0.1)
    loss = main(gt.ones(3)).sum()
    if parser.parse_args().extra:
        loss = loss + extra(gt.ones(3)).sum()  # silent bug: loss = loss * 2  # under --strict
    loss.backward()
    optimizer.step()


def entered_by_hand():
    layer = nn.Linear(3, 1)
    with contextlib.ExitStack() as stack:
        stack.enter_context(gt.no_grad())  # bug: stack.enter_context(gt.enable_grad())
        layer.weight.mul_(0.5)
    layer(gt.ones(3)).sum().backward()


many_objects()
many_lists()
mixed_numbers()
late_callback()
restored()
lazy_items()
cached()
flagged_head()
entered_by_hand()
