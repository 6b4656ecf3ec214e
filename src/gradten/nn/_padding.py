"""The layers that pad the last dims, as `gt.pad` does.

`padding` is one amount for every side, or a pair of amounts for each dim, the last dim first.
"""

from __future__ import annotations

from typing import ClassVar

import gradten as gt
from gradten._tensor import Tensor
from gradten.nn._layer import PerDim, check_call, constructor, validate
from gradten.nn._module import Module


class _Pad(Module):
    _rank: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value: float = 0

    @constructor
    def __init__(self, padding: PerDim) -> None:
        super().__init__()
        validate(self, padding=padding)
        self.padding = (padding,) * 2 * self._rank if isinstance(padding, int) else tuple(padding)

    def forward(self, input: Tensor) -> Tensor:
        check_call(self, {"input": input})
        return gt.pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    @constructor
    def __init__(self, padding: PerDim, value: float) -> None:
        super().__init__(padding)
        self.value = value
        validate(self)


class ZeroPad1d(_Pad):
    """Pads the last dim with zeros."""

    _rank = 1


class ZeroPad2d(_Pad):
    """Pads the last two dims with zeros."""

    _rank = 2


class ZeroPad3d(_Pad):
    """Pads the last three dims with zeros."""

    _rank = 3


class ConstantPad1d(_ConstantPad):
    """Pads the last dim with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two dims with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three dims with `value`."""

    _rank = 3


class ReflectionPad1d(_Pad):
    """Pads the last dim with the mirror image of what lies inside the edge.

    >>> gt.nn.ReflectionPad1d((2, 1))(gt.tensor([[1, 2, 3]])).tolist()
    [[3, 2, 1, 2, 3, 2]]
    """

    _rank = 1
    _mode = "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two dims with the mirror image of what lies inside the edge."""

    _rank = 2
    _mode = "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three dims with the mirror image of what lies inside the edge."""

    _rank = 3
    _mode = "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last dim with copies of the edge."""

    _rank = 1
    _mode = "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two dims with copies of the edge."""

    _rank = 2
    _mode = "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three dims with copies of the edge."""

    _rank = 3
    _mode = "replicate"


class CircularPad1d(_Pad):
    """Pads the last dim with the entries at the other end."""

    _rank = 1
    _mode = "circular"


class CircularPad2d(_Pad):
    """Pads the last two dims with the entries at the other end."""

    _rank = 2
    _mode = "circular"


class CircularPad3d(_Pad):
    """Pads the last three dims with the entries at the other end."""

    _rank = 3
    _mode = "circular"
