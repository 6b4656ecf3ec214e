"""Values as text, which is how they are kept in types and so in mypy's cache."""

from __future__ import annotations

import json
from dataclasses import fields
from functools import lru_cache
from typing import Any

from gradten._rules.common.values import UNKNOWN, Entries, Repeated, Unknown
from gradten._spec import dtypes
from gradten._spec.sizes import Extremum, Poly, Quotient, Var
from gradten.mypy._values import Either, Object, Test

_RECORDS: dict[str, Any] = {
    cls.__name__: cls
    for cls in (Var, Poly, Quotient, Extremum, Repeated, Entries, Object, Either, Test)
}
_TYPES: dict[str, type | None] = {cls.__name__: cls for cls in (bool, int, float, str)}


def dumps(value: object) -> str:
    """What has no text form, such as a tensor, comes back as unknown."""
    return json.dumps(_plain(value), separators=(",", ":"))


@lru_cache(1 << 14)
def dumps_size(size: Poly) -> str:
    return dumps(size)


@lru_cache(1 << 14)
def loads(text: str) -> object:
    return _value(json.loads(text))


def _plain(value: object) -> object:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, frozenset):
        return {"dtypes": sorted(dtype.__name__ for dtype in value)}
    if isinstance(value, Unknown) and value.type:
        return {"type": value.type.__name__}
    if isinstance(value, Repeated):
        value = Repeated(value.item)
    name = type(value).__name__
    if name not in _RECORDS:
        return {}
    return {name: [_plain(getattr(value, field.name)) for field in fields(_RECORDS[name])]}


def _value(plain: Any) -> object:
    if isinstance(plain, list):
        return tuple(map(_value, plain))
    if not isinstance(plain, dict):
        return plain
    for name, content in plain.items():
        if name == "dtypes":
            return frozenset(dtypes.BY_NAME[item] for item in content)
        if name == "type":
            return Unknown(_TYPES.get(content))
        return _RECORDS[name](*map(_value, content))
    return UNKNOWN
