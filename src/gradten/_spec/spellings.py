"""What the checker and the run time share in reading the two spellings of a tensor type."""

from collections.abc import Collection
from dataclasses import replace
from itertools import zip_longest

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


def misspelt(word: str, sizes: Collection[str]) -> str | None:
    """The one of `sizes` that differs from `word` by a single typing error, if there is one.

    A plural, a digit or a short suffix, as in "head", "hidden2" and "dim_k", is no such error.
    """
    if word in sizes:
        return None
    for size in sizes:
        parts = list(zip_longest(word.split("_"), size.split("_"), fillvalue=""))
        differing = [(a, b) for a, b in parts if a != b]
        if len(differing) == 1 and _is_slip(*differing[0]):
            return size
    return None


def _is_slip(a: str, b: str) -> bool:
    if min(len(a), len(b)) < 4 or not (a + b).isalpha() or a[0] != b[0]:
        return False
    if a.removesuffix("s") == b.removesuffix("s"):
        return False
    start = next(i for i, (x, y) in enumerate(zip_longest(a, b)) if x != y)
    a, b = a[start:], b[start:]
    swapped = a[:2] == b[1::-1] and a[2:] == b[2:]
    return swapped or a[1:] == b or a == b[1:]
