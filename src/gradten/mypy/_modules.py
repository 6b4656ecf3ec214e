"""`module(x)`: a call of its `forward`, or of each of a `Sequential`'s layers in turn."""

from __future__ import annotations

from mypy.subtypes import find_member
from mypy.types import AnyType, CallableType, FunctionLike, Instance, Type, get_proper_type
from mypy.typevars import fill_typevars_with_any

from gradten._rules.common.table import Rule
from gradten._rules.common.values import UNKNOWN, Repeated
from gradten._spec.spec import UNCHECKED, Spec
from gradten.mypy import _classes, _layers, _library, _names, _signatures, _strict
from gradten.mypy._classes import ITEMS
from gradten.mypy._operators import spliced
from gradten.mypy._site import Site
from gradten.mypy._typed_values import from_type
from gradten.mypy._values import Either, Object, join

_MAX_DEPTH = 16


def forward_of(module: Instance) -> FunctionLike | None:
    forward = get_proper_type(find_member("forward", module, module))
    return forward if isinstance(forward, FunctionLike) else None


class Modules:
    def __init__(self, site: Site, rules: dict[str, Rule[object]]) -> None:
        self._site = site
        self._rules = rules
        self._depth = 0

    def call(
        self,
        module: Object,
        signatures: list[CallableType],
        given: dict[str, object],
        declared: Type,
        inherited: bool = False,
    ) -> Type:
        """`signatures` are those of its `forward`; with `inherited`, of `super().forward`."""
        site = self._site
        levels = _classes.levels(site, module)[inherited:]
        owner = next((level for level in levels if "forward" in level.info.names), None)
        if owner is None or not _classes.is_library(owner.info):
            if not _signatures.is_about_tensors(signatures[0]):
                return declared
            return _signatures.merged(_signatures.call(site, signatures, given, module), declared)
        if owner.info.fullname == _names.SEQUENTIAL:
            result = self._fold(owner.obj.get(ITEMS), next(iter(given.values()), UNKNOWN))
            return self._type_of(result, declared)
        for level in levels:
            if _classes.is_library(level.info) and (
                rule := self._rules.get(f"nn.{level.info.name}")
            ):
                return _library.poured(site, _layers.run(site, rule, level.obj, given), declared)
        return declared

    def try_layers(self, sequential: object) -> None:
        if isinstance(sequential, Object):
            self._site.strict = False
            self._fold(sequential.get(ITEMS), UNCHECKED)

    def _type_of(self, result: object, declared: Type) -> Type:
        if isinstance(result, tuple) and not any(isinstance(item, Repeated) for item in result):
            return self._site.build.tuple([self._type_of(item, declared) for item in result])
        return self._site.build.tensor(result) if isinstance(result, Spec) else declared

    def _fold(self, layers: object, value: object) -> object:
        for layer in spliced(layers):
            if not isinstance(layer, Repeated):
                value = self._apply(layer, value)
                continue
            # Any number of them: the result must be what none, one and two have in common.
            once = self._apply(layer.item, value)
            if not _same_sizes(once, value):
                once = join((once, self._apply(layer.item, join((value, once)))))
                _strict.call(self._site, "Sequential", value, once)
            value = once
        return value

    def _apply(self, layer: object, value: object) -> object:
        """One layer on one argument."""
        site = self._site
        info = site.build.info(layer.cls) if isinstance(layer, Object) else None
        instance = fill_typevars_with_any(info) if info else None
        forward = forward_of(instance) if isinstance(instance, Instance) else None
        signature = forward.items[0] if forward else None
        result: object = UNKNOWN
        if (
            isinstance(layer, Object)
            and signature
            and signature.arg_names
            and self._depth < _MAX_DEPTH
        ):
            argument = UNCHECKED if value == UNKNOWN else value
            given = {signature.arg_names[0] or "0": argument}
            self._depth += 1
            declared = _library.erased(_signatures.erased(signature)).ret_type
            result = from_type(site, self.call(layer, [signature], given, declared))
            self._depth -= 1
        if result == UNKNOWN and isinstance(value, Spec):
            _strict.call(site, "Sequential", value, UNCHECKED)
            return UNCHECKED
        return result


def _same_sizes(a: object, b: object) -> bool:
    if not isinstance(a, Spec) or not isinstance(b, Spec):
        return a == b
    return [getattr(i, "size", i) for i in a.shape] == [getattr(i, "size", i) for i in b.shape]


def as_module(value: object, type: Instance) -> Object:
    """The object whose method mypy is calling, of which `value` is what the text says."""
    options = value.options if isinstance(value, Either) else (value,)
    same = [
        option
        for option in options
        if isinstance(option, Object) and option.cls == type.type.fullname
    ]
    return same[0] if same else Object(type.type.fullname)


def class_of(site: Site, value: object, declared: Type) -> Type:
    """The class of a module that the text identifies, where its type says only that it is one."""
    info = site.build.info(value.cls) if isinstance(value, Object) else None
    proper = get_proper_type(declared)
    vague = isinstance(proper, AnyType) or (
        isinstance(proper, Instance) and proper.type.fullname == _names.MODULE
    )
    return fill_typevars_with_any(info) if info and vague else declared
