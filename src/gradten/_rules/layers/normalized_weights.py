"""The arguments of `weight_norm` and its kin, which change how a layer gets its weight."""

from gradten._rules.common.selection import position
from gradten._spec.matching import check_kinds, unify_shapes
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError, ShapeError, TensorError


def length_axis(weight: Spec, dim: int | str | None) -> int | None:
    """The axis along which `weight_norm` has its lengths, or `None` for a single length."""
    return None if dim is None or dim == -1 else position(weight.shape, dim)


def lengths(weight: Spec, axis: int | None) -> Spec:
    """The type of `weight_g`."""
    if axis is None:
        return weight.shaped(())
    return weight.shaped(
        each if place == axis else Axis(getattr(each, "name", None), 1)
        for place, each in enumerate(weight.shape)
    )


def spectral_axis(layer: str, weight: Spec, steps: object, dim: int | str | None) -> int:
    """The axis of the weight that `spectral_norm` takes for the rows of a matrix."""
    if isinstance(steps, int | float) and (type(steps) is not int or steps < 1):
        raise ArgumentError(f"n_power_iterations must be an int from 1 on, got {steps!r}")
    return position(weight.shape, int(layer.startswith("ConvTranspose")) if dim is None else dim)


def require_same_type(before: Spec, after: Spec) -> None:
    """A layer's rule goes on relying on the type of a weight that is parametrized."""
    try:
        check_kinds(Spec(dtype=before.dtype), after)
        unify_shapes(before.shape, after.shape)
    except TensorError as error:
        raise type(error)(
            f"the parametrization must keep the tensor's shape and dtype: {error.reason}",
            remedy="give it a right_inverse that makes its input, or pass unsafe=True",
        ) from None


def require_vector_of(vector: Spec, size: int) -> None:
    """The vector of `vector_to_parameters`."""
    found = [getattr(axis, "size", None) for axis in vector.shape]
    if all(isinstance(each, int) for each in found) and found != [size]:
        raise ShapeError(f"vec must have the parameters' {size} elements, got the shape {found}")
