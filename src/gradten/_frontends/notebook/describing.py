"""Live values as the JSON that `gradten.mypy._live` reads. None of the user's code is run.

A description must stay true while the cell runs, so what the cell may change is left out.
"""

from __future__ import annotations

import argparse
import ast
import dataclasses
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from gradten import nn
from gradten._annotations.sizes import Config, sizes_of
from gradten._frontends.notebook.reading import Step
from gradten._ops.training import state
from gradten._rules.common.table import RULES
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, CUDA
from gradten._spec.spec import Spec
from gradten._tensor import Tensor
from gradten.data import Batches

UNKNOWN: dict[str, Any] = {}
MISSING: Any = object()

_MAX_ITEMS = 64
_MAX_SCANNED = 20_000
_MAX_DEPTH = 12
_MAPPINGS = (dict, OrderedDict)


def has_class(value: object, *classes: type) -> bool:
    """`isinstance` would ask a proxy for its `__class__`."""
    return issubclass(type(value), classes)


def class_of(value: object) -> type:
    """That of a module from `gt.compile` is the one that was compiled."""
    kind: type = vars(type(value)).get("_uncompiled", type(value))
    return kind


def attribute(owner: object, name: str) -> Any:
    """One that is stored, not computed."""
    if has_class(owner, nn.ModuleDict) and name in vars(owner)["_modules"]:
        return vars(owner)["_modules"][name]
    if has_class(owner, tuple) and name in getattr(type(owner), "_fields", ()):
        return getattr(owner, name)
    value = inspect.getattr_static(owner, name, MISSING)
    if type(value) is MemberDescriptorType and not has_class(owner, type):
        return getattr(owner, name, MISSING)
    return MISSING if hasattr(type(value), "__get__") else value


def items_of(value: Any) -> Any:
    """A list or dict of what a container holds, or `None`."""
    if type(value) in (list, *_MAPPINGS) or has_class(value, tuple):
        return value
    if class_of(value) is nn.Sequential:
        return list(value)
    if type(value) in (nn.ModuleList, nn.ModuleDict):
        return vars(value)["_modules"]
    return None


def _holds_modules(value: object) -> bool:
    items = items_of(value)
    return bool(items) and all(
        has_class(item, nn.Module)
        for item in (items.values() if type(items) in _MAPPINGS else items)
    )


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float, str)


def _is_settled(owner: Any, name: str | int, value: Any) -> bool:
    """Whether calls are taken to leave this part of an object as it is, as in a checked file."""
    if has_class(owner, nn.Module):
        if has_class(value, Tensor):
            return bool(value._value.is_parameter) or _is_layer(owner)
        is_size = type(value) is int and ((name, value) in sizes_of(owner) or _is_layer(owner))
        return is_size or has_class(value, nn.Module, Config) or _holds_modules(value)
    if dataclasses.is_dataclass(type(owner)) or type(owner) in (
        SimpleNamespace,
        argparse.Namespace,
    ):
        return _is_plain(value) or has_class(owner, Config)
    return has_class(owner, tuple) or _holds_modules(owner)


def _is_layer(module: nn.Module) -> bool:
    return class_of(module) is module._library_class


@cache
def _parameters(cls: type) -> tuple[str, ...]:
    named = inspect.signature(cls).parameters.values()
    return tuple(own.name for own in named if own.kind not in (own.VAR_KEYWORD, own.VAR_POSITIONAL))


def modules_in(value: Any, depth: int = 0) -> Iterator[nn.Module]:
    if has_class(value, nn.Module):
        yield from nn.Module.modules(value)
    elif (items := items_of(value)) and len(items) <= _MAX_ITEMS and depth < 2:
        for item in items.values() if type(items) in _MAPPINGS else items:
            yield from modules_in(item, depth + 1)


@dataclasses.dataclass
class Describer:
    name_of: Callable[[type], str | None]
    """A class's full name for mypy."""

    attributes: set[str] = dataclasses.field(default_factory=set)
    """Those that the code mentions."""

    stored: set[str] = dataclasses.field(default_factory=set)
    """Those that it assigns to."""

    changed: set[int] = dataclasses.field(default_factory=set)
    exposed: set[int] = dataclasses.field(default_factory=set)
    opened: set[int] = dataclasses.field(default_factory=set)
    """The objects that stay as they are, but whose items are exposed, as by a loop over them."""

    def follow(self, value: Any, steps: Iterable[Step], *, wary: bool) -> list[Any]:
        """The values along a path. One who is `wary` stops before what may change."""
        found, exposed = [value], False
        for node, key in steps:
            owner = found[-1]
            exposed = exposed or id(owner) in self.exposed
            if isinstance(node, ast.Attribute):
                stable = key not in self.stored
                value = MISSING if has_class(owner, Tensor, type) else attribute(owner, node.attr)
            else:
                stable = id(owner) not in self.changed
                try:
                    value = items_of(owner)[key]
                except (LookupError, TypeError):
                    break
            if value is MISSING:
                break
            if wary and not (stable and (not exposed or _is_settled(owner, key, value))):
                break
            exposed = exposed or id(owner) in self.opened
            if wary and exposed and type(value) in (list, *_MAPPINGS) and not _holds_modules(value):
                break
            found.append(value)
        return found

    def describe(self, value: Any, depth: int = 0) -> Any:
        if has_class(value, np.integer, np.floating):
            value = value.item()
        if type(value) in (bool, float):
            return value
        if type(value) in (int, str):
            return value if (value.bit_length() if type(value) is int else len(value)) < 64 else {}
        if has_class(value, Tensor):
            return _tensor(value)
        if type(value) is np.ndarray:
            return {"array": value.shape}
        if has_class(value, CPU, CUDA):
            return {"device": str(value)}
        if has_class(value, type) and value in dtypes.ALL:
            return {"dtype": value.__name__}
        if type(value) is Batches:
            return _batches(value)
        if depth > _MAX_DEPTH:
            return UNKNOWN
        if has_class(value, nn.Module, Config):
            return self._object(value, depth + 1)
        if items_of(value) is None:
            return UNKNOWN
        if not has_class(value, tuple):
            # A loop variable may change an inner list.
            at_risk = depth or id(value) in self.exposed
            if at_risk and (id(value) in self.changed or not _holds_modules(value)):
                return UNKNOWN
        return self._container(value, depth + 1)

    def _container(self, value: Any, depth: int) -> Any:
        if type(value) in _MAPPINGS:
            if len(value) > _MAX_ITEMS or not all(type(key) in (str, int) for key in value):
                return UNKNOWN
            return {"dict": [[key, self.describe(item, depth)] for key, item in value.items()]}
        if len(value) <= _MAX_ITEMS:
            kind = "list" if type(value) is list else "tuple"
            return {kind: [self.describe(item, depth) for item in value]}
        if len(value) > _MAX_SCANNED or type(value) is not list:
            return UNKNOWN
        different = {}
        for item in value:
            different[_likeness(item)] = item
            if len(different) > _MAX_ITEMS:
                return UNKNOWN
        return {"some": [self.describe(item, depth) for item in different.values()]}

    def _object(self, value: Any, depth: int) -> Any:
        name = self.name_of(class_of(value))
        if name is None or inspect.getattr_static(value, "__dict__", None) is None:
            return UNKNOWN
        own = vars(value)
        if "forward" in own:
            return UNKNOWN
        is_container = has_class(value, nn.Sequential, nn.ModuleList, nn.ModuleDict)
        if is_container and id(value) in self.changed and (depth > 1 or id(value) in self.exposed):
            return {"object": name}
        words = {word: size for word, size in sizes_of(value) if word not in self.stored}
        given: list[list[Any]] | None
        if has_class(value, Config):
            given = [[key, self._field(key, item, depth)] for key, item in own.items()]
        elif is_container:
            items = list(nn.Sequential.__iter__(value)) if has_class(value, nn.Sequential) else None
            given = [["items", self._container(items or own["_modules"], depth)]]
        elif type(value).__init__ is value._library_class.__init__:
            given = self._settings(value, depth) or None
        else:
            given = [[word, size] for word, size in words.items()] or None
        mentioned = sorted(self.attributes - self.stored)
        found = [(key, attribute(value, key)) for key in mentioned]
        attributes = [
            [key, self.describe(item, depth)]
            for key, item in found
            if item is not MISSING and _is_settled(value, key, item)
        ]
        return {"object": name, "given": given, "attributes": attributes, "words": words}

    def _field(self, key: str, value: object, depth: int) -> Any:
        return UNKNOWN if key in self.stored else self.describe(value, depth)

    def _settings(self, layer: nn.Module, depth: int) -> list[list[Any]] | None:
        """The arguments that would make this layer, unless its weight says otherwise."""
        own, names = vars(layer), _parameters(layer._library_class)
        if "weight" in self.stored or not _weight_fits(layer):
            return None
        given = []
        for name in names:
            value = own.get(name, MISSING)
            if name == "bias" and value is not MISSING:
                value = value is not None and value is not False
            is_known = value is None and name not in self.stored
            described = UNKNOWN if has_class(value, nn.Module) else self._field(name, value, depth)
            if name.endswith("coder_layer") and "layers" not in self.stored and own.get("layers"):
                described = self.describe(own["layers"][0], depth)
            given.append([name, None if is_known else described])
        return given


def _weight_fits(layer: nn.Module) -> bool:
    rule, own = RULES.get(f"nn.{layer._library_class.__name__}.weight"), vars(layer)
    if rule is None or not has_class(own.get("weight"), Tensor):
        return True
    spec = rule.function(**{name: own[name] for name in rule.parameters if name in own})
    if not isinstance(spec, Spec):
        return True
    return [getattr(axis, "size", None) for axis in spec.shape] == list(own["weight"].shape)


def _likeness(value: Any) -> object:
    """Equal for values with the same description."""
    if has_class(value, Tensor):
        return value._meta, state.is_marked(value)
    if type(value) is tuple and len(value) <= _MAX_ITEMS:
        return tuple(map(_likeness, value))
    return id(value)


def _tensor(x: Any) -> Any:
    """`module.to` converts a parameter or buffer in place."""
    is_state = state.is_marked(x)
    device = None if is_state else str(x.device)
    dtype = None if is_state and x.dtype.is_floating_point else x.dtype.__name__
    dims = list(zip(x.names, x.shape, strict=True))
    return {"tensor": [x._meta.requires_grad, x._meta.sparse, device, dtype, dims]}


def _batches(loader: Batches[Any]) -> Any:
    is_even = loader._used % (loader._size * loader._shard[1]) == 0
    parts = []
    for source, axis in loader._sources:
        if has_class(source, Tensor):
            *kinds, device, dtype, dims = _tensor(source)["tensor"]
        else:
            kinds, device, dtype = [False, False], "cpu", np.asarray(source).dtype.name
            dims = [(None, size) for size in source.shape]
        dims[axis] = dims[axis][0], loader._size if is_even else None
        device = str(loader._device) if loader._device else device
        parts.append({"tensor": [*kinds, device, dtype, dims]})
    return {"batches": {"tuple": parts} if len(parts) > 1 else parts[0]}
