"""Rules for `einops.pack` and `einops.unpack`."""

from functools import reduce

from gradten._rules.common.fitting import around, exactly
from gradten._rules.common.operands import combine, require_dense
from gradten._rules.common.placing import as_text
from gradten._rules.common.selection import Undecided
from gradten._rules.common.shapes import Pieces, as_count, as_items, members, total_size
from gradten._rules.common.table import rule_in
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown
from gradten._rules.shape.joining import cat
from gradten._spec import sizes
from gradten._spec.printing import show_item
from gradten._spec.spec import ANY_SHAPE, Axis, Group, Spec
from gradten.errors import ArgumentError, ShapeError


def around_star(pattern: str) -> tuple[int, int]:
    """How many dims the pattern has before its `*`, and how many after it."""
    words = pattern.split()
    if words.count("*") != 1 or not all(word == "*" or word.isidentifier() for word in words):
        raise ArgumentError(f"the pattern must be words and one '*', got {pattern!r}")
    return words.index("*"), len(words) - words.index("*") - 1


@rule_in("einops")
def pack(tensors: object, pattern: object) -> tuple[Spec, Unknown]:
    specs, counted = members(tensors)
    if (text := as_text("pattern", pattern)) is None:
        return combine(*specs), UNKNOWN
    before, after = around_star(text)
    flat: list[object] = []
    for x in specs:
        first, middle, last = around(x.shape, before, after, f"for {text!r}, each tensor")
        flat.append(x.shaped((*first, Axis(None, total_size(middle) if counted else None), *last)))
    return cat.function(tuple(flat), before), UNKNOWN


@rule_in("einops")
def unpack(tensor: Spec, packed_shapes: object, pattern: object) -> Pieces:
    require_dense(tensor)
    if (text := as_text("pattern", pattern)) is None:
        return Repeated(tensor.shaped(ANY_SHAPE))
    before, after = around_star(text)
    dims = exactly(tensor.shape, before + 1 + after, f"for {text!r}, the tensor")
    first, last = dims[:before], dims[before + 1 :]
    try:
        shapes = _resolved(packed_shapes, dims[before])
    except Undecided:
        return Repeated(tensor.shaped((*first, Group(), *last)))
    return tuple(
        tensor.shaped((*first, *[Axis(None, size) for size in shape], *last)) for shape in shapes
    )


def _resolved(packed_shapes: object, packed: Axis) -> list[list[sizes.Size]]:
    """The sizes of each part, with a -1 worked out. Together the parts must fill the packed dim."""
    shapes = [
        [as_count("a size", size, -1) for size in as_items("a shape", shape)]
        for shape in as_items("packed_shapes", packed_shapes)
    ]
    if sum(shape.count(-1) for shape in shapes) > 1:
        raise ShapeError("only one size may be -1")

    def total(parts: list[list[sizes.Size]]) -> sizes.Size:
        return reduce(sizes.add, [0, *map(sizes.product, parts)])

    for shape in shapes:
        if -1 in shape:
            left = sizes.subtract(packed.size, total([x for x in shapes if x is not shape]))
            others = sizes.product(size for size in shape if size != -1)
            if others == 0 or (isinstance(left, int) and left < 0):
                raise ShapeError(
                    f"no size in place of -1 makes the shapes fill {show_item(packed)}"
                )
            shape[shape.index(-1)] = free = sizes.floor_divide(left, others)
            if not isinstance(free, int):
                return shapes
    if not sizes.agree(total(shapes), packed.size):
        raise ShapeError(f"the shapes hold {total(shapes)} elements, not {show_item(packed)}")
    return shapes
