"""The kinds of callee. Each hides its tensors from mypy, then checks them and gives the result."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass

from mypy.nodes import (
    CallExpr,
    Expression,
    IndexExpr,
    OpExpr,
    SuperExpr,
    TypeInfo,
)
from mypy.nodes import Var as Variable
from mypy.plugin import FunctionSigContext, MethodContext, MethodSigContext
from mypy.subtypes import is_same_type
from mypy.types import (
    CallableType,
    FunctionLike,
    Instance,
    LiteralType,
    TupleType,
    Type,
    UnionType,
    get_proper_type,
)

from gradten._rules.common.table import Rule
from gradten._rules.write import in_place
from gradten._spec.spec import UNCHECKED, Spec
from gradten.mypy import (
    _classes,
    _constructors,
    _containers,
    _library,
    _names,
    _scalars,
    _signatures,
    _types,
)
from gradten.mypy._arguments import Call, arguments_of, is_well_typed, receiver_of
from gradten.mypy._evaluate import Evaluator
from gradten.mypy._modules import Modules, as_module, class_of, forward_of
from gradten.mypy._site import Site
from gradten.mypy._typed_values import from_type
from gradten.mypy._values import Either, Object, is_loose, items_of, join

Signing = FunctionSigContext | MethodSigContext
Rules = dict[str, Rule[object]]


class Callee:
    def signature(self, site: Site, context: Signing) -> FunctionLike:
        return context.default_signature

    def result(self, site: Site, call: Call) -> Type:
        return call.default_return_type


class Ruleless(Callee):
    """A function or class of the library with no rule."""

    def signature(self, site: Site, context: Signing) -> FunctionLike:
        return _scalars.admitted(site, context.default_signature)


def _remember(site: Site, original: CallableType, erased: CallableType) -> CallableType:
    known = site.memory.signatures.setdefault(site.context, [])
    if (original, erased) not in known:
        known.append((original, erased))
    return erased


def _recall(site: Site, call: Call) -> list[CallableType]:
    """The declared signatures of the overload that mypy is trying, unless it has found fault."""
    known = [
        (original, erased)
        for original, erased in site.memory.signatures.get(site.context, [])
        if erased.arg_names == call.callee_arg_names and is_well_typed(call, erased)
    ]
    if len(known) > 1:
        exact = [pair for pair in known if is_same_type(pair[1].ret_type, call.default_return_type)]
        known = exact or known
    return [original for original, _ in known]


@dataclass
class Operation(Callee):
    rule: Rule[object]

    def signature(self, site: Site, context: Signing) -> FunctionLike:
        erased = _scalars.admitted(site, _library.erased(context.default_signature))
        return _remember(site, erased, erased)

    def result(self, site: Site, call: Call) -> Type:
        rule = self.rule
        if isinstance(call, MethodContext) and isinstance(call.context, CallExpr):
            # A user's formula goes by its own name.
            rule = copy(rule)
            rule.name = getattr(call.context.callee, "name", rule.name)
        for signature in _recall(site, call):
            return _library.function_call(site, call, signature, rule)
        return _after_error(site, call)


@dataclass
class TensorMethod(Callee):
    name: str
    rule: Rule[object]
    reflected: bool

    def signature(self, site: Site, context: Signing) -> FunctionLike:
        # A method that is assigned from a function has no name for mypy's messages.
        erased = _library.erased(context.default_signature).with_name(f"{self.name} of Tensor")
        erased = _scalars.admitted(site, erased)
        return _remember(site, erased, erased)

    def result(self, site: Site, call: Call) -> Type:
        if not isinstance(call, MethodContext) or isinstance(call.type, UnionType):
            # `2 * x`, where `x` is a union: no signature hook has run.
            return _library.operator_call(site, call, self.rule, call.default_return_type)
        rule, place = self.rule, call.context
        if isinstance(place, OpExpr) and place.left in site.flow().updated and not self.reflected:
            rule = in_place.augmented(f"{place.op}=", rule)
        for signature in _recall(site, call):
            result = _library.method_call(site, call, signature, self.name, rule, self.reflected)
            _start_total(site, result)
            return result
        return _after_error(site, call)


def _start_total(site: Site, result: Type) -> None:
    """After `total = 0` and a loop that adds tensors to it, nobody means that it may still be 0."""
    total = site.flow().totals.get(site.context.left) if isinstance(site.context, OpExpr) else None
    before = site.checker.type_of(total) if total else None
    if total and before and isinstance(total.node, Variable):
        numbers = [own for own in _types.members(before) if not _types.as_tensor(own)]
        if any(isinstance(own, Instance | LiteralType) for own in numbers):
            site.checker.renarrow(total.node, result)


def _after_error(site: Site, call: Call) -> Type:
    return (
        _library.poured(site, UNCHECKED, call.default_return_type)
        if _types.tensors_in(call.default_return_type)
        else call.default_return_type
    )


@dataclass
class UserFunction(Callee):
    rules: Rules
    method: str = ""
    is_library: bool = False

    def signature(self, site: Site, context: Signing) -> FunctionLike:
        declared = context.default_signature
        if self.is_library:
            declared = _scalars.admitted(site, declared)
        if not _signatures.is_about_tensors(declared):
            return declared
        return _remember(site, declared, _signatures.erased(declared))

    def result(self, site: Site, call: Call) -> Type:
        place = call.context
        if isinstance(place, CallExpr) and isinstance(place.callee, SuperExpr):
            return self._inherited(site, call, place.callee)
        signatures = _recall(site, call)
        if not signatures:
            return call.default_return_type
        evaluator = Evaluator(site)
        receiver = _receiver(evaluator, call, self.method)
        given = arguments_of(evaluator, call, signatures[0])
        return _signatures.merged(
            _signatures.call(site, signatures, given, receiver), call.default_return_type
        )

    def _inherited(self, site: Site, call: Call, callee: SuperExpr) -> Type:
        """mypy offers no signature hook for `super().method(...)`."""
        signature, info = get_proper_type(site.checker.type_of(callee)), site.own_class
        if (
            not isinstance(signature, CallableType)
            or info is None
            or not is_well_typed(call, signature)
        ):
            return call.default_return_type
        if callee.name == "__init__":
            _constructors.note_parent(site, info)
        is_forward = info.has_base(_names.MODULE) and callee.name in ("forward", "__call__")
        if callee.name == "__init__" or not (is_forward or _signatures.is_about_tensors(signature)):
            return call.default_return_type
        obj, given = _classes.own_object(info), arguments_of(Evaluator(site), call, signature)
        if callee.name == "forward" and is_forward:
            return Modules(site, self.rules).call(
                obj, [signature], given, call.default_return_type, inherited=True
            )
        return _signatures.call(site, [signature], given, obj)


def _receiver(evaluator: Evaluator, call: Call, method: str) -> Object | None:
    holder = get_proper_type(call.type) if isinstance(call, MethodContext) else None
    if not isinstance(holder, Instance):
        return None
    expression = receiver_of(call.context, method)
    return as_module(evaluator.value(expression) if expression else None, holder)


def is_constructor_of_interest(info: TypeInfo) -> bool:
    if info.has_base(_names.MODULE):
        return True
    constructor = _classes.constructor_of(info)
    types = constructor[1].arg_types if constructor else []
    has_sizes = not _classes.is_library(info) and bool(_classes.own_object(info).given)
    fields = info.tuple_type.items if info.tuple_type else []
    return has_sizes or any(map(_types.has_kinds, [*types, *fields]))


@dataclass
class Constructor(Callee):
    rules: Rules
    info: TypeInfo

    def signature(self, site: Site, context: Signing) -> FunctionLike:
        return UserFunction(self.rules, is_library=self._is_library).signature(site, context)

    @property
    def _is_library(self) -> bool:
        return _classes.library_defines(self.info, "__init__")

    def result(self, site: Site, call: Call) -> Type:
        if constructor := _classes.constructor_of(self.info):
            wanted = _signatures.erased(constructor[1])
            if is_well_typed(call, _scalars.admitted(site, wanted) if self._is_library else wanted):
                _constructors.check_call(site, self.rules, self.info)
        if self.info.fullname == _names.SEQUENTIAL and call.context in site.flow().returned:
            # Its caller will not know its layers, so they are tried on each other here.
            assert isinstance(call.context, Expression)
            Modules(site, self.rules).try_layers(Evaluator(site).value(call.context))
        result = get_proper_type(call.default_return_type)
        for signature in _recall(site, call)[:1]:
            _signatures.call(
                site, [signature], arguments_of(Evaluator(site), call, signature), None
            )
            if isinstance(result, TupleType) and len(result.items) == len(call.arg_types):
                return _with_given_tensors(site, result, call)
        return result


def _with_given_tensors(site: Site, record: TupleType, call: Call) -> Type:
    """A named tuple has the very tensors that it is made of."""
    items = list(record.items)
    for place, (types, kinds) in enumerate(zip(call.arg_types, call.arg_kinds, strict=True)):
        given = from_type(site, types[0]) if types and not kinds[0].is_star() else None
        if _types.as_tensor(items[place]) and isinstance(given, Spec) and not is_loose(given):
            items[place] = site.build.tensor(given)
    return record.copy_modified(items=items)


@dataclass
class ModuleCall(Callee):
    rules: Rules
    method: str

    def signature(self, site: Site, context: Signing) -> FunctionLike:
        declared: FunctionLike | None = context.default_signature
        holder = get_proper_type(getattr(context, "type", None))
        if self.method == "__call__" and isinstance(holder, Instance):
            declared = forward_of(holder)
        if not isinstance(declared, CallableType):
            declared = context.default_signature
        if _is_layer(holder):
            return _remember(site, declared, _library.erased(declared))
        is_ours = _signatures.is_about_tensors(declared)
        return _remember(site, declared, _signatures.erased(declared) if is_ours else declared)

    def result(self, site: Site, call: Call) -> Type:
        evaluator = Evaluator(site)
        module = _receiver(evaluator, call, self.method)
        holder = get_proper_type(getattr(call, "type", None))
        forward = forward_of(holder) if isinstance(holder, Instance) else None
        signatures = _recall(site, call)
        # For a union of modules, each member's `forward` is remembered under the same call.
        signatures = [own for own in signatures if forward and own in forward.items] or signatures
        if module is None or not signatures:
            return _after_error(site, call)
        given = arguments_of(evaluator, call, signatures[0])
        # Of a list of different layers, each is meant for an input of its own.
        expression = receiver_of(call.context, self.method)
        site.lenient = expression is not None and isinstance(evaluator.value(expression), Either)
        return Modules(site, self.rules).call(module, signatures, given, call.default_return_type)


def _is_layer(holder: object) -> bool:
    return isinstance(holder, Instance) and _classes.library_defines(holder.type, "forward")


class Items(Ruleless):
    """Indexing a container of modules, or iterating over it, gives the classes that were put in."""

    def result(self, site: Site, call: Call) -> Type:
        evaluator, place = Evaluator(site), call.context
        if isinstance(place, IndexExpr):
            return class_of(
                site, evaluator.value(place, _types.unchecked()), call.default_return_type
            )
        declared = get_proper_type(call.default_return_type)
        if not isinstance(place, Expression) or not isinstance(declared, Instance):
            return declared
        item = class_of(site, join(items_of(evaluator.items(place))), declared.args[0])
        return declared.copy_modified(args=[item])


class State(Callee):
    """`parameters()` and its kin give tensors of all shapes, and that is what is asked of them."""

    def result(self, site: Site, call: Call) -> Type:
        return _after_error(site, call)


@dataclass
class Addition(Callee):
    method: str

    def signature(self, site: Site, context: Signing) -> FunctionLike:
        if isinstance(context, MethodSigContext) and _containers.is_inferred(
            site, context.type, self.method
        ):
            return _containers.opened(site, context.default_signature)
        return context.default_signature

    def result(self, site: Site, call: Call) -> Type:
        if isinstance(call, MethodContext) and _containers.is_inferred(
            site, call.type, self.method
        ):
            return _containers.widen(site, call, self.method)
        return call.default_return_type
