"""The operations that layers are made of."""

from gradten._ops.neural.affine import bilinear, linear
from gradten._ops.neural.noise import dropout, dropout1d, dropout2d

__all__ = ["bilinear", "dropout", "dropout1d", "dropout2d", "linear"]


class Methods:
    __slots__ = ()
