"""Rules for `grid_sample` and `affine_grid`."""

from gradten._rules.common.fitting import exact_axes, floats, same_dim
from gradten._rules.common.selection import Undecided
from gradten._rules.common.shapes import as_count, as_items
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_choice, as_flag
from gradten._rules.neural.pooling import require_entries
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_AXIS, Axis, Group, Spec
from gradten.errors import ArgumentError, ShapeError

TAPS = {"bilinear": 2, "nearest": 1, "bicubic": 4}
"""The modes of `grid_sample`, and how many entries each reads along a dim."""


def _check_alignment(align_corners: object) -> None:
    if align_corners is not None:
        as_flag("align_corners", align_corners)


@rule
def grid_sample(
    input: Spec,
    grid: Spec,
    mode: object = "bilinear",
    padding_mode: object = "zeros",
    align_corners: object = None,
) -> Spec:
    result = floats(input, grid)
    how = as_choice("mode", mode, TAPS)
    as_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    _check_alignment(align_corners)
    if input.rank not in (4, 5, None):
        raise ShapeError(
            f"input must be [batch, channel] and 2 or 3 dims, got {show_shape(input.shape)}"
        )
    rank = input.rank or (grid.rank if grid.rank in (4, 5) else None)
    if rank is None:
        return result.shaped((ANY_AXIS, ANY_AXIS, Group()))
    if how == "bicubic" and rank == 5:
        raise ArgumentError("mode='bicubic' samples images only", remedy="use 'bilinear'")
    batch, channels, *plane = exact_axes(input, rank, "input")
    grids, *points, coordinates = exact_axes(grid, rank, "grid")
    require_entries(plane)
    if not agree(coordinates.size, rank - 2):
        is_first = points[0].size == rank - 2
        raise ShapeError(
            f"the grid's last dim must hold {rank - 2} coordinates, got {show_item(coordinates)}",
            remedy="move them there, as with grid.movedim(1, -1)" if is_first else None,
        )
    return result.shaped((same_dim(batch, grids, "batch dims"), channels, *points))


@rule
def affine_grid(theta: Spec, size: object, align_corners: object = None) -> Spec:
    floats(theta)
    _check_alignment(align_corners)
    batch, rows, columns = exact_axes(theta, 3, "theta")
    try:
        sizes = [as_count("a size", each, 1) for each in as_items("size", size)]
    except Undecided:
        if rows.size not in (2, 3):
            return theta.shaped((batch, Group()))
        sizes = [None] * (4 if rows.size == 2 else 5)
    rank = len(sizes) - 2
    if rank not in (2, 3):
        raise ArgumentError(f"size must be (batch, channels) and 2 or 3 more, got {size!r}")
    if not (agree(rows.size, rank) and agree(columns.size, rank + 1)):
        raise ShapeError(
            f"for {rank} dims, theta must be [batch, {rank}, {rank + 1}], "
            f"got {show_shape(theta.shape)}"
        )
    batch = same_dim(batch, Axis(None, sizes[0]), "the batches of theta and size")
    return theta.shaped((batch, *[Axis(None, each) for each in (*sizes[2:], rank)]))
