"""What is asked of a hook's tensor, and of a gradient that a user's function gives."""

from dataclasses import replace

from gradten._spec.kinds import Sparse
from gradten._spec.matching import check_kinds, unify_shapes
from gradten._spec.spec import Spec
from gradten.errors import GradientError, TensorError


def no_gradient() -> GradientError:
    return GradientError(
        "the tensor has no gradient, so the hook would never run",
        remedy="test x.requires_grad first, or call x.requires_grad_()",
    )


def require_like(wanted: Spec, gradient: Spec, deed: str, label: str = "") -> None:
    """Refuse a `gradient` that does not fit a tensor of type `wanted`. `deed` says who gave it."""
    try:
        # A dense tensor may have a sparse gradient, as an embedding's weight does.
        layout = Sparse if wanted.layout is Sparse and label else None
        check_kinds(replace(wanted, gradient=None, layout=layout), gradient)
        unify_shapes(wanted.shape, gradient.shape)
    except TensorError as error:
        reason = f"{deed} a wrong gradient{label and f' for {label}'}: {error.reason}"
        raise type(error)(reason, remedy=error.remedy) from None
