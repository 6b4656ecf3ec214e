"""A module has a dtype and a device, and both pass through shape strings."""

import numpy as np

import gradten as gt
from gradten import Float, Tensor, nn


def scaled(x: Float[Tensor, "n d"]) -> Float[Tensor, "n d"]:
    return x / x.size(1)


model = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4))
data = gt.from_numpy(np.ones((2, 3)))
model(scaled(data.float()))  # bug: model(scaled(data))
model.to(gt.float64)  # bug: model[0].to(gt.float64)
model(scaled(data))

with gt.dry_run():
    remote = nn.Linear(3, 4).to("cuda")
    remote(scaled(gt.ones(2, 3, device="cuda")))  # bug: remote(scaled(gt.ones(2, 3)))
