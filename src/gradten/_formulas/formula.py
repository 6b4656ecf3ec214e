"""A pointwise formula with its derivatives, as data that each back end renders."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gradten._formulas.expr import Expr, Input

GRADIENT = "g"
"""In a derivative, the gradient that arrives at the result."""

RESULT = "y"
"""In a derivative, the result of the forward formula."""


@dataclass(frozen=True, eq=False)
class Formula:
    """One output element as a function of one element of each input.

    `derivatives` maps an input to the formula of its gradient. That formula's inputs are drawn
    from `GRADIENT`, `RESULT` and this formula's inputs, and say what the backward pass must keep.
    """

    name: str
    inputs: tuple[str, ...]
    body: Expr
    derivatives: Mapping[str, Formula] = field(default_factory=dict)


def formula(name: str, body: Callable[..., Expr], **derivatives: Callable[..., Expr]) -> Formula:
    """Build a formula from functions whose parameter names are its inputs.

    >>> formula("square", lambda x: x * x, x=lambda g, x: 2 * g * x).derivatives["x"].inputs
    ('g', 'x')
    """
    inputs = body.__code__.co_varnames[: body.__code__.co_argcount]
    gradients = {key: formula(f"{name}_grad_{key}", rule) for key, rule in derivatives.items()}
    return Formula(name, inputs, body(*map(Input, inputs)), gradients)
