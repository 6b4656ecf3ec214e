"""Saving and loading options and state of any plain type, as a user's optimiser has them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from gradten._core.storage import is_tensor
from gradten._ops.training import nested_state, state_dicts
from gradten._tensor import Tensor
from gradten.optim._name_matching import SavedOrder
from gradten.optim._parameters import Group

Loaded: TypeAlias = tuple[list[Group], dict[Any, Any]]
"""The options for each group, and the optimiser's new `state`."""

EXTRA = "extra."
"""The prefix of these entries in the state of a fused optimiser."""

_NOT_OPTIONS = "params", "name"


def pack(groups: list[Group], state: Mapping[Any, Any], prefix: str = "") -> dict[str, Tensor]:
    """The entries of a state dict. An option such as a function is left to the constructor."""
    parameters = [p for group in groups for p in group["params"]]
    tree = {
        "param_groups": [
            {k: x for k, x in group.items() if k not in _NOT_OPTIONS and nested_state.can_pack(x)}
            for group in groups
        ],
        "state": {number: state[p] for number, p in enumerate(parameters) if p in state},
        "shared": {key: value for key, value in state.items() if not is_tensor(key)},
        "sizes": [len(group["params"]) for group in groups],
        "parameters": [(list(p.shape), p.dtype, str(p.device)) for p in parameters],
    }
    return nested_state.pack(tree, prefix)


def unpack(
    owner: str,
    groups: list[Group],
    given: Mapping[str, Tensor],
    match: SavedOrder,
    prefix: str = "",
) -> Loaded:
    """Read what `pack` gave. A tensor that had its parameter's dtype or device has them again."""
    parameters = [p for group in groups for p in group["params"]]
    by_number = dict(zip(match.parameters, parameters, strict=True))
    devices: dict[Tensor, tuple[str, str]] = {}

    def note_device(x: Tensor, path: str, device: str) -> Tensor:
        devices[x] = path, device
        return x

    tree = nested_state.unpack(owner, given, prefix, note_device)
    problems = list(match.problems)
    sizes = {
        number: len(group["params"]) for number, group in zip(match.groups, groups, strict=True)
    }
    if tree.keys() != {"param_groups", "state", "shared", "sizes", "parameters"}:
        problems.append((prefix + nested_state.VALUES, "is not that of an optimiser"))
    elif tree["sizes"] != (wanted := [size for _, size in sorted(sizes.items())]):
        problems.append(("param_groups", f"have {tree['sizes']} parameters, not {wanted}"))
    else:
        for number, p in by_number.items():
            if (shape := tree["parameters"][number][0]) != list(p.shape):
                reason = f"is for a parameter of shape {shape}, not {list(p.shape)}"
                problems.append((f"{prefix}state.{number}", reason))
    state_dicts.refuse(owner, problems)
    for x, (path, device) in devices.items():
        part, _, rest = path.partition(".")
        number = int(rest.partition(".")[0]) if part == "state" else match.parameters[0]
        p, (_, old_dtype, old_device) = by_number[number], tree["parameters"][number]
        dtype = p.dtype if x.dtype is old_dtype and x.shape == p.shape else x.dtype
        moved = x.to(dtype, p.device if device == old_device or device != "cpu" else "cpu")
        x._meta, x._value = moved._meta, moved._value  # Only `tree` holds this new tensor.
    state = {by_number[number]: kept for number, kept in tree["state"].items()}
    return [tree["param_groups"][number] for number in match.groups], tree["shared"] | state


def read_option(x: Tensor) -> Any:
    """The value of a fused optimiser's option, from its entry."""
    return tuple(x.tolist()) if x.ndim else x.item()
