"""The library's layers, whose rules also take their constructors' arguments."""

from __future__ import annotations

from mypy.types import Instance, Type

from gradten._rules.common.table import Rule
from gradten._rules.common.values import UNKNOWN
from gradten._rules.layers.parts import Made
from gradten.mypy import _library, _names, _types
from gradten.mypy._classes import constructor_of
from gradten.mypy._site import Site
from gradten.mypy._values import Object, for_rule


def holds_modules(type: Type) -> bool:
    return any(
        isinstance(member, Instance) and member.type.has_base(_names.MODULE)
        for member in _types.members(type)
    )


def settings(site: Site, rule: Rule[object], layer: Object) -> dict[str, object]:
    """What the layer was made with. If that is not known, no default can be assumed."""
    if layer.given is not None:
        return {name: _as_argument(value) for name, value in layer.given}
    info = site.build.info(layer.cls)
    constructor = constructor_of(info) if info else None
    return {name: UNKNOWN for name in constructor[1].arg_names if name} if constructor else {}


def _as_argument(value: object) -> object:
    if (
        isinstance(value, Object)
        and value.given is not None
        and value.cls.startswith(_names.LAYERS)
    ):
        given = tuple((name, for_rule(_as_argument(own))) for name, own in value.given)
        return Made(value.cls.rpartition(".")[2], given)
    return value


def run(site: Site, rule: Rule[object], layer: Object, arguments: dict[str, object]) -> object:
    keywords = settings(site, rule, layer) | arguments
    code = rule.function.__code__
    required = rule.parameters[: code.co_argcount - len(rule.function.__defaults__ or ())]
    return _library.run(site, rule, dict.fromkeys(required, UNKNOWN) | keywords)
