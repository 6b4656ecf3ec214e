"""Calls of the library's operations: each runs the rule that the run time will run."""

from __future__ import annotations

from collections.abc import Iterator

from mypy.nodes import Expression, IndexExpr
from mypy.operators import normal_from_reverse_op, op_methods, unary_op_methods
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    TupleType,
    Type,
    TypeVarType,
    UnionType,
    get_proper_type,
)

from gradten._rules.common.table import Rule
from gradten._rules.common.values import Entries, Repeated, UncheckedDim
from gradten._rules.convert.to_python import truth
from gradten._spec.sizes import Poly, Quotient, Size, Var, variable
from gradten._spec.spec import UNCHECKED, Axis, Spec
from gradten.mypy import _bodies, _strict, _types
from gradten.mypy._arguments import Call, arguments_of, operands_of, receiver_of
from gradten.mypy._assumptions import Assume, attempt
from gradten.mypy._evaluate import Evaluator
from gradten.mypy._site import Site
from gradten.mypy._values import for_rule, is_exact, items_of, join, leaves, nested

_OPERATORS = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}
_OPERATOR_METHODS = {*op_methods.values(), *unary_op_methods.values(), "__abs__"}
_ASKING = ("unchecked", "unchecked_dim", "checked")
_SPLITTING = ("rearrange", "reduce", "replicate", "reshape", "view", "unflatten", "chunk")


def method_rule(rules: dict[str, Rule[object]], method: str) -> tuple[Rule[object], bool] | None:
    """A method's rule, and whether it takes the receiver second, as for `__radd__`."""
    reflected = method in normal_from_reverse_op and method.startswith("__r")
    name = normal_from_reverse_op[method] if reflected else method
    if name not in rules and name in _OPERATOR_METHODS:
        name = _OPERATORS.get(name.strip("_"), name.strip("_"))
    return (rules[name], reflected) if name in rules else None


def erased(signature: CallableType) -> CallableType:
    """Without the type variables that stand for a tensor, which mypy need not solve."""

    def plain(type: Type) -> Type:
        proper = get_proper_type(type)
        if isinstance(proper, UnionType):
            return UnionType([plain(item) for item in proper.items])
        if isinstance(proper, Instance) and _is_array(proper):
            # As a context, `NDArray[Any]` would make the argument's own dtype `Any`.
            return next(base for base in proper.type.bases if not base.args)
        tensor = _types.as_tensor(type)
        return _types.bare(tensor) if tensor else type

    result = signature.ret_type
    kept = [variable for variable in signature.variables if not _types.as_tensor(variable)]
    return signature.copy_modified(
        arg_types=[plain(type) for type in signature.arg_types],
        ret_type=result if _is_array(result) else plain(result),
        variables=kept,
    )


def _is_array(type: Type) -> bool:
    proper = get_proper_type(type)
    return isinstance(proper, Instance) and proper.type.fullname == "numpy.ndarray"


def function_call(site: Site, call: Call, signature: CallableType, rule: Rule[object]) -> Type:
    evaluator = Evaluator(site)
    given = arguments_of(evaluator, call, signature)
    keywords = _keywords(rule, signature, given, 0)
    if "fresh" in rule.parameters:
        # A size that nothing else is known to have, named after its place in the file.
        place = f"batch_{site.context.line}_{site.context.column + 1}"
        keywords["fresh"] = variable(Var(place, site.scope))
    first = call.arg_types[0][0] if call.arg_types and call.arg_types[0] else None
    result = _finish(site, call, rule, keywords, first)
    if rule.name == "grad" and isinstance(keywords.get("inputs"), Spec):
        # A tensor is an iterable of tensors too. If it has an unchecked kind, mypy tries both
        # overloads, and gives `Any` unless they agree.
        proper = get_proper_type(result)
        if isinstance(proper, Instance) and proper.type.fullname == "builtins.tuple":
            return proper.args[0]
    return result


def method_call(
    site: Site,
    call: Call,
    signature: CallableType,
    method: str,
    rule: Rule[object],
    reflected: bool,
) -> Type:
    evaluator = Evaluator(site)
    receiver = getattr(call, "type", None)
    own = receiver_value(evaluator, receiver_of(call.context, method), receiver)
    if rule.name in _ASKING[::2]:
        site.suspects.clear()
    given = arguments_of(evaluator, call, signature, method if method.startswith("__") else "")
    if method.startswith("__"):
        operands = [own, *given.values()]
        if isinstance(call.context, IndexExpr) and _is_list(site, call.context.index):
            operands[-1] = (nested(operands[-1]),)  # `x[[0, 1]]` is not `x[0, 1]`.
        ordered = reversed(operands) if reflected else operands
        keywords = dict(zip(rule.parameters, ordered, strict=False))
    else:
        keywords = {rule.parameters[0]: own, **_keywords(rule, signature, given, 1)}
    if rule.name == "checked":
        keywords["bindings"] = _bodies.local_bindings(site, fresh=keywords.get("shape"))
    return _finish(site, call, rule, keywords, receiver)


def _is_list(site: Site, expression: Expression) -> bool:
    type = get_proper_type(site.checker.type_of(expression))
    return (
        isinstance(type, Instance)
        and type.type.has_base("typing.Sequence")
        and not type.type.has_base("builtins.tuple")
    )


def operator_call(site: Site, call: Call, rule: Rule[object], declared: Type) -> Type:
    operands = list(map(Evaluator(site).value, operands_of(call.context)))
    if not any(isinstance(operand, Spec) for operand in operands):
        return call.default_return_type
    return poured(
        site, run(site, rule, dict(zip(rule.parameters, operands, strict=False))), declared
    )


def receiver_value(
    evaluator: Evaluator, expression: Expression | None, member: Type | None
) -> Spec:
    """mypy calls a hook for each member of a union. All get what the whole union has in common."""
    site = evaluator.site
    whole = site.checker.type_of(expression) if expression else None
    if expression and whole and any(map(_types.as_tensor, _types.members(whole))):
        tensors = [
            own
            for own in _types.members(whole)
            if _types.as_tensor(own) or isinstance(own, AnyType)
        ]
        value = evaluator.value(expression, UnionType.make_union(tensors))
        if isinstance(value, Spec):
            return value
    tensor = _types.as_tensor(member)
    return site.spec_of(tensor) if tensor else UNCHECKED


def _keywords(
    rule: Rule[object], signature: CallableType, given: dict[str, object], offset: int
) -> dict[str, object]:
    """Arguments go to the rule by name; those that have none there, by position."""
    keywords: dict[str, object] = {}
    for place, (name, kind) in enumerate(
        zip(signature.arg_names, signature.arg_kinds, strict=True)
    ):
        if (key := name or str(place)) not in given:
            continue
        value = given[key]
        if name is None and place + offset < len(rule.parameters):
            key = rule.parameters[place + offset]
        keywords[key] = value.pairs if kind.is_star() and isinstance(value, Entries) else value
    return keywords


def _finish(
    site: Site, call: Call, rule: Rule[object], keywords: dict[str, object], first: Type | None
) -> Type:
    result = run(site, rule, keywords)
    if isinstance(result, Spec) and site.context in site.flow().tested:
        attempt(site, lambda assume: truth(for_rule(assume(result))))
    # In a generic function, `relu(x)` must keep the type variable of `x`.
    tensor = _types.as_tensor(first) if isinstance(first, TypeVarType) else None
    if first and tensor and result == site.spec_of(tensor):
        return first
    return poured(site, result, call.default_return_type)


def run(site: Site, rule: Rule[object], keywords: dict[str, object]) -> object:
    """The rule's result. After a refusal, `UNCHECKED` keeps one mistake from causing others."""
    site.forget_old_types()
    out = keywords.get("out")

    def check(assume: Assume) -> object:
        result = rule(
            **{k: for_rule(assume(v)) for k, v in keywords.items() if k in rule.parameters}
        )
        target = assume(out)
        return (
            rule.into(result, target)
            if isinstance(result, Spec) and isinstance(target, Spec)
            else result
        )

    outcome = attempt(site, check)
    if outcome is None:
        site.suspects.clear()
        return UNCHECKED
    arguments = tuple(nested(value) for value in keywords.values())
    asked = rule.name in _ASKING or any(isinstance(value, UncheckedDim) for value in arguments)
    _strict.call(site, rule.name, arguments, outcome[0], asked)
    if rule.name in _SPLITTING:
        _bodies.note_divisions(site, set(_divisions(outcome[0])) - set(_divisions(arguments)))
    return outcome[0]


def _divisions(value: object) -> Iterator[tuple[Size, Size]]:
    for spec in leaves(value):
        for axis in spec.shape if isinstance(spec, Spec) else ():
            size = axis.size if isinstance(axis, Axis) else None
            for monomial, _ in size.terms if isinstance(size, Poly) else ():
                yield from (
                    (a.numerator, a.denominator) for a in monomial if isinstance(a, Quotient)
                )


def poured(site: Site, result: object, declared: Type) -> Type:
    """The declared type of a result, with the tensors that the rule gave."""
    proper = get_proper_type(declared)
    if isinstance(result, Spec):
        if isinstance(proper, AnyType):
            return site.build.tensor(result)
        tensor = site.build.tensor(result)
        if isinstance(proper, TupleType) and not _types.is_plain_tuple(proper):
            return poured(site, (result,) * len(proper.items), proper)
        if isinstance(proper, UnionType):
            return UnionType(
                [
                    _types.unchecked() if isinstance(own, AnyType) else poured(site, result, own)
                    for own in _types.members(proper)
                ]
            )
        return _types.map_tensors(declared, lambda old, walked: tensor)
    if isinstance(result, Entries) and isinstance(proper, Instance) and proper.args:
        item = join(items_of(tuple(value for _, value in result.pairs)))
        return proper.copy_modified(args=[*proper.args[:-1], poured(site, item, proper.args[-1])])
    if not isinstance(result, tuple | Repeated):
        return declared
    if (
        isinstance(proper, TupleType)
        and isinstance(result, tuple)
        and len(result) == len(proper.items)
    ):
        items = [poured(site, own, type) for own, type in zip(result, proper.items, strict=True)]
        fallback = proper.partial_fallback
        if not _types.is_plain_tuple(proper) and len(fallback.args) == len(items):
            fallback = fallback.copy_modified(args=items)
        return proper.copy_modified(items=items, fallback=fallback)
    if not isinstance(proper, Instance) or len(proper.args) != 1:
        return declared
    if isinstance(result, tuple) and is_exact(result) and proper.type.fullname == "builtins.tuple":
        return site.build.tuple([poured(site, item, proper.args[0]) for item in result])
    item = join(items_of(result)) if result else UNCHECKED
    return proper.copy_modified(args=[poured(site, item, proper.args[0])])
