"""A notebook's live values. The kernel describes each as JSON, in a call of `_names.LIVE`."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any

from mypy.nodes import CallExpr, StrExpr
from mypy.plugin import FunctionContext
from mypy.typeops import make_simplified_union
from mypy.types import AnyType, Type, TypeOfAny
from mypy.typevars import fill_typevars_with_any

from gradten._rules.common.values import UNKNOWN, Entries, Repeated
from gradten._spec import dtypes
from gradten._spec.kinds import Dense, Sparse, parse_device
from gradten._spec.spec import Axis, Spec
from gradten.mypy._site import Site
from gradten.mypy._values import Live, Object, join, nested


@lru_cache(1024)
def _loads(text: str) -> Any:
    return json.loads(text)


def _description(call: object) -> Any:
    text = call.args[0] if isinstance(call, CallExpr) and call.args else None
    return _loads(text.value) if isinstance(text, StrExpr) else {}


def value(call: CallExpr) -> object:
    return _value(_description(call))


def result(site: Site, context: FunctionContext) -> Type:
    return _type(site, [_description(context.context)])


def _value(plain: Any) -> object:
    match plain:
        case {"tensor": [gradient, sparse, device, dtype, dims]}:
            allowed = dtypes.only(dtypes.BY_NAME[dtype]) if dtype else dtypes.FLOATS
            shape = tuple(Axis(name, size) for name, size in dims)
            layout = Sparse if sparse else Dense
            return Spec(gradient, layout, device and parse_device(device), allowed, shape)
        case {"array": shape}:
            return Live("numpy.ndarray", attributes=(("shape", tuple(shape)),))
        case {"dtype": name}:
            return dtypes.only(dtypes.BY_NAME[name])
        case {"device": name}:
            return parse_device(name)
        case {"tuple": items} | {"list": items}:
            return tuple(nested(_value(item)) for item in items)
        case {"some": items}:
            return Repeated(join(map(_value, items)))
        case {"dict": pairs}:
            return Entries(_pairs(pairs))
        case {"object": cls, "given": given, "attributes": attributes, "words": words}:
            arguments = None if given is None else _pairs(given)
            return Live(cls, arguments, _pairs(attributes), tuple(words.items()))
        case {"object": cls}:
            return Object(cls)
        case dict():
            return UNKNOWN
    return plain


def _pairs(pairs: list[list[Any]]) -> tuple[tuple[Any, object], ...]:
    return tuple((key, _value(item)) for key, item in pairs)


def _type(site: Site, options: list[Any]) -> Type:
    """What some values have in common."""
    build, anything = site.build, AnyType(TypeOfAny.special_form)
    kinds = {
        next(iter(own), "") if isinstance(own, dict) else type(own).__name__ for own in options
    }
    kind = kinds.pop() if len(kinds) == 1 else ""
    if kind in ("bool", "int", "float", "str"):
        return build.instance(f"builtins.{kind}")
    parts = [own[kind] for own in options if isinstance(own, dict) and kind]
    if kind == "tensor" and isinstance(spec := join(map(_value, options)), Spec):
        return build.tensor(spec)
    if kind == "tuple" and len(set(map(len, parts))) == 1:
        return build.tuple([_type(site, list(column)) for column in zip(*parts, strict=True)])
    if kind in ("list", "some"):
        return build.instance("builtins.list", _type(site, [x for part in parts for x in part]))
    if kind == "batches":
        return build.instance("gradten.data.Batches", _type(site, parts))
    if kind == "dict":
        items = [item for part in parts for _, item in part]
        return build.instance("builtins.dict", anything, _type(site, items))
    if kind == "device" and len(set(parts)) == 1:
        return build.kind("CPU") if parts[0] == "cpu" else build.kind("CUDA", anything)
    if kind == "array" and len(options) == 1:
        shape = build.tuple([build.instance("builtins.int")] * len(parts[0]))
        return build.instance("numpy.ndarray", shape, anything)
    if kind == "object":
        classes = [info for name in dict.fromkeys(parts) if (info := build.info(name))]
        if len(classes) == len(set(parts)):
            return make_simplified_union([fill_typevars_with_any(info) for info in classes])
    return anything


def sized(array: Spec, value: object) -> Spec:
    """The spec of a NumPy array, with the sizes of a live one."""
    shape = dict(value.attributes).get("shape") if isinstance(value, Live) else None
    return array.shaped(Axis(None, size) for size in shape) if isinstance(shape, tuple) else array
