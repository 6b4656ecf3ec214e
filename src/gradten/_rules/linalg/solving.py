"""Rules for `solve`, `solve_triangular`, `inv`, and their forms for tensors and without errors."""

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.fitting import fits
from gradten._rules.common.selection import Undecided, axes_of, or_unchecked, positions
from gradten._rules.common.shapes import as_count, as_items, total_size
from gradten._rules.common.table import rule_in
from gradten._rules.common.values import as_flag
from gradten._rules.linalg.matrices import MatrixDims, counts, matrices, solvable, square
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Group, Spec
from gradten._spec.unify import unify_sizes
from gradten.errors import ArgumentError, ShapeError

rule = rule_in("linalg")


def _unknowns(equations: Axis, unknowns: Axis, given: Axis, side: str) -> Axis:
    """The dim of a solution, which takes the place of the dim `given` of the right-hand side."""
    if not fits(equations, given):
        raise ShapeError(
            f"the {side} of the matrix and of the right-hand side differ: "
            f"{show_item(equations)} and {show_item(given)}"
        )
    is_square = equations.size == unknowns.size and unknowns.size is not None
    return Axis(unknowns.name, unify_sizes(unknowns.size, given.size)) if is_square else unknowns


def solution_shape(a: MatrixDims, b: MatrixDims, left: object = True) -> Dims:
    """The shape of the `X` for which `A @ X` is `B`, or `X @ A` without `left`."""
    if (is_left := as_flag("left", left)) is None:
        return ANY_SHAPE
    if is_left:
        last = _unknowns(a.rows, a.columns, b.rows, "rows"), b.columns
    else:
        last = b.rows, _unknowns(a.columns, a.rows, b.columns, "columns")
    return (*broadcast(a.batch, b.batch), *last)


def right_hand_side(b: Spec, role: str) -> MatrixDims:
    """The dims of a right-hand side that cannot be a vector."""
    if b.rank == 1:
        reason = f"{role} must have at least 2 dims, got {show_shape(b.shape)}"
        raise ShapeError(reason, remedy="pass a vector as a column, as in b[:, None]")
    return matrices(b, role)


def are_vectors(a: Dims, b: Dims) -> bool:
    """Whether the right-hand side `b` is one vector, or has one for each matrix of `a`."""
    if len(b) == 1 and isinstance(b[0], Axis):
        return True
    if not agree(*(getattr(each, "size", None) for each in (a[-2], b[-1]))):
        return False
    groups = [[each for each in shape if isinstance(each, Group)] for shape in (a, b)]
    if groups[0] != groups[1] or any(group.var is None for group in groups[0]):
        raise Undecided
    if len(b) != len(a) - 1:
        return False
    sizes = [[getattr(each, "size", None) for each in shape] for shape in (a[:-1], b)]
    if not all(map(agree, *sizes)):
        return False
    if sizes[0] != sizes[1] or sizes[0].count(None) > len(groups[0]):
        raise Undecided
    return True


@or_unchecked
def solution_or_vectors(a: MatrixDims, b: Spec, left: object = True) -> Dims:
    if not b.shape:
        raise ShapeError("the right-hand side must have at least 1 dim, got []")
    if not are_vectors(a.shape, b.shape):
        return solution_shape(a, matrices(b, "B"), left)
    if as_flag("left", left) is False:
        raise ArgumentError("left=False takes no vector", remedy="pass a row, as B[..., None, :]")
    return solution_shape(a, matrices(b.shaped((*b.shape, Axis(None, 1)))))[:-1]


@rule
def solve(A: Spec, B: Spec, left: object = True) -> Spec:
    a = square(A, remedy="gt.linalg.lstsq solves other systems")
    return solvable(A, B).shaped(solution_or_vectors(a, B, left))


@rule
def solve_ex(
    A: Spec, B: Spec, left: object = True, check_errors: object = False
) -> tuple[Spec, Spec]:
    as_flag("check_errors", check_errors)
    result = solve.function(A, B, left)
    return result, counts(result, square(A).batch)


@rule
def solve_triangular(
    A: Spec, B: Spec, upper: object, left: object = True, unitriangular: object = False
) -> Spec:
    as_flag("upper", upper)
    as_flag("unitriangular", unitriangular)
    return solvable(A, B).shaped(solution_shape(square(A), right_hand_side(B, "B"), left))


@rule
def inv(A: Spec) -> Spec:
    return solvable(A).shaped(square(A, remedy="gt.linalg.pinv takes any matrix").transposed)


@rule
def inv_ex(A: Spec, check_errors: object = False) -> tuple[Spec, Spec]:
    as_flag("check_errors", check_errors)
    result = inv.function(A)
    return result, counts(result, square(A).batch)


def _require_square_as_matrix(rows: Dims, columns: Dims) -> None:
    if not agree(total_size(rows), total_size(columns)):
        raise ShapeError(
            f"{show_shape(rows)} and {show_shape(columns)} must have as many elements as each other"
        )


@or_unchecked
def _inverse_shape(shape: Dims, ind: object) -> Dims:
    if not isinstance(split := as_count("ind", ind, 1), int):
        raise Undecided
    axes = axes_of(shape)
    _require_square_as_matrix(axes[:split], axes[split:])
    return (*axes[split:], *axes[:split])


@rule
def tensorinv(A: Spec, ind: object = 2) -> Spec:
    return solvable(A).shaped(_inverse_shape(A.shape, ind))


def order_with_last(shape: Dims, dims: object) -> list[int]:
    """The places of all the dims, with those that `dims` selects at the end."""
    last = [] if dims is None else positions(shape, as_items("dims", dims))
    return [*(place for place in range(len(shape)) if place not in last), *last]


@or_unchecked
def _unknown_shape(a: Dims, b: Dims, dims: object) -> Dims:
    given = axes_of(b)
    axes = tuple(map(axes_of(a).__getitem__, order_with_last(a, dims)))
    rows, columns = axes[: len(given)], axes[len(given) :]
    if len(rows) < len(given) or not all(map(fits, rows, given)):
        raise ShapeError(f"A must start with the dims of B, {show_shape(b)}")
    _require_square_as_matrix(rows, columns)
    return columns


@rule
def tensorsolve(A: Spec, B: Spec, dims: object = None) -> Spec:
    return solvable(A, B).shaped(_unknown_shape(A.shape, B.shape, dims))
