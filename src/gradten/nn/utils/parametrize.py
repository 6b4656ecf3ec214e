"""Computing a module's weight from other parameters, as to keep it symmetric or positive."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.dispatch import require_tensor
from gradten._rules.layers.normalized_weights import require_same_type
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._containers import ModuleDict, ModuleList
from gradten.nn._module import Module, require_module
from gradten.nn.utils._computed import (
    ComputedAttribute,
    computed_attributes,
    in_role_of,
    plain_class,
    require_uncompiled,
    set_computed,
    state_named,
)

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

_Layer = TypeVar("_Layer", bound=Module)

_CACHE: ContextVar[dict[Module, Tensor] | None] = ContextVar("gradten.parametrize", default=None)


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, which are called in turn on its `original`.

    If the first takes several tensors, those are `original0`, `original1` and so on.
    """

    _read_by_library = ("_items", "_originals")

    def __init__(self, modules: Sequence[Module], original: Tensor) -> None:
        parts = _inverted(modules, original)
        self.is_tensor = isinstance(parts, Tensor)
        if isinstance(parts, Tensor):
            is_like = (parts.shape, parts.dtype) == (original.shape, original.dtype)
            # Where it can, the parameter stays the same object, which an optimiser may hold.
            held = {"original": original if is_like else in_role_of(original, parts)}
            if is_like and parts is not original:
                original.assign(parts)
        else:
            held = {f"original{i}": in_role_of(original, x) for i, x in enumerate(parts)}
        self._originals = tuple(held)
        vars(self).update(held)
        super().__init__(modules)

    def originals(self) -> list[Tensor]:
        """The parameters from which the tensor is computed."""
        return [getattr(self, name) for name in self._originals]

    def forward(self) -> Tensor:
        first, *others = self
        x: Tensor = first(*self.originals())
        for module in others:
            x = module(x)
        return x

    @public
    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the tensor becomes `value`."""
        for module in self:
            if not hasattr(module, "right_inverse"):
                raise ArgumentError(
                    f"{type(module).__name__} has no right_inverse, so the tensor cannot be set",
                    remedy="write to its original",
                ).during("right_inverse")
        parts = _inverted(list(self), value)
        given = [parts] if isinstance(parts, Tensor) else parts
        for original, part in zip(self.originals(), given, strict=True):
            original.assign(part)


def _inverted(modules: Sequence[Any], x: Tensor) -> Tensor | Sequence[Tensor]:
    """What the `modules` would make `x` of. One without an inverse counts as the identity."""
    with gt.no_grad():
        for module in reversed(modules):
            try:
                x = module.right_inverse(x) if hasattr(module, "right_inverse") else x
            except NotImplementedError:
                continue
    with during("register_parametrization"):
        for part in x if isinstance(x, tuple | list) else [x]:
            require_tensor(part, "the result of right_inverse")
    return x


@dataclass(frozen=True)
class _Parametrized(ComputedAttribute):
    prefix = "Parametrized"

    def sources(self) -> tuple[str, ...]:
        return ("parametrizations",)

    def compute(self, module: Any) -> Tensor:
        steps, cache = module.parametrizations[self.name], _CACHE.get()
        if cache is None:
            result: Tensor = steps()
            return result
        if steps not in cache:
            cache[steps] = steps()
        return cache[steps]

    def original(self, module: Any) -> Tensor:
        x: Tensor = module.parametrizations[self.name].originals()[0]
        return x

    def __set__(self, module: Any, value: Tensor) -> None:
        module.parametrizations[self.name].right_inverse(value)


@public
def register_parametrization(
    module: _Layer, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Layer:
    """Make each read of a parameter or buffer give `parametrization(original)`. Returns `module`.

    The original moves to `module.parametrizations[tensor_name].original`. If the parametrization
    has a method `right_inverse`, that gives the first original, or several, and lets the tensor be
    assigned. Unless it is `unsafe`, the parametrization must keep the shape and the dtype.

    >>> layer = gt.nn.Linear(2, 2)
    >>> _ = gt.nn.utils.parametrize.register_parametrization(layer, "weight", gt.nn.Softplus())
    >>> bool((layer.weight > 0).all()), list(layer.state_dict())
    (True, ['bias', 'parametrizations.weight.original'])
    """
    operation = "register_parametrization"
    require_module(parametrization, operation)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            _check_result(before, parametrization(before))
        module.parametrizations[tensor_name].append(parametrization.train(module.training))
        return module
    original = state_named(module, tensor_name, operation)
    before = original.detach()
    steps = ParametrizationList([parametrization], original).train(module.training)
    try:
        if not unsafe:
            _check_result(before, steps())
    except BaseException:
        original.assign(before)
        raise
    if not is_parametrized(module):
        # A `Sequential` would take an assigned module for one of its layers.
        vars(module)["parametrizations"] = ModuleDict().train(module.training)
    module.parametrizations[tensor_name] = steps
    set_computed(module, tensor_name, _Parametrized(tensor_name))
    return module


def _check_result(before: Tensor, after: Tensor) -> None:
    with during("register_parametrization"):
        require_tensor(after, "the result of the parametrization")
        require_same_type(before._meta.spec, after._meta.spec)


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module has a parametrization; without a name, whether any has.

    >>> gt.nn.utils.parametrize.is_parametrized(gt.nn.Linear(2, 2))
    False
    """
    names = [name for name, x in computed_attributes(module).items() if type(x) is _Parametrized]
    return bool(names) if tensor_name is None else tensor_name in names


@public
def remove_parametrizations(
    module: _Layer, tensor_name: str, leave_parametrized: bool = True
) -> _Layer:
    """Make the tensor a plain one again, of its present values or else of its original ones.

    >>> layer = gt.nn.utils.parametrizations.weight_norm(gt.nn.Linear(2, 2))
    >>> list(gt.nn.utils.parametrize.remove_parametrizations(layer, "weight").state_dict())
    ['bias', 'weight']
    """
    require_uncompiled(module, "remove_parametrizations")
    with during("remove_parametrizations"):
        if not is_parametrized(module, tensor_name):
            raise ArgumentError(f"{type(module).__name__} has no parametrized {tensor_name!r}")
        steps = module.parametrizations[tensor_name]
        if not (steps.is_tensor or leave_parametrized):
            raise ArgumentError("a tensor with several originals needs leave_parametrized=True")
    kept = steps.originals()[0]
    if leave_parametrized:
        values = steps().detach()
        if steps.is_tensor and (values.shape, values.dtype) == (kept.shape, kept.dtype):
            kept.assign(values)
        else:
            kept = in_role_of(kept, values)
    set_computed(module, tensor_name, None)
    del module.parametrizations[tensor_name]
    if not is_parametrized(module):
        del module.parametrizations
    setattr(module, tensor_name, kept)
    return module


def type_before_parametrizations(module: Module) -> type:
    """The class that the module had before it was parametrized.

    >>> layer = gt.nn.utils.parametrizations.weight_norm(gt.nn.Linear(2, 2))
    >>> gt.nn.utils.parametrize.type_before_parametrizations(layer).__name__
    'Linear'
    """
    return plain_class(module)


@contextmanager
def cached() -> Iterator[None]:
    """Within this block, each parametrized tensor is computed only at its first read.

    >>> layer = gt.nn.utils.parametrizations.weight_norm(gt.nn.Linear(2, 2))
    >>> with gt.nn.utils.parametrize.cached():
    ...     layer.weight is layer.weight
    True
    """
    outer = _CACHE.get()
    token = _CACHE.set({} if outer is None else outer)
    try:
        yield
    finally:
        _CACHE.reset(token)
