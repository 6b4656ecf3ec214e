"""What the plugin and the run time share in reading the two spellings of a tensor type."""

from dataclasses import replace

from gradten._spec.dtypes import DTypes
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.printing import show_dtype
from gradten._spec.spec import ANY_SHAPE, Dims, Group
from gradten.errors import DTypeError, ShapeError

WRONG_KIND = "{got} is no {kind}: the parameters are [Gradient, Layout, Device, DType, Shape]"


def combine_spellings(base: Pattern, dtype: DTypes, shape: Dims, scoping: Scoping) -> Pattern:
    """`Float[base, "shape"]`. As in jaxtyping, the dims of a base that has some come last."""
    if not dtype & base.spec.dtype:
        raise DTypeError(f"no dtype is both {show_dtype(dtype)} and {show_dtype(base.spec.dtype)}")
    if base.spec.shape != ANY_SHAPE:
        shape += base.spec.shape
    if sum(isinstance(item, Group) for item in shape) > 1:
        raise ShapeError("only one group or '...' is allowed")
    spec = replace(base.spec, dtype=dtype & base.spec.dtype, shape=shape)
    return Pattern(spec, scoping, base.links)
