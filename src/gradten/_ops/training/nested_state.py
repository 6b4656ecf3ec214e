"""Nested Python values as a state dict, which holds nothing but tensors.

Each tensor becomes an entry under its path. All else is JSON, whose bytes are one more entry. So
numbers keep every bit, and loading runs no code.
"""

from __future__ import annotations

import json
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.create.from_data import from_numpy
from gradten._ops.training import state_dicts
from gradten._spec import dtypes
from gradten.errors import StateError

VALUES = "python_values"
"""The key of the JSON entry, after the prefix."""

_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def encode_json(value: object) -> Tensor:
    return from_numpy(np.frombuffer(json.dumps(value).encode(), np.uint8).copy())


def decode_json(entry: object) -> Any:
    """The value that `encode_json` was given, or `None` if the entry is not of its making."""
    if not is_tensor(entry) or entry.dtype is not dtypes.uint8:
        return None
    try:
        return json.loads(entry.cpu().numpy().tobytes())
    except (ValueError, RecursionError):
        return None


def pack(tree: Mapping[str, object], prefix: str = "") -> dict[str, Tensor]:
    """The entries for `tree`, whose keys all start with `prefix`."""
    tensors: dict[str, Tensor] = {}
    layout = {key: _encode(value, str(key), tensors) for key, value in tree.items()}
    return {prefix + key: x for key, x in {**tensors, VALUES: encode_json(layout)}.items()}


def can_pack(value: object) -> bool:
    try:
        _encode(value, "", {})
    except (StateError, RecursionError):
        return False
    return True


def _encode(value: Any, path: str, tensors: dict[str, Tensor]) -> object:
    """A JSON scalar, or a list that starts with the kind of the value."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if is_tensor(value):
        while path in tensors or path == VALUES:
            path += "_"
        tensors[path] = value
        return ["tensor", path, value.dtype.__name__, list(value.shape), str(value.device)]
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biuf":
        shape = list(value.shape) if isinstance(value, np.ndarray) else None
        return ["numpy", value.dtype.name, shape, value.tolist()]
    if isinstance(value, dict):
        pairs = [
            (_encode(k, path, {}), _encode(x, f"{path}.{k}", tensors)) for k, x in value.items()
        ]
        if not any(map(is_tensor, value)):
            return ["Counter" if kind is Counter else "dict", pairs]
    elif kind is deque or kind in _SEQUENCES.values():
        items = [_encode(x, f"{path}.{i}", tensors) for i, x in enumerate(value)]
        return [kind.__name__, items, *([value.maxlen] if kind is deque else [])]
    elif kind is complex:
        return ["complex", value.real, value.imag]
    elif any(value is each for each in dtypes.BY_NAME.values()):
        return ["dtype", value.__name__]
    raise StateError(
        f"{path} is a {kind.__name__}, which cannot be saved",
        remedy="keep tensors, numbers and strings, alone or in lists, tuples and dicts",
    ).during("state_dict")


def unpack(
    owner: str,
    given: Mapping[str, Tensor],
    prefix: str = "",
    place: Callable[[Tensor, str, str], Tensor] = lambda x, path, device: x,
) -> dict[str, Any]:
    """The tree that was packed under `prefix`, with copies of the tensors in their saved dtypes.

    `place` may move each tensor. It is also told the tensor's path, and the device that it was on.
    """
    problems: list[state_dicts.Problem] = []

    def decode(item: Any) -> Any:
        match item:
            case ["tensor", path, dtype, shape, device]:
                x = given.get(prefix + path)
                if is_tensor(x) and list(x.shape) == shape:
                    return place(x.detach().to(dtypes.BY_NAME[dtype]).clone(), path, device)
                wrong = state_dicts.MISSING if x is None else f"must be a tensor of shape {shape}"
                return problems.append((prefix + path, wrong))
            case ["numpy", dtype, shape, numbers]:
                array = np.array(numbers, dtype)
                return array[()] if shape is None else array.reshape(shape)
            case ["dict" | "Counter" as kind, pairs]:
                entries = {decode(key): decode(x) for key, x in pairs}
                return entries if kind == "dict" else Counter(entries)
            case ["deque", items, most]:
                return deque(map(decode, items), most)
            case ["complex", real, imaginary]:
                return complex(real, imaginary)
            case ["dtype", name]:
                return dtypes.BY_NAME[name]
            case [kind, items]:
                return _SEQUENCES[kind](map(decode, items))
        return item

    tree, key = {}, prefix + VALUES
    try:
        tree = {name: decode(item) for name, item in decode_json(given.get(key)).items()}
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        problems.append((key, "is damaged" if key in given else state_dicts.MISSING))
    state_dicts.refuse(owner, problems)
    return tree
