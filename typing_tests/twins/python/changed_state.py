"""State that changes where the checker sees only part of the change."""

import contextlib
import functools
import logging
import timeit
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


def shrinking_pool():
    pool, labelled = list(range(100)), []
    for _ in range(20):
        labelled += [pool[i] for i in gt.randn(len(pool)).topk(2, dim=0).indices.tolist()]
        pool = [each for each in pool if each not in labelled]


def mixed_numbers():
    number = 0 if random.random() < 2 else 0.5
    whole = gt.tensor([1])
    gt.tensor([number * 2]) + gt.full((1,), number) + gt.from_numpy(np.array([number])) + whole
    gt.tensor([number, 1]) + whole  # bug: gt.tensor([number, 0.5]) + whole
    gt.tensor([number // 2]) + whole  # bug: gt.tensor([number / 2]) + whole
    gt.arange(number + 2) + whole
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


def refilled():
    def chunks(rows):
        chunk = []
        for row in rows:
            chunk.append(row)
            if len(chunk) == 2:
                yield chunk
                chunk.clear()

    for chunk in chunks([gt.zeros(3)] * 4):
        gt.stack(chunk) + gt.zeros(2, 3)  # bug: gt.stack(chunk) + gt.zeros(2, 4)
    stage, layer = Holder(), nn.Linear(3, 1)

    def stages():
        layer.freeze()
        for size in (2, 3):
            stage.width = size
            yield size
        layer.unfreeze()

    for _, size in enumerate(stages()):
        gt.zeros(stage.width) + gt.zeros(size)
        layer.weight.mul_(0.5)
    stage.width = 1
    return [gt.zeros(stage.width) + gt.zeros(size) for size in stages()]


def indirect_callbacks():
    holder, other, layer, found, seen = Holder(), Holder(), nn.Linear(3, 1), {}, []

    def store():
        found["x"] = gt.zeros(5)

    def work():
        holder.grow()
        store()
        layer(gt.ones(3)).sum().backward()

    timeit.timeit(work, number=1)
    gt.zeros(holder.width) + gt.zeros(4)  # bug: gt.zeros(other.width) + gt.zeros(4)
    found["x"] + layer.weight.grad.sum() + other.width

    class Recorder(logging.Handler):
        def emit(self, record):
            seen.append(1.0)

    logger = logging.Logger("test")
    logger.addHandler(Recorder())
    logger.warning("text")
    return seen[0]


class Halving(nn.Module):
    def forward(self, x):
        return x if self.training else x[:2]


class Keeping(Halving):
    def forward(self, x):
        return x


def replaced_members():
    many = [Halving() for _ in range(300)]
    many[0].eval()
    many[1](gt.zeros(5)) + gt.zeros(5)
    agents = [nn.Linear(3, 1) for _ in range(300)]
    agents[0].freeze().to(gt.float64)
    agents[1](gt.zeros(3)).sum().backward()  # bug: agents[1](gt.zeros(4))
    one = Halving().eval()
    one.__class__ = Keeping  # bug: pass
    one(gt.zeros(5)) + gt.zeros(5)

    class Defaults:
        width = 2

    for name, value in pickle.loads(pickle.dumps({"width": 5})).items():
        setattr(Defaults, name, value)
    gt.zeros(Defaults.width) + gt.zeros(5)
    layer = nn.Linear(3, 1).freeze()
    for parameter in gt.optim.SGD(layer.parameters(), lr=0.1).param_groups[0]["params"]:
        parameter.requires_grad = True
    layer(gt.zeros(3)).sum().backward()


def entered_by_hand():
    layer = nn.Linear(3, 1)
    with contextlib.ExitStack() as stack:
        stack.enter_context(gt.no_grad())  # bug: stack.enter_context(gt.enable_grad())
        layer.weight.mul_(0.5)
    layer(gt.ones(3)).sum().backward()


many_objects()
many_lists()
shrinking_pool()
mixed_numbers()
late_callback()
restored()
lazy_items()
cached()
refilled()
indirect_callbacks()
replaced_members()
entered_by_hand()
