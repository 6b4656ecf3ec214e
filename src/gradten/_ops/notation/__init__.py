"""Operations that are spelt as a pattern of labels."""

from gradten._ops.notation.equations import einsum
from gradten._ops.notation.patterns import rearrange, reduce, replicate

__all__ = ["einsum", "rearrange", "reduce", "replicate"]
