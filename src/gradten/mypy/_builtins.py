"""Python's own operators and functions, where their declared types would lose a tensor."""

from __future__ import annotations

from itertools import chain

from mypy.nodes import Expression, StrExpr
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import AnyType, Instance, TupleType, Type, UnionType, get_proper_type

from gradten._rules.common.table import load_rules
from gradten._spec.spec import UNCHECKED, Spec
from gradten.mypy import _layers, _library, _types
from gradten.mypy._arguments import receiver_of
from gradten.mypy._evaluate import Evaluator
from gradten.mypy._modules import class_of
from gradten.mypy._site import Site
from gradten.mypy._typed_values import from_type
from gradten.mypy._values import is_loose, items_of, join

POWERS = {f"builtins.{cls}.{op}" for cls in ("int", "float") for op in ("__pow__", "__rpow__")}
EQUALITIES = {
    f"builtins.{cls}.__{name}__": name for cls in ("bool", "int", "float") for name in ("eq", "ne")
}


def equality(name: str, site: Site, call: MethodContext) -> Type:
    """`0 == x` is a tensor, although an int compares with anything."""
    if not call.arg_types[0] or not any(
        map(_types.as_tensor, _types.members(call.arg_types[0][0]))
    ):
        return call.default_return_type
    return _library.operator_call(site, call, load_rules()[name], _types.unchecked())


def iterated(site: Site, call: FunctionContext) -> Type:
    """mypy sees a tensor as an iterable of bare tensors, and a `Sequential` as one of `Module`s."""
    result = get_proper_type(call.default_return_type)
    given = zip(chain(*call.args), chain(*call.arg_types), strict=True)
    ours = {
        index: expression
        for index, (expression, type) in enumerate(given)
        if _types.as_tensor(type) or _layers.holds_modules(type)
    }
    if not ours or not isinstance(result, Instance) or len(result.args) != 1:
        return result

    def refined(index: int, type: Type) -> Type:
        item = join(items_of(Evaluator(site).items(ours[index]))) if index in ours else None
        return (
            _library.poured(site, item, type)
            if isinstance(item, Spec)
            else class_of(site, item, type)
        )

    item = get_proper_type(result.args[0])
    if isinstance(item, TupleType):
        items = [refined(index, type) for index, type in enumerate(item.items)]
        return result.copy_modified(args=[item.copy_modified(items=items)])
    return result.copy_modified(args=[refined(0, item)])


def power(fullname: str, site: Site, call: MethodContext) -> Type:
    """typeshed makes `d ** -0.5` an `Any`, which would make a tensor times it `Any` too."""
    if not site.uses_tensors or not isinstance(get_proper_type(call.default_return_type), AnyType):
        return call.default_return_type
    operands = [get_proper_type(type) for type in (call.type, *call.arg_types[0])]
    names = {type.type.fullname if isinstance(type, Instance) else "" for type in operands}
    if not names <= {"builtins.int", "builtins.float"}:
        return call.default_return_type
    return site.build.instance("builtins.float" if "builtins.float" in names else "builtins.int")


def converted(site: Site, call: FunctionContext) -> Type:
    """`float(x)` and `int(x)` need one element."""
    _require_one_element(site, [*chain(*call.args)][:1])
    return call.default_return_type


def formatted(site: Site, call: MethodContext) -> Type:
    """So does `f"{x:.3f}"`, which mypy reads as `"{:{}}".format(x, ".3f")`."""
    template = receiver_of(call.context, "format")
    match template, [*chain(*call.args)]:
        case StrExpr(value="{:{}}"), [value, StrExpr(value=form)] if form:
            _require_one_element(site, [value])
    return call.default_return_type


def _require_one_element(site: Site, expressions: list[Expression]) -> None:
    for expression in expressions:
        type = site.checker.type_of(expression)
        if type and all(map(_types.as_tensor, _types.members(type))):
            site.strict = False
            _library.run(site, load_rules()["item"], {"input": Evaluator(site).value(expression)})


def summed(site: Site, call: FunctionContext) -> Type:
    """The sum of no tensors would be 0, but nobody means that."""
    tensors = [own for own in _types.members(call.default_return_type) if _types.as_tensor(own)]
    if not tensors:
        return call.default_return_type
    spec = from_type(site, UnionType.make_union(tensors))
    # Items of different shapes broadcast, and mypy's join of them says nothing of that.
    return _library.poured(
        site, spec if isinstance(spec, Spec) and not is_loose(spec) else UNCHECKED, tensors[0]
    )


FUNCTIONS = {
    "builtins.sum": summed,
    **dict.fromkeys(["builtins.int", "builtins.float"], converted),
    **{
        f"builtins.{name}": iterated
        for name in ("zip", "enumerate", "list", "tuple", "iter", "reversed")
    },
}
