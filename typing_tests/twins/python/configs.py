"""Subclasses of `dict` and `list`, in the three usual ways to read keys as attributes."""

import gradten as gt
from gradten import nn


class Dotted(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


class Careful(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Shared(dict):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.__dict__ = self


class History(list):
    def stacked(self):
        return gt.stack(self[:])


sizes = Dotted(in_features=3)
sizes.out_features = 4  # bug: sizes.out_features = 5
layer = nn.Linear(**sizes)

options = Careful({"batch": 2})
x = gt.ones(options.batch, getattr(options, "width", 3))  # bug: x = gt.ones(options.batch, getattr(options, "width", 4))
assert not hasattr(options, "depth")

shared = Shared(classes=4)
shared["steps"] = 6  # bug: shared["steps"] = 7
history = History()
for _ in range(shared.steps):
    history.append(layer(x))
print(history.stacked() + gt.ones(6, 2, shared["classes"]))

batch = {"ids": gt.arange(4), "mask": gt.ones(4), "values": gt.ones(4, 3)}
for key in {"ids", "mask"}:
    batch[key] = batch[key][:, None]
print(layer(batch["values"]))  # bug: print(layer(batch["values"].T))
