"""A module as a function of its state."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from types import MemberDescriptorType
from typing import Any, NamedTuple

import gradten as gt
from gradten._core.aliases import SAME, view
from gradten._core.autograd import Recording
from gradten._core.boundary import during, public
from gradten._core.dispatch import require_tensor
from gradten._core.storage import is_tensor
from gradten._ops.training import state
from gradten._rules import transforms as rules
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._module import Module, require_module
from gradten.nn._searching import members_of


class _Slot(NamedTuple):
    """Where a module holds the tensor `held`: under `name`, which may lead into a container."""

    owner: Module
    name: str
    held: Tensor | None


def _slots(module: Module, prefix: str, above: tuple[int, ...]) -> Iterator[tuple[str, _Slot]]:
    """Each tensor under each of its paths, and each attribute that is `None`, as a bias may be."""
    above = (*above, id(module))
    for name, value in vars(module).items():
        if value is None:
            yield prefix + name, _Slot(module, name, None)
    for name, member in members_of(module):
        if not isinstance(member, Module):
            yield prefix + name, _Slot(module, name, member)
        elif id(member) not in above:
            yield from _slots(member, f"{prefix}{name}.", above)


def _merged(dicts: object) -> dict[str, tuple[Any, Tensor]]:
    """Each given tensor by its path, with the dict that it is in."""
    found: dict[str, tuple[Any, Tensor]] = {}
    for each in dicts if isinstance(dicts, tuple | list) else (dicts,):
        if not isinstance(each, Mapping):
            raise ArgumentError(
                f"the state must be a dict or a tuple of dicts, got {type(each).__name__}",
                remedy="pass dict(module.named_parameters()), or a dict with such keys",
            )
        for path, x in each.items():
            require_tensor(x, repr(path))
            if path in found:
                raise ArgumentError(f"{path!r} is in more than one of the dicts")
            found[path] = each, x
    return found


def _sources(
    slots: Mapping[str, _Slot], given: Mapping[str, Tensor], tie_weights: bool
) -> dict[str, str]:
    """For each path to replace, the given path whose tensor it gets."""
    sources = {path: path for path in given}
    if not tie_weights:
        return sources
    by_identity: dict[int, str] = {}
    for path, x in given.items():
        if (held := slots[path].held) is not None:
            other = by_identity.setdefault(state.identity(held), path)
            if given[other] is not x and not _are_snapshots_of_one(given[other], x):
                raise ArgumentError(
                    f"{other!r} and {path!r} are tied, but are given different tensors",
                    remedy="give one of them, or pass tie_weights=False",
                )
    for path, (_, _, held) in slots.items():
        if held is not None and state.identity(held) in by_identity:
            sources[path] = by_identity[state.identity(held)]
    return sources


def _are_snapshots_of_one(a: Tensor, b: Tensor) -> bool:
    """Whether two constants have the same array, as tied entries of a state dict do."""
    return a._value.data is b._value.data and not (a.requires_grad or b.requires_grad)


def _in_role_of(held: Tensor | None, x: Tensor) -> Tensor:
    """A view of `x` that `parameters()` or `buffers()` lists, as it does `held`."""
    if held is None or x._meta.sparse or not (state.is_trainable(held) or state.is_buffer(held)):
        return x
    with Recording(True):
        alias = view(SAME, (x,))
    if alias._meta.can_gain_gradient and not state.is_buffer(held):
        # As a frozen parameter does, it keeps the gradient in its type.
        alias._meta = alias._meta.with_gradient
    vars(alias._value)["is_buffer" if state.is_buffer(held) else "is_parameter"] = True
    alias._value.stands_in = True
    return alias


def _replace_within(nest: Any, new: Mapping[int, Tensor], undo: ExitStack, seen: set[int]) -> Any:
    """`nest` with the tensors that `new` has by address. Only a tuple is made anew."""
    if is_tensor(nest):
        return new.get(id(nest), nest)
    if not isinstance(nest, tuple | list | deque | dict) or id(nest) in seen:
        return nest
    entries = list(nest.items() if isinstance(nest, dict) else enumerate(nest))
    items = [_replace_within(item, new, undo, seen | {id(nest)}) for _, item in entries]
    changes = [(key, old, x) for (key, old), x in zip(entries, items, strict=True) if x is not old]
    if isinstance(nest, tuple):
        return getattr(nest, "_make", tuple)(items) if changes else nest
    for key, old, x in changes:
        nest[key] = x
        undo.callback(nest.__setitem__, key, old)
    return nest


def _attribute_names(module: Module) -> list[str]:
    slots = [
        name
        for cls in type(module).__mro__
        if "__slots__" in vars(cls)
        for name, slot in vars(cls).items()
        if isinstance(slot, MemberDescriptorType) and hasattr(module, name)
    ]
    return [*slots, *vars(module)]


def _install(replacements: Iterable[tuple[_Slot, Tensor]], undo: ExitStack) -> None:
    """Put each tensor in its slot, without the module's own checks of assignments."""

    def set_attribute(owner: Module, name: str, value: object) -> None:
        undo.callback(object.__setattr__, owner, name, getattr(owner, name))
        object.__setattr__(owner, name, value)

    contained: dict[int, tuple[Module, dict[int, Tensor]]] = {}
    for (owner, name, held), x in replacements:
        if name in vars(owner):
            set_attribute(owner, name, x)
        else:
            contained.setdefault(id(owner), (owner, {}))[1][id(held)] = x
    for owner, new in contained.values():
        for name in _attribute_names(owner):
            old = getattr(owner, name)
            if (changed := _replace_within(old, new, undo, set())) is not old:
                set_attribute(owner, name, changed)


@public
def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)`, with the given tensors in place of those under the same paths.

    `args` is a tuple, or else the only argument. A write to a buffer lands in the given tensor.
    With `tie_weights`, a tensor replaces all that are tied to its path. With `strict`, every
    parameter and buffer must be given. Afterwards the module has its own tensors again.

    >>> state = {"weight": gt.ones(1, 2), "bias": gt.zeros(1)}
    >>> gt.func.functional_call(gt.nn.Linear(2, 1), state, gt.tensor([3.0, 4.0])).tolist()
    [7.0]
    """
    require_module(module, "functional_call")
    with during("functional_call"):
        given = _merged(parameter_and_buffer_dicts)
        slots = dict(_slots(module, "", ()))
        for path in [path for path in given if path not in slots][:1]:
            known = [path for path, slot in slots.items() if slot.held is not None]
            raise rules.unknown_path(type(module).__name__, path, known)
        sources = _sources(slots, {path: x for path, (_, x) in given.items()}, tie_weights)
        for path, source in sources.items():
            _check_rank(path, slots[path], given[source][1])
        if strict:
            _require_all(slots, sources)
    stand_ins = {
        path: _in_role_of(slots[path].held, given[path][1]) for path in set(sources.values())
    }
    arguments = () if args is None else args if isinstance(args, tuple) else (args,)
    with ExitStack() as undo:
        _install([(slots[path], stand_ins[source]) for path, source in sources.items()], undo)
        result = module(*arguments, **(kwargs or {}))
        # As in PyTorch, a tensor that the module assigns to a given path goes into the given dict.
        for path, x in stand_ins.items():
            if (now := vars(slots[path].owner).get(slots[path].name, x)) is not x:
                given[path][0][path] = now
    return result


def _check_rank(path: str, slot: _Slot, x: Tensor) -> None:
    owner, name, held = slot
    is_layer = type(owner)._library_class is type(owner) and name in vars(owner)
    if is_layer and held is not None and held.ndim != x.ndim:
        rules.check_stand_in(path, x._meta.spec, type(owner).__name__, held._meta.spec)


def _require_all(slots: Mapping[str, _Slot], sources: Mapping[str, str]) -> None:
    missing = [
        path
        for path, (_, _, x) in slots.items()
        if path not in sources and x is not None and (state.is_trainable(x) or state.is_buffer(x))
    ]
    if missing:
        raise ArgumentError(
            f"no tensor is given for {', '.join(map(repr, missing))}",
            remedy="add those, or pass strict=False to use the module's own",
        )


@public
def stack_module_state(models: Iterable[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like modules, each stacked along a new first dim.

    The stacked parameters are new leaves, which an optimiser can train. `vmap` of `functional_call`
    over them runs all the modules at once.

    >>> parameters, _ = gt.func.stack_module_state([gt.nn.Linear(2, 3) for _ in range(5)])
    >>> parameters["weight"].shape
    (5, 3, 2)
    """
    models = list(models)
    for model in models:
        require_module(model, "stack_module_state")
    with during("stack_module_state"):
        if not models:
            raise ArgumentError("there are no models")
        for index, model in enumerate(models):
            if type(model) is not type(models[0]):
                kinds = f"{type(models[0]).__name__} and {type(model).__name__}"
                raise ArgumentError(f"models 0 and {index} are of different classes: {kinds}")
            if model.training != models[0].training:
                raise ArgumentError(
                    f"only one of models 0 and {index} is in training mode",
                    remedy="call train() or eval() on all of them",
                )
        parameters = _stack([dict(model.named_parameters()) for model in models])
        return parameters, _stack([dict(model.named_buffers()) for model in models])


def _stack(states: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    for index, each in enumerate(states):
        for path in [*(each.keys() ^ states[0].keys())][:1]:
            raise ArgumentError(f"only one of models 0 and {index} has {path!r}")
    stacked = {}
    for path in states[0]:
        parts = [each[path] for each in states]
        if len({x.requires_grad for x in parts}) > 1:
            raise ArgumentError(
                f"{path!r} is frozen in only some of the models", remedy="freeze it in all or none"
            )
        whole = gt.stack([x.detach() for x in parts])
        stacked[path] = gt.parameter(whole) if parts[0].requires_grad else whole
    return stacked
