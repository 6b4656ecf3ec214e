"""`Pattern`: a tensor as a signature declares it, and as the function's body then sees it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from gradten._spec.expressions import NoSize, evaluate
from gradten._spec.printing import show
from gradten._spec.sizes import Size, Var, size_or_one, substitute, variable
from gradten._spec.spec import ANY_NAME, Axis, Computed, Group, Item, Loose, Name, Spec


class Scoping(Enum):
    """How a pattern's names relate to the names that tensors carry."""

    LOCAL = "local"
    """A shape string under `@checked`, whose words are the dims' names within the body."""

    PLAIN = "plain"
    """A shape string anywhere else. No dim is renamed, so names are unchecked."""

    TYPED = "typed"
    """`Tensor[Gradient, Layout, Device, DType, Shape]`, whose names are taken as written."""


def declared_size(axis: Axis, value_of: Callable[[Var], Size]) -> Size:
    """The size of a pattern's dim for these values of the variables, as far as they decide it."""
    if isinstance(axis, Computed) and "{" not in axis.text:
        with suppress(NoSize):
            return evaluate(axis.text, value_of)
    return substitute(axis.size, value_of)


@dataclass(frozen=True, slots=True)
class Pattern:
    """A spec with variables. `links` pairs a kind with the type variable that stands for it."""

    spec: Spec
    scoping: Scoping
    links: tuple[tuple[str, Var], ...] = ()

    def __str__(self) -> str:
        return show(self.spec)

    def inside(self, scope: str | None) -> Spec:
        """An argument as the body sees it. Free variables move into `scope`, or are unchecked."""
        return self.spec.shaped(self._inside(item, scope) for item in self.spec.shape)

    def _inside(self, item: Item, scope: str | None) -> Item:
        def rigid(var: Var) -> Var | None:
            return var if var.scope else None if scope is None else Var(var.name, scope)

        if isinstance(item, Group):
            nameless = item.nameless and self.scoping is not Scoping.PLAIN
            return Group(item.var and rigid(item.var), nameless)
        size = declared_size(item, lambda var: variable(bound) if (bound := rigid(var)) else None)
        name = self.local_name(item.name)
        if scope is None and isinstance(name, Loose):
            name = ANY_NAME
        return Axis(name, size_or_one(size) if item.or_one else size)

    def local_name(self, name: Name) -> Name:
        """The name that a dim declared with `name` has in the body."""
        if self.scoping is Scoping.PLAIN:
            return Loose(name) if isinstance(name, str) else name or ANY_NAME
        return (name.word or ANY_NAME) if isinstance(name, Loose) else name
