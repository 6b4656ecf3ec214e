"""What the checker knows of a tensor after `+=` or `requires_grad_`, and of `autograd.grad`."""

from dataclasses import replace

from gradten._rules import gradients, writes
from gradten._rules.table import Rule
from gradten._rules.values import Repeated, as_flag
from gradten._spec.matching import narrow_kinds
from gradten._spec.spec import ANY_NAME, Axis, Item, Spec


def augmented(symbol: str, operation: Rule[object]) -> Rule[Spec]:
    """The rule of `target += other` or the like, whose `operation` is that of `target + other`."""

    def update(target: Spec, other: object) -> Spec:
        result = operation(target, other)
        assert isinstance(result, Spec)
        writes.fitting(symbol)(target, result)
        kinds = replace(narrow_kinds(target, result), gradient=result.gradient)
        if target.rank is None or result.rank is None:
            is_alike = list(map(type, target.shape)) == list(map(type, result.shape))
            if not is_alike:
                return kinds.shaped(map(_perhaps_named, target.shape))
        return kinds.shaped(map(_updated, target.shape, result.shape))

    return Rule(symbol, update)


def _updated(own: Item, result: Item) -> Item:
    """A dim keeps its size and its name, and takes the operand's name if it had none."""
    if not isinstance(own, Axis) or not isinstance(result, Axis):
        return own if own == result else _perhaps_named(own)
    name = own.name if isinstance(own.name, str) else result.name
    return Axis(name, result.size if own.size is None else own.size)


def _perhaps_named(item: Item) -> Item:
    if isinstance(item, Axis):
        return replace(item, name=item.name or ANY_NAME)
    return replace(item, nameless=False)


def _requires_grad(input: Spec, requires_grad: object = True) -> Spec:
    """A frozen tensor may keep the gradient in its type, so `False` leaves that kind unchecked."""
    if as_flag("requires_grad", requires_grad):
        return replace(input, gradient=gradients.parameter.function(input).gradient)
    return replace(input, gradient=None if input.gradient or requires_grad else input.gradient)


def _autograd_grad(
    outputs: object, inputs: object, grad_outputs: object = None, create_graph: object = False
) -> object:
    if isinstance(outputs, Spec) and isinstance(grad_outputs, Spec | None):
        gradients.start.function(outputs, grad_outputs)
    recorded = as_flag("create_graph", create_graph)

    def gradient(x: object, label: str) -> object:
        if isinstance(x, Repeated):
            return Repeated(gradient(x.item, label))
        if not isinstance(x, Spec):
            return x
        gradients.require_gradient(x, label)
        return gradients.gradient_of(x, recorded)

    if isinstance(inputs, tuple):
        return tuple(gradient(x, f"inputs[{index}]") for index, x in enumerate(inputs))
    found = gradient(inputs, "inputs")
    return (found,) if isinstance(found, Spec) else found


requires_grad_ = Rule("requires_grad_", _requires_grad, ("tensor",))
autograd_grad = Rule("autograd.grad", _autograd_grad)
