"""The base of the batch normalization layers, by which `isinstance` finds one of any rank."""

from gradten.nn._normalization import _BatchNorm as _BatchNorm
