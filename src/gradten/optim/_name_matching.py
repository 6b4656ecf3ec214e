"""Finding the saved state of each parameter by its name, where the order may have changed."""

import json
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain
from typing import NamedTuple, TypeAlias

from gradten._ops.training.nested_state import decode_json
from gradten._ops.training.state_dicts import Problem
from gradten._tensor import Tensor

NAMES = "param_names"

Names: TypeAlias = Sequence[Sequence[str]]
"""The names of each group's parameters. A parameter without a name has an empty one."""

_TO_MATCH_BY_ORDER = f"to match by order, delete the entry {NAMES}"


class SavedOrder(NamedTuple):
    """The number under which each of an optimiser's groups and parameters was saved."""

    groups: list[int]
    parameters: list[int]
    problems: list[Problem]


def _decode_names(entry: object) -> Names | None:
    names = decode_json(entry)
    is_nested = isinstance(names, list) and all(isinstance(group, list) for group in names)
    return names if is_nested and all(isinstance(name, str) for name in chain(*names)) else None


def fingerprints(names: Names) -> list[int]:
    """A number for each group, which does not depend on the order of its parameters."""
    return [zlib.crc32(json.dumps(sorted(group)).encode()) for group in _strip_common_path(names)]


def find_positions(current: Sequence[object], saved: Sequence[object]) -> list[int] | None:
    """The index of each item in `saved`, or `None` if the items differ. Ties keep their order."""
    if Counter(current) != Counter(saved):
        return None
    found: dict[object, list[int]] = {}
    for place in reversed(range(len(saved))):
        found.setdefault(saved[place], []).append(place)
    return [found[item].pop() for item in current]


def match(current: Names, state_dict: Mapping[str, Tensor], given_by_user: bool) -> SavedOrder:
    """Match the current parameters with the saved ones by name, or else by order.

    Names that were `given_by_user` must agree with the saved names. Other names are paths in a
    module, which change when the module is wrapped in another. So different paths are accepted,
    unless they show that a parameter has moved.
    """
    flat = [*chain(*current)]
    by_order = SavedOrder(list(range(len(current))), list(range(len(flat))), [])
    if NAMES not in state_dict:
        return by_order
    if (saved := _decode_names(state_dict[NAMES])) is None:
        return by_order._replace(problems=[(NAMES, "is no list of names")])
    found = _match_by_name(current, saved)
    if found is None and not given_by_user:
        found = _match_by_name(_strip_common_path(current), _strip_common_path(saved))
    if found is not None:
        return found
    before = [*chain(*saved)]
    known, wanted = set(before) - {""}, set(flat) - {""}
    both = known & wanted
    moved = {x for a, b in zip(flat, before, strict=False) if a != b for x in (a, b) if x in both}
    if given_by_user and known and known != wanted:
        reason = f"lacks {_abridge(wanted - known)}, and has {_abridge(known - wanted)} instead"
    elif moved:
        reason = f"has {_abridge(moved)} in another place or group"
    else:
        return by_order
    return by_order._replace(problems=[(NAMES, f"{reason}; {_TO_MATCH_BY_ORDER}")])


def _match_by_name(current: Names, saved: Names) -> SavedOrder | None:
    groups = find_positions(fingerprints(current), fingerprints(saved))
    if groups is None:
        return None
    starts, parameters = [0, *accumulate(map(len, saved))], []
    for group, number in zip(current, groups, strict=True):
        if (within := find_positions(group, saved[number])) is None:
            return None
        parameters += [starts[number] + place for place in within]
    return SavedOrder(groups, parameters, [])


def _strip_common_path(names: Names) -> Names:
    """The names without the path of a module that holds them all."""
    shared = len(os.path.commonprefix([name.split(".")[:-1] for name in chain(*names)]))  # noqa: RUF071
    return [[name.split(".", shared)[-1] for name in group] for group in names]


def _abridge(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:5]) + ", ..." * (len(ordered) > 5) or "nothing"
