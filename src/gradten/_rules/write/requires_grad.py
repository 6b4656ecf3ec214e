"""Rules for the operations in `_ops/write/requires_grad.py`."""

from dataclasses import replace

from gradten._rules.common.table import Rule
from gradten._rules.common.values import as_flag
from gradten._rules.training import gradients
from gradten._spec.spec import Spec


def _requires_grad(input: Spec, requires_grad: object = True) -> Spec:
    """A frozen tensor may keep the gradient in its type, so `False` leaves that kind unchecked."""
    if as_flag("requires_grad", requires_grad):
        return replace(input, gradient=gradients.parameter.function(input).gradient)
    return replace(input, gradient=None if input.gradient or requires_grad else input.gradient)


requires_grad_ = Rule("requires_grad_", _requires_grad, ("tensor",))
