"""The layers of a `Sequential` that is returned must fit each other."""
from gradten import Size, nn


def feed_forward(d: Size) -> nn.Module:
    return nn.Sequential(nn.Linear(d, 4 * d), nn.GELU(), nn.Linear(d, d))  # static tensor-shape: linear: the features of input and weight differ: 4*d and d
