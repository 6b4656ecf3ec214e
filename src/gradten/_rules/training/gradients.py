"""Rules for the operations in `_ops/training/gradients.py`."""

from dataclasses import replace

from gradten._rules.common.fitting import require_alike
from gradten._rules.common.operands import TAKE_PART, require_dense
from gradten._rules.common.table import Rule, register, rule
from gradten._rules.common.values import Entries, Repeated, as_flag
from gradten._rules.training.state import converted
from gradten._spec import dtypes
from gradten._spec.printing import show_dtype, show_shape
from gradten._spec.spec import Axis, Spec
from gradten.errors import DTypeError, GradientError, ShapeError


def missing_graph() -> GradientError:
    return GradientError(
        "there is no graph: the tensor was computed under no_grad(), or only from such results",
        remedy="compute it outside gt.no_grad()",
    )


@rule
def detach(input: Spec) -> Spec:
    return replace(input, gradient=False)


@rule
def parameter(input: Spec) -> Spec:
    """A module may move or convert its state, so the device and exact dtype are unchecked."""
    if not input.dtype & dtypes.INEXACT:
        raise GradientError(
            f"only a float tensor can have a gradient, got {show_dtype(input.dtype)}"
        )
    dtype = converted(input.dtype & dtypes.INEXACT, dtypes.INEXACT)
    return replace(input, gradient=True, device=None, dtype=dtype)


def gradient_of(x: Spec, recorded: bool | None = None) -> Spec:
    """A gradient has its tensor's type, but whether it is sparse depends on the graph.

    It has a gradient itself if the pass was `recorded`, which a `.grad` does not tell.
    """
    return replace(x, gradient=recorded, layout=None)


def check_seed(output: Spec, gradient: Spec | None, keyword: str) -> None:
    """The gradient that a backward pass starts from; one element needs none."""
    require_dense(output)
    if gradient is not None:
        require_dense(gradient)
        require_alike(output, gradient)
    elif any(isinstance(a, Axis) and a.size not in (1, None) for a in output.shape):
        raise ShapeError(
            f"expected a scalar, got {show_shape(output.shape)}",
            remedy=f"reduce it first, as with .mean(), or pass {keyword}=",
        )
    elif output.dtype <= dtypes.COMPLEX:
        raise DTypeError(
            f"expected a real scalar, got {show_dtype(output.dtype)}",
            remedy=f"{TAKE_PART}, or pass {keyword}=",
        )


def require_gradient(x: Spec, role: str) -> None:
    if x.gradient is False or not x.dtype & dtypes.INEXACT:
        raise GradientError(
            f"{role} has no gradient",
            remedy="gradients start at requires_grad=True, and stop at detach() and at integers",
        )


def _backward(input: Spec, gradient: Spec | None = None) -> None:
    require_gradient(input, "the tensor")
    check_seed(input, gradient, "gradient")


backward = register("backward", _backward, "tensor")


def _gradients_of(inputs: object, role: str | None, recorded: bool | None = False) -> object:
    """`inputs` with each tensor replaced by its gradient. With a `role`, each must have one."""

    def of(item: object, key: object) -> object:
        return _gradients_of(item, role and f"{role}[{key!r}]", recorded)

    if isinstance(inputs, Spec):
        if role:
            require_gradient(inputs, role)
        return gradient_of(inputs, recorded)
    if isinstance(inputs, tuple):
        return tuple(of(x, index) for index, x in enumerate(inputs))
    if isinstance(inputs, Entries):
        return Entries(tuple((key, of(x, key)) for key, x in inputs.pairs))
    if isinstance(inputs, Repeated):
        return Repeated(_gradients_of(inputs.item, role, recorded))
    return inputs


@rule
def grad(
    outputs: Spec, inputs: object, grad_outputs: Spec | None = None, create_graph: object = False
) -> object:
    _start(outputs, grad_outputs)
    return _gradients_of(inputs, "inputs", as_flag("create_graph", create_graph))


def _start(outputs: Spec, grad_outputs: Spec | None) -> None:
    require_gradient(outputs, "outputs")
    check_seed(outputs, grad_outputs, "grad_outputs")


start = Rule("autograd.grad", _start)


@rule
def vjp(inputs: object) -> object:
    return Spec(gradient=False), _gradients_of(inputs, None)


vjp_seed = Rule("vjp", lambda result, v: check_seed(result, v, "v"))


set_grad = Rule("grad", lambda tensor, gradient: require_alike(tensor, gradient))


def _autograd_grad(
    outputs: object, inputs: object, grad_outputs: object = None, create_graph: object = False
) -> object:
    if isinstance(outputs, Spec) and isinstance(grad_outputs, Spec | None):
        _start(outputs, grad_outputs)
    found = _gradients_of(inputs, "inputs", as_flag("create_graph", create_graph))
    return (found,) if isinstance(found, Spec) else found


autograd_grad = Rule("autograd.grad", _autograd_grad)
