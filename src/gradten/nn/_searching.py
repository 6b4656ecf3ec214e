"""Finding the modules and tensors that a module holds, in its attributes and their containers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gradten._core.storage import is_tensor
from gradten._ops.training import state, state_dicts
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._hooks import HOOKS, functions_at

if TYPE_CHECKING:
    from gradten.nn._module import Module
else:
    # `Module` needs this file, and is the only class that derives from this base.
    from gradten.nn._hooks import HookMethods as Module

_MEMBER_TYPES = Module, Tensor
_SEARCHED_TYPES = (*_MEMBER_TYPES, list, tuple, dict, deque, set, frozenset)


def is_module(value: object) -> bool:
    return isinstance(value, Module)


def is_parameter(value: object) -> bool:
    return is_tensor(value) and state.is_trainable(value)


def is_buffer(value: object) -> bool:
    return is_tensor(value) and state.is_buffer(value)


def own_members(module: Module, wanted: Callable[[object], bool]) -> list[tuple[str, object]]:
    return [(label, member) for label, member in members_of(module) if wanted(member)]


def locate_member(
    root: Module, target: str, kind: str, wanted: Callable[[object], bool]
) -> tuple[Module, str, Any]:
    """The module that holds the member under a dotted path, its name for it, and the member."""
    module, rest = root, target
    while True:
        # A member's name may contain dots, as `blocks.0` does for an item of a plain list.
        for label, member in members_of(module):
            if label == rest and wanted(member):
                return module, label, member
            if isinstance(member, Module) and rest.startswith(f"{label}."):
                module, rest = member, rest[len(label) + 1 :]
                break
        else:
            raise AttributeError(f"{type(root).__name__} has no {kind} {target!r}")


def members_of(module: Module) -> Iterator[tuple[str, Module | Tensor]]:
    """The modules and tensors that `module` holds itself."""
    for name, value in module._own_attributes():
        if isinstance(value, _MEMBER_TYPES):
            yield name, value
        elif isinstance(value, _SEARCHED_TYPES) and name != HOOKS:
            yield from _find_members(name, value, ())


def descendants(
    module: Module, prefix: str, seen: set[int], once: bool = True
) -> Iterator[tuple[str, Module | Tensor]]:
    """Walk the modules and tensors depth first. A module whose id is in `seen` is skipped.

    Without `once`, a module is skipped only below itself.
    """
    seen.add(id(module))
    yield prefix, module
    for name, member in members_of(module):
        path = f"{prefix}.{name}" if prefix else name
        if not isinstance(member, Module):
            yield path, member
        elif id(member) not in seen:
            yield from descendants(member, path, seen if once else {*seen}, once)


def tensors_by_path(
    module: Module, prefix: str = "", recurse: bool = True, once: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """Each tensor under each of its paths. With `once`, a module that is held twice counts once."""
    skipped = set() if recurse else {id(child) for child in module.children()}
    return ((path, x) for path, x in descendants(module, prefix, skipped, once) if is_tensor(x))


def distinct_tensors(
    module: Module, wanted: Callable[[Tensor], bool], prefix: str, recurse: bool, once: bool
) -> Iterator[tuple[str, Tensor]]:
    """Each `wanted` tensor once, under its first path, which is recorded for messages."""
    if not once:
        return (pair for pair in tensors_by_path(module, prefix, recurse, once) if wanted(pair[1]))
    found: dict[int, tuple[str, Tensor]] = {}
    for path, x in tensors_by_path(module, prefix, recurse):
        if wanted(x):
            state.note_path(x, found.setdefault(state.identity(x), (path, x))[0])
    return iter(found.values())


def state_dict_entries(
    module: Module, prefix: str, above: tuple[int, ...]
) -> Iterator[tuple[str, Tensor]]:
    """What a state dict holds. A module that is held twice comes twice, as in PyTorch."""
    above = (*above, id(module))
    for name, member in members_of(module):
        if not isinstance(member, Module):
            if state.is_persistent(member):
                yield prefix + name, member
        elif id(member) not in above:
            yield from state_dict_entries(member, f"{prefix}{name}.", above)


def after_load_hooks(
    root: Module, given: Mapping[str, Tensor], strict: bool
) -> Mapping[str, Tensor]:
    state_dicts.require_mapping(given)
    changed, errors = dict(given), list[str]()
    for path, module in descendants(root, "", set(), once=False):
        if isinstance(module, Module):
            arguments: tuple[object, ...] = changed, path and f"{path}.", {}, strict, [], [], errors
            module._load_from_state_dict(*arguments)
            for hook in functions_at(module, "load"):
                hook(module, *arguments)
    state_dicts.refuse(type(root).__name__, [("a hook", message) for message in errors])
    return changed


def _find_members(
    path: str, value: Any, within: tuple[int, ...]
) -> Iterator[tuple[str, Module | Tensor]]:
    """Search an attribute's value. `within` has the ids of the containers around it."""
    if isinstance(value, _MEMBER_TYPES):
        yield path, value
    elif isinstance(value, (set, frozenset)):
        if any(isinstance(x, Module) or (is_tensor(x) and state.is_marked(x)) for x in value):
            raise ArgumentError(
                f"{path} holds a layer or a parameter in a set, whose order differs between runs",
                remedy="use a list or a dict, so that the state can be saved and loaded",
            )
    elif id(value) not in within:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if isinstance(item, _SEARCHED_TYPES):
                yield from _find_members(f"{path}.{key}", item, (*within, id(value)))
