"""Attributes of one module that are computed at each read, as a normalised weight is.

Python finds such an attribute only on a class. So the module gets a subclass of its own class. A
subclass never changes, and is shared by all modules that compute the same attributes.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from gradten._compile.calling import follow_class
from gradten._core.aliases import COMPUTED, refuse_writes
from gradten._core.storage import is_tensor
from gradten._ops.training import state
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._module import Module, require_module


@dataclass(frozen=True)
class ComputedAttribute:
    """The descriptor of the attribute `name`. A subclass gives `compute` and `sources`."""

    name: str

    prefix: ClassVar[str] = ""
    """What comes before the name of the module's class."""

    def sources(self) -> tuple[str, ...]:
        """The attributes that `compute` reads."""
        raise NotImplementedError

    def compute(self, module: Any) -> Tensor:
        raise NotImplementedError

    def original(self, module: Any) -> Tensor:
        """The first of the tensors from which the attribute is computed."""
        x: Tensor = getattr(module, self.sources()[0])
        return x

    def __get__(self, module: object, owner: object = None) -> Any:
        if module is None:
            return self
        weight = self.compute(module)
        if is_tensor(weight):
            refuse_writes(weight, self.original(module), COMPUTED)
        return weight

    def __set__(self, module: Any, value: Tensor) -> None:
        raise ArgumentError(
            f"{self.name} is computed from {' and '.join(self.sources())}",
            remedy="write to those, or remove the normalization first",
        ).during(f"{type(module).__name__}.{self.name}")


def plain_class(module: object) -> type:
    """The class that the module had before any attribute of it was computed."""
    return getattr(type(module), "_plain_class", type(module))


def computed_attributes(module: object) -> dict[str, ComputedAttribute]:
    return {each.name: each for each in getattr(type(module), "_computed", ())}


def require_uncompiled(module: object, operation: str) -> None:
    """A compiled module shares its attributes with the original, whose class would stay behind."""
    if hasattr(type(module), "_uncompiled"):
        reason = "the weights of a compiled module cannot be rearranged"
        raise ArgumentError(reason, remedy="do so before gt.compile").during(operation)


def set_computed(module: Module, name: str, attribute: ComputedAttribute | None) -> None:
    """Let `attribute` compute `name` from now on. With `None`, make the name free again."""
    attributes = filter(None, {**computed_attributes(module), name: attribute}.values())
    vars(module).pop(name, None)
    module.__class__ = _subclass(plain_class(module), tuple(attributes))
    follow_class(module)


@lru_cache(1024)
def _subclass(base: Any, attributes: tuple[ComputedAttribute, ...]) -> Any:
    if not attributes:
        return base

    def reduce(module: object, protocol: int) -> tuple[object, ...]:
        return _new_module, (base, attributes), module.__getstate__()

    sources = [name for each in attributes for name in each.sources()]
    members: dict[str, object] = {each.name: each for each in attributes}
    members |= {"_plain_class": base, "_read_by_library": tuple(sources), "__reduce_ex__": reduce}
    members |= {"_computed": attributes, "__module__": base.__module__, "__slots__": ()}
    prefix = max(each.prefix for each in attributes)
    return type(base)(prefix + base.__name__, (base,), members)


def _new_module(base: type, attributes: tuple[ComputedAttribute, ...]) -> object:
    return object.__new__(_subclass(base, attributes))


def state_named(module: Module, name: str, operation: str) -> Tensor:
    """The parameter or buffer that is about to become a computed attribute."""
    require_module(module, operation)
    require_uncompiled(module, operation)
    if name in computed_attributes(module):
        reason = f"{name} of {type(module).__name__} is computed from other tensors already"
        raise ArgumentError(reason, remedy="remove that normalization first").during(operation)
    x = vars(module).get(name)
    if not (is_tensor(x) and (state.is_marked(x) or state.is_trainable(x))):
        reason = f"{type(module).__name__} has no parameter or buffer named {name!r}"
        raise ArgumentError(reason).during(operation)
    return x


def in_role_of(like: Tensor, values: Tensor) -> Tensor:
    """A new parameter or buffer of these values, which is frozen or transient if `like` is."""
    if state.is_buffer(like):
        return state.buffer(values, persistent=state.is_persistent(like))
    return state.frozen_parameter(values.detach()).requires_grad_(like.requires_grad)
