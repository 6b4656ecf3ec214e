"""Rules for the transforms of `gt.func`. Each takes one tensor of a nest, under its label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gradten._rules.common.fitting import require_alike
from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, find_axis, or_unchecked
from gradten._rules.common.shapes import gap, one_group, replace_item
from gradten._spec import dtypes
from gradten._spec.printing import did_you_mean, show, show_dtype, show_item, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, Axis, Dims, Spec
from gradten._spec.unify import names_clash, unify_names
from gradten.errors import ArgumentError, GradientError, ShapeError, TensorError, TransformError

RANDOMNESS = ("error", "different", "same")


def check_randomness(randomness: object) -> None:
    if randomness not in RANDOMNESS:
        raise ArgumentError(
            f"randomness must be 'error', 'different' or 'same', got {randomness!r}"
        )


def unlike_nest(
    name: str, keys: Sequence[object] | None, label: str, wanted: Sequence[object] | None
) -> ArgumentError:
    """The refusal of a nest `name` with these `keys`, where the nest `label` has those `wanted`."""

    def describe(keys: Sequence[object] | None) -> str:
        if keys is None:
            return "is no such container"
        if list(keys) == list(range(len(keys))):
            return f"has {len(keys)} item{'s' * (len(keys) != 1)}"
        return f"has the keys {', '.join(map(repr, keys))}"

    return ArgumentError(
        f"{name} {describe(keys)}, but {label} {describe(wanted)}",
        remedy=f"arrange {name} like {label}",
    )


def no_tensor(label: str, kind: str, remedy: str | None = None) -> ArgumentError:
    return ArgumentError(f"{label} must be a tensor, got {kind}", remedy=remedy)


NOT_MAPPED = "give it None in in_dims, or pass it by keyword"
NOT_STACKED = "give it None in out_dims"
NOT_DIFFERENTIATED = "leave it out of argnums, or let the function close over it"
NOT_AUXILIARY = "pass has_aux=True to return something else beside the result"


def _labelled(error: TensorError, label: str, x: Spec) -> TensorError:
    error.operands = ((label, show(x)),)
    return error


def example(label: str, x: Spec, dim: object) -> tuple[Spec, Axis]:
    """The type of one example of `x` along `dim`, and that dim."""
    try:
        require_dense(x)
        if not x.shape:
            raise ShapeError("a 0-d tensor has no dim to map over")
        place, axis = find_axis(x.shape, dim)
    except Undecided:
        return x.shaped(ANY_SHAPE), Axis(dim, None) if isinstance(dim, str) else ANY_AXIS
    except TensorError as error:
        error.remedy = error.remedy or f"to pass it whole, {NOT_MAPPED}"
        raise _labelled(error, label, x) from None
    return x.shaped(replace_item(x.shape, place)), axis


def common_axis(axes: Mapping[str, Axis]) -> Axis:
    """The one dim that all mapped dims stand for."""
    if not axes:
        raise ArgumentError("no argument is mapped over", remedy="give one a dim in in_dims")
    size, name = ANY_AXIS.size, next(iter(axes.values())).name
    distinct: dict[Axis, str] = {}
    for label, axis in axes.items():
        for other, earlier in distinct.items():
            clash = "names" if names_clash(other.name, axis.name) else None
            if clash := "sizes" if not agree(other.size, axis.size) else clash:
                raise ShapeError(
                    f"the mapped dims' {clash} differ: {show_item(other)} of {earlier} "
                    f"and {show_item(axis)} of {label}",
                    remedy="choose the dims with in_dims, where None passes an argument whole",
                )
        distinct.setdefault(axis, label)
        size = size if isinstance(size, int) or axis.size is None else axis.size
        name = unify_names(name, axis.name)
    return Axis(name, size)


@or_unchecked
def _with_axis(shape: Dims, axis: Axis, dim: object) -> Dims:
    if isinstance(dim, str):
        return Axis(dim, axis.size), *shape
    place = gap(shape, dim)
    return *shape[:place], axis, *shape[place:]


def stacked(label: str, x: Spec, axis: Axis, dim: object) -> Spec:
    """The type of all examples' `x`, with `axis` at the index `dim`, or first and named `dim`."""
    try:
        require_dense(x)
        return x.shaped(_with_axis(x.shape, axis, dim))
    except TensorError as error:
        raise _labelled(error, label, x) from None


def positions_of(argnums: object, count: int) -> list[int]:
    """The positions that `argnums` selects among `count` arguments."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(type(number) is int for number in numbers):
        raise ArgumentError(f"argnums must be an int or a tuple of ints, got {argnums!r}")
    for number in numbers:
        if not -count <= number < count:
            raise ArgumentError(
                f"argnums has {number}, but the call has {count} positional "
                f"argument{'s' * (count != 1)}",
                remedy="pass by position each argument to differentiate for",
            )
    found = [number % count for number in numbers]
    if len(set(found)) < len(found):
        raise ArgumentError(f"argnums selects an argument twice: {argnums!r}")
    return found


def differentiable(label: str, x: Spec, real: bool = False) -> Spec:
    """The type that the function sees of an argument that it is differentiated for."""
    allowed = dtypes.FLOATS if real else dtypes.INEXACT
    if not x.dtype & allowed:
        error = GradientError(
            f"{label} must have a float dtype, got {show_dtype(x.dtype)}", remedy=NOT_DIFFERENTIATED
        )
        raise _labelled(error, label, x)
    return replace(x, gradient=True, dtype=x.dtype & allowed)


def check_output(label: str, x: Spec, real: bool = False) -> None:
    """A result of the function has a derivative only if its dtype can have one."""
    allowed = dtypes.FLOATS if real else dtypes.INEXACT
    if not x.dtype & allowed:
        error = GradientError(
            f"{label} must have a float dtype, got {show_dtype(x.dtype)}", remedy=NOT_AUXILIARY
        )
        raise _labelled(error, label, x)


def check_loss(x: Spec, any_rank: bool = False) -> None:
    """A loss has no dims, or with `any_rank` it has one element."""
    check_output("the result", x, real=True)
    axes = [item for item in x.shape if isinstance(item, Axis)]
    if any(not any_rank or (isinstance(a.size, int) and a.size != 1) for a in axes):
        raise ShapeError(
            f"the function must return a scalar, got {show_shape(x.shape)}",
            remedy="reduce it, as with .sum(), or use jacrev for each element's gradient",
        )


def no_pair(kind: str) -> ArgumentError:
    return ArgumentError(f"with has_aux=True the function must return (result, aux), got {kind}")


def no_tuple(kind: str) -> ArgumentError:
    return ArgumentError(f"primals must be a tuple, got {kind}", remedy="write (x,) for one")


def check_direction(label: str, direction: Spec, owner: str, x: Spec) -> None:
    """A tangent or a cotangent has the type of the tensor that it belongs to."""
    try:
        require_alike(x, direction)
    except TensorError as error:
        error.operands = (owner, show(x)), (label, show(direction))
        raise


def jacobian(output: Spec, input: Spec, forward: bool) -> Spec:
    """The dims of `output` and then those of `input`, in the kinds of the one that it flows to."""
    return (output if forward else input).shaped(one_group((*output.shape, *input.shape)))


def unknown_path(module: str, path: str, known: Sequence[str]) -> ArgumentError:
    return ArgumentError(
        f"{module} holds no tensor under {path!r}",
        remedy=did_you_mean(str(path), known) or "use the keys of named_parameters()",
    )


def check_stand_in(path: str, x: Spec, layer: str, held: Spec) -> None:
    """One of the library's layers can take weights of other sizes, but not of another rank."""
    if None not in (x.rank, held.rank) and x.rank != held.rank:
        raise ShapeError(
            f"{path!r} has the shape {show_shape(x.shape)}, "
            f"but {layer} holds {show_shape(held.shape)}",
            remedy="to run stacked parameters, map over them with vmap",
        )


def missing_direction(owner: str) -> ArgumentError:
    return ArgumentError(
        f"v is needed unless there is just one number in the {owner}",
        remedy=f"pass a v that is shaped like the {owner}",
    )


def unreadable(sizing: bool) -> TransformError:
    if sizing:
        return TransformError(
            "vmap cannot pass through this, since the result's shape would differ between examples",
            remedy="use a form of fixed shape, such as a mask with gt.where",
        )
    return TransformError(
        "vmap cannot pass through this, since each example has values of its own",
        remedy="keep the values in a tensor and return that, and use gt.where in place of `if`",
    )


def undecided_randomness() -> TransformError:
    return TransformError(
        "vmap must be told whether its examples share random numbers",
        remedy='pass randomness="different" or "same", or put the model in eval() mode',
    )
