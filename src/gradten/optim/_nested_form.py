"""PyTorch's form of an optimiser's state, with the two entries "state" and "param_groups".

A state dict here is flat, so that it can be saved. But subclasses that are written for PyTorch read
those two entries, and give them to `load_state_dict`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NoReturn

from gradten._ops.training import nested_state, state_dicts
from gradten._spec.kinds import Device
from gradten._tensor import Tensor
from gradten._transforms.nests import map_tensors
from gradten.errors import StateError
from gradten.optim import _open_state
from gradten.optim._parameters import Group

KEYS = "state", "param_groups"
_FUSED_ENTRY = re.compile(r"(state|param_groups)\.(\d+)\.([^.]+)")


class OptimizerState(dict[str, Any]):
    """A flat state dict, from which PyTorch's two entries can be read as well."""

    def __missing__(self, key: str) -> Any:
        if key not in KEYS:
            raise KeyError(key)
        state, groups = _unflatten(self)
        if key == "state":
            return _ReadOnly(
                {k: _ReadOnly(x) if isinstance(x, dict) else x for k, x in state.items()}
            )
        return tuple(map(_ReadOnly, groups))


class _ReadOnly(dict[Any, Any]):
    """A part of the nested form. That is made anew at each reading, so a change would be lost."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise StateError(
            'the "state" and "param_groups" of a state dict can only be read',
            remedy="load the state, and then change optimizer.state or optimizer.param_groups",
        )

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return dict, (dict(self),)


def _unflatten(flat: Mapping[str, Any]) -> tuple[dict[Any, Any], list[Group]]:
    parts: dict[str, dict[int, dict[str, Any]]] = {key: {} for key in KEYS}
    is_open = nested_state.VALUES in flat
    for key, x in () if is_open else flat.items():
        if found := _FUSED_ENTRY.fullmatch(key):
            value = x if found[1] == "state" else _open_state.read_option(x)
            parts[found[1]].setdefault(int(found[2]), {})[found[3]] = value
    groups = [group for _, group in sorted(parts["param_groups"].items())]
    sizes = [group.pop("size") for group in groups]
    state: dict[Any, Any] = {n: x for n, x in parts["state"].items() if len(x) > 1 or x["step"]}
    prefix = "" if is_open else _open_state.EXTRA
    if prefix + nested_state.VALUES in flat:
        tree = nested_state.unpack("an optimiser", flat, prefix)
        sizes, added = tree["sizes"], tree["param_groups"]
        groups = added if is_open else [a | b for a, b in zip(groups, added, strict=True)]
        state |= {n: state[n] | x if n in state else x for n, x in tree["state"].items()}
        state |= tree["shared"]
    ends = pairwise(accumulate(sizes, initial=0))
    return state, [g | {"params": list(range(*at))} for g, at in zip(groups, ends, strict=True)]


def read(owner: str, groups: list[Group], given: Mapping[str, Any]) -> _open_state.Loaded:
    """The options and state in PyTorch's form, matched by order, and moved to the right devices."""
    state, saved = (OptimizerState(given)[key] for key in KEYS)
    wanted = [len(group["params"]) for group in groups]
    if not isinstance(saved, list | tuple) or not all(isinstance(g, dict) for g in saved):
        state_dicts.refuse(owner, [("param_groups", "must be a list of dicts")])
    if (sizes := [len(group.get("params", ())) for group in saved]) != wanted:
        state_dicts.refuse(owner, [("param_groups", f"have {sizes} parameters, not {wanted}")])
    if not isinstance(state, dict) or not nested_state.can_pack(list(state.values())):
        reason = "must be a dict of plain values and of gradten's tensors; see gt.from_torch"
        state_dicts.refuse(owner, [("state", reason)])
    numbers, parameters = (
        [x for group in each for x in group["params"]] for each in (saved, groups)
    )
    by_number, loaded = dict(zip(numbers, parameters, strict=True)), {}
    for key, kept in state.items():
        p = by_number.get(key)
        device = parameters[0].device if p is None else p.device
        copied = map_tensors(partial(_copy_to, device), kept)
        loaded[key if p is None else p] = copied
    options = [{k: x for k, x in g.items() if k not in ("params", "param_names")} for g in saved]
    return options, loaded


def _copy_to(device: Device, x: Tensor) -> Tensor:
    return x.detach().to(device).clone()
