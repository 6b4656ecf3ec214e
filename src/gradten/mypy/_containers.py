"""Lists and dicts whose item type mypy took from their first tensor or module.

Putting another one in is no mistake. The item type widens instead.
"""

from __future__ import annotations

from mypy.nodes import Expression, IndexExpr, NameExpr, OperatorAssignmentStmt
from mypy.nodes import Var as Variable
from mypy.plugin import MethodContext
from mypy.typeops import make_simplified_union
from mypy.types import CallableType, Instance, TupleType, Type, UnionType, get_proper_type

from gradten._spec.spec import Spec
from gradten.mypy import _layers, _names, _private, _types
from gradten.mypy._arguments import receiver_of
from gradten.mypy._site import Site
from gradten.mypy._values import is_loose, join

_ONE = ("append", "appendleft", "insert", "__setitem__", "setdefault")
_SEVERAL = ("extend", "update", "__iadd__")
_CLASSES = (
    "builtins.list",
    "builtins.dict",
    "collections.deque",
    _names.MODULE_LIST,
    _names.MODULE_DICT,
)
METHODS = {f"{cls}.{method}" for cls in _CLASSES for method in (*_ONE, *_SEVERAL)}


def _item(container: Type) -> Type | None:
    proper = get_proper_type(container)
    return proper.args[-1] if isinstance(proper, Instance) and proper.args else None


def _receiver(site: Site, method: str) -> Expression | None:
    place = site.context
    if isinstance(place, OperatorAssignmentStmt):
        return place.lvalue
    return place.base if isinstance(place, IndexExpr) else receiver_of(place, method)


def is_inferred(site: Site, container: Type, method: str) -> bool:
    """Whether the container holds tensors, or modules of a class that nobody has declared."""
    item = _item(container)
    if item is None or not _layers.holds_modules(item):
        return _types.has_kinds(item, records=True)
    node = getattr(_receiver(site, method), "node", None)
    return node.is_inferred if isinstance(node, Variable) else True


def opened(site: Site, signature: CallableType) -> CallableType:
    """The method's signature, for any tensor or module."""
    module = site.build.info(_names.MODULE)

    def any_item(type: Type) -> Type:
        proper = get_proper_type(type)
        if module and _layers.holds_modules(type):
            return UnionType([*_types.members(type), Instance(module, [])])
        if isinstance(proper, Instance) and not _types.as_tensor(proper):
            return proper.copy_modified(args=[any_item(argument) for argument in proper.args])
        return _types.erase(type)

    return signature.copy_modified(arg_types=[any_item(type) for type in signature.arg_types])


def widen(site: Site, context: MethodContext, method: str) -> Type:
    container, old = get_proper_type(context.type), _item(context.type)
    added = next((types[0] for types in reversed(context.arg_types) if types), None)
    new = _item(added) if added and method in _SEVERAL else added
    if not isinstance(container, Instance) or old is None or new is None:
        return context.default_return_type
    item, receiver = _joined(site, old, new), _receiver(site, method)
    holders: list[Type] = [container]
    if isinstance(receiver, NameExpr) and isinstance(node := receiver.node, Variable) and node.type:
        holders += [node.type, *site.checker.narrowings(node)]
    for holder in [member for type in holders for member in _types.members(type)]:
        if (
            isinstance(holder, Instance)
            and holder.type is container.type
            and holder.args[-1] == old
        ):
            _private.replace_arguments(holder, [*holder.args[:-1], item])
    return container if method == "__iadd__" else context.default_return_type


def _joined(site: Site, old: Type, new: Type) -> Type:
    own, other = get_proper_type(old), get_proper_type(new)
    if (
        isinstance(own, TupleType)
        and isinstance(other, TupleType)
        and len(own.items) == len(other.items)
    ):
        return own.copy_modified(
            items=[_joined(site, a, b) for a, b in zip(own.items, other.items, strict=True)]
        )
    if _layers.holds_modules(old):
        return make_simplified_union([old, new]) if _layers.holds_modules(new) else old
    tensor = _types.as_tensor(old)
    if tensor is None:
        return _types.erase(old)
    if _types.is_declared(tensor):
        return old
    tensors = [tensor, *filter(None, map(_types.as_tensor, _types.members(new)))]
    specs = [site.spec_of(part) for part in tensors]
    spec = join(specs, site.zeroable) if len(tensors) > 1 else Spec()
    if spec == specs[0] or not isinstance(spec, Spec):
        return old
    result = site.build.tensor(spec)
    return (
        _types.unaccounted(result) if is_loose(spec) and not any(map(is_loose, specs)) else result
    )
