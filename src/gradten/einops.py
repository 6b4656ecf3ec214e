"""The functions of the library einops, under its names and with its arguments.

`repeat` is `gt.replicate`. The layers `Rearrange` and `Reduce` are in `gradten.nn`.
"""

from gradten._ops.linalg.worded_einsum import einsum
from gradten._ops.shape.einops import rearrange, reduce
from gradten._ops.shape.einops import replicate as repeat
from gradten._ops.shape.packing import pack, unpack

__all__ = ["einsum", "pack", "rearrange", "reduce", "repeat", "unpack"]
