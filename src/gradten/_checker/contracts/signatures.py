"""A function's signature as a contract, which is verified at each call and at each `return`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from gradten._checker import (
    classes,
    containers,
    expressions,
    functions,
    integers,
    trying,
    type_tests,
)
from gradten._checker.contracts import (
    conformance,
    declarations,
    divisions,
    hints,
    proofs,
    stand_ins,
)
from gradten._checker.contracts.claims import STREAMS, Claims, Walk
from gradten._checker.contracts.hints import Hint
from gradten._checker.heap import next_serial
from gradten._checker.libraries.tensors import strictness
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.sources import body_of
from gradten._checker.values import Opaque, silenced
from gradten._rules.convert.checked import narrowed
from gradten._rules.convert.names import loosen_names
from gradten._spec.matching import Bindings, align, narrow_kinds
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.sizes import Poly, Size, Var
from gradten._spec.spec import ANY_NAME, ANY_SHAPE, Axis, Dims, Group, Item, Name, Spec, split
from gradten._spec.unify import unify_sizes
from gradten.errors import ArgumentError, ShapeError

_EXACT = ("gradten.Tensor", "builtins.NoneType", "builtins.list", "builtins.tuple", "builtins.dict")


@dataclass
class Contract:
    """A function's annotations, evaluated. That of `*args` or `**kwargs` is of the whole."""

    parameters: dict[str, object]
    result: object
    has_shapes: bool
    scoping: Scoping

    @cached_property
    def is_proved(self) -> bool:
        """Whether the function is checked alone for all sizes, even if a call reaches it."""
        return self.has_shapes or any(map(declarations.binds_sizes, self.parameters.values()))


def contract_of(run: Run, function: functions.Function) -> Contract:
    if function.contract is None:
        # An annotation may call the very function that it annotates.
        function.contract = Contract({}, None, False, Scoping.PLAIN)
        function.contract = _read_contract(run, function)
    return function.contract


def _read_contract(run: Run, function: functions.Function) -> Contract:
    def read(node: ast.expr) -> object:
        return hints.read(run, node, function.annotation_scope, function.source)

    declared = function.node.args
    parameters = {
        each.arg: read(each.annotation)
        for each in functions.parameters_of(declared)
        if each.annotation
    }
    if declared.vararg and (name := declared.vararg.arg) in parameters:
        parameters[name] = Hint("builtins.tuple", (parameters[name], ...))
    if declared.kwarg and (name := declared.kwarg.arg) in parameters:
        parameters[name] = Hint("builtins.dict", (None, parameters[name]))
    returns = getattr(function.node, "returns", None)
    result = read(returns) if returns else Opaque()
    has_shapes = any(map(hints.has_shapes, [*parameters.values(), result]))
    is_checked = function.is_checked or (function.owner and function.owner.checks_methods)
    return Contract(parameters, result, has_shapes, Scoping.LOCAL if is_checked else Scoping.PLAIN)


def is_proved_apart(run: Run, function: functions.Function) -> bool:
    """Whether the signature says all that a proof of a caller needs to know of the result."""
    contract = contract_of(run, function)
    tensors = list(hints.tensors_in(contract.result))
    is_declared = bool(tensors) and not any(tensor.is_bare for tensor in tensors)
    return bool(function.overloads) or (is_declared and not body_of(function.node).is_generator)


@dataclass
class Entry:
    """One call of a function with annotations. `bindings` says what the words stand for."""

    name: str
    contract: Contract
    bindings: Bindings
    renamed: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    """Each tensor that carries the signature's words as names, with the caller's tensor."""
    lent: list[tuple[object, object]] = field(default_factory=list)
    """The caller's lists and dicts in which tensors were renamed, with their annotations."""

    def check_result(self, run: Run, value: object) -> object:
        """Verify what a `return` gives. The result has the names that the caller will see."""
        hint = self.contract.result
        if isinstance(hint, Hint) and hint.origin in STREAMS and run.frame.on_yield:
            return value
        return self._check(run, hint, value, "result")

    def check_yield(self, run: Run, value: object) -> None:
        hint = self.contract.result
        if isinstance(hint, Hint) and hint.origin in STREAMS and hint.arguments:
            self._check(run, hint.arguments[0], value, "the yielded value", Scoping.TYPED)

    def _check(
        self, run: Run, hint: object, value: object, label: str, scoping: Scoping | None = None
    ) -> object:
        if not hints.has_shapes(hint):
            return self._filled(run, hint, value) if isinstance(value, Opaque) else value
        claims = Claims(run, scoping or self.contract.scoping)
        claims.add(hint, value, label)
        if claims.scoping is not Scoping.LOCAL and not (run.proof and not run.frame.call):
            # The tensors have the caller's names, which say nothing about the signature's words.
            claims.found = [
                claim._replace(actual=claim.actual.shaped(loosen_names(claim.actual.shape)))
                for claim in claims.found
            ]
        strictness.check_operands(run, self.name, [*claims.tensors, value], is_lost=True)
        bindings = claims.verify(self.name, self.bindings, result=True)
        if bindings is None:
            return silenced()

        def visit(pattern: Pattern, _: str, tensor: Tensor) -> Tensor:
            return tensor.seen_as(run, _as_result(tensor.spec(run), pattern, bindings))

        def fill(part: object, unknown: Opaque) -> object:
            return self._filled(run, part, unknown)

        return Walk(run, claims.scoping, visit, fill).over(hint, value, label)

    def _filled(self, run: Run, hint: object, unknown: Opaque) -> object:
        def spec_of(tensor: hints.TensorHint) -> Spec:
            pattern = tensor.pattern
            if pattern.scoping is not Scoping.TYPED:
                pattern = replace(pattern, scoping=self.contract.scoping)
            return self.bindings.instantiate(pattern)

        return stand_ins.refine(run, hint, unknown, spec_of)

    def declared_result(self, run: Run, why: str | None) -> object:
        """What the signature alone says of the result. `why` is as for an `Opaque`."""
        unknown = Opaque(why="it is not declared" if why == "" else why)
        result = self._filled(run, self.contract.result, unknown)
        return self.leave(run, result)

    def leave(self, run: Run, result: object) -> object:
        originals = {id(new): old for new, old in self.renamed}
        for hint, container in self.lent:
            Walk(run, Scoping.LOCAL, lambda _, __, x: originals.get(id(x), x)).over(
                hint, container, ""
            )
        return result


def enter(run: Run, function: functions.Function, bound: functions.Bound) -> Entry | None:
    """Verify the arguments of a call, and put in `bound` what the body sees of them.

    The result is `None` once a refusal has been reported.
    """
    contract = contract_of(run, function)
    if not contract.parameters and not contract.has_shapes:
        return Entry(function.name, contract, Bindings())
    if function.overloads:
        contract = _choose_overload(run, function, bound) or contract
    words = _words(run, function, contract, bound)
    bindings = Bindings()
    bindings.sizes = {Var(word): size for word, size in words.items()}
    entry = Entry(function.name, contract, bindings)
    given = {
        name: functions.keywords_to_dict(run, value) if isinstance(value, dict) else value
        for name, value in bound.items()
        if name in contract.parameters
    }
    if contract.has_shapes:
        claims = _claims(run, contract, given)
        if (verified := claims.verify(function.name, bindings)) is None:
            return None
        entry.bindings = verified
    for name, value in given.items():
        if contract.scoping is Scoping.LOCAL and _is_misfit(run, contract.parameters[name], value):
            is_tensor = isinstance(contract.parameters[name], hints.TensorHint)
            wanted = "be a tensor" if is_tensor else "hold tensors as its annotation says"
            message = (
                f'{function.name}: {name} must {wanted}, got "{expressions.describe(run, value)}"'
            )
            run.refuse("arg-type", message, raises=trying.class_names(ArgumentError))
            return None
        if not conformance.check(run, function.name, name, contract.parameters[name], value):
            return None
        bound[name] = _as_parameter(run, entry, name, value)
    return entry


def _is_misfit(run: Run, hint: object, value: object) -> bool:
    """Whether the run time is sure to refuse the value's type, for an annotation with shapes."""
    if isinstance(value, classes.Instance) and value.lacks(run):
        names: tuple[str, ...] = ()
    elif isinstance(value, str | int | float | Poly | tuple | containers.List | containers.Dict):
        names = type_tests.type_names(value)
    else:
        return False
    origins = [hints.origin_of(run, option) for option in hints.alternatives(hint)]
    return hints.has_shapes(hint) and all(each in _EXACT and each not in names for each in origins)


def _claims(run: Run, contract: Contract, given: functions.Bound) -> Claims:
    claims = Claims(run, contract.scoping)
    for name, hint in contract.parameters.items():
        if name in given:
            claims.add(hint, given[name], name)
    return claims


def _choose_overload(
    run: Run, function: functions.Function, bound: functions.Bound
) -> Contract | None:
    """The first overload with shapes that the tensors fit."""
    contracts = [contract_of(run, overload) for overload in function.overloads]
    fitting = []
    for contract in contracts:
        if contract.has_shapes and contract.parameters.keys() <= bound.keys():
            with run.quietly():
                claims = _claims(run, contract, bound)
                if claims.found and claims.verify("", Bindings()):
                    fitting.append(contract)
    return fitting[0] if len(fitting) == 1 else None


def _words(
    run: Run, function: functions.Function, contract: Contract, bound: functions.Bound
) -> dict[str, Size]:
    """The variables that a call has from its `Size` and config arguments, and from its object."""
    given: dict[str, Size] = {}
    for name, hint in contract.parameters.items():
        value = bound.get(name)
        if (
            isinstance(value, Opaque)
            and isinstance(hint, classes.Class)
            and declarations.binds_sizes(hint)
        ):
            scope = f"{integers.DECLARED}{next_serial()}"
            with run.quietly():
                bound[name] = value = proofs.make_instance(run, hint, is_rigid=True, scope=scope)
        if declarations.is_size(hint) and value is not None:
            given[name] = size = integers.as_size(run, value)
            if size is not None and integers.is_unnamed(size):
                given[name] = bound[name] = declarations.named_size(name, next_serial())
        elif isinstance(value, classes.Instance) and value.cls.derives_from("gradten.Config"):
            given = declarations.words_of(run, value) | given
    first = functions.parameters_of(function.node.args)[:1]
    receiver = bound.get(first[0].arg) if first and function.takes_self else None
    if not isinstance(receiver, classes.Instance):
        return given
    if function.is_constructor and given:
        declarations.record_words(run, receiver, given)
        divisions.note_construction(run, function, given)
    return declarations.words_of(run, receiver) | given


def _as_parameter(run: Run, entry: Entry, name: str, value: object) -> object:
    hint, bindings = entry.contract.parameters[name], entry.bindings

    def visit(pattern: Pattern, _: str, tensor: Tensor) -> Tensor:
        spec = narrowed(tensor.spec(run), pattern.spec, bindings, naming=False)
        if entry.contract.scoping is Scoping.LOCAL:
            spec = spec.shaped(_renamed(spec.shape, pattern.spec.shape, pattern.local_name))
        seen = tensor.seen_as(run, spec)
        entry.renamed.append((seen, tensor))
        return seen

    def fill(part: object, unknown: Opaque) -> object:
        # Each word that is still open gets a variable, which the other arguments then share.
        for word in stand_ins.words_in(part):
            if bindings.sizes.get(Var(word)) is None:
                bindings.sizes[Var(word)] = declarations.named_size(word, next_serial())
        return stand_ins.refine(run, part, unknown, lambda each: stand_ins.inside(each, entry))

    if isinstance(value, containers.List | containers.Dict) and hints.has_shapes(hint):
        entry.lent.append((hint, value))
    if isinstance(value, Opaque) and value.kind is None:
        return fill(hint, value)
    return Walk(run, entry.contract.scoping, visit, fill).over(hint, value, name)


def _renamed(shape: Dims, declared: Dims, name_for: Callable[[Name], Name]) -> Dims:
    """`shape` under the names of the `declared` dims. An unchecked name leaves a dim its own."""
    if declared == ANY_SHAPE:
        return shape
    pairs, rest = align(declared, shape)
    head, group, _ = split(declared)
    names = [name_for(wanted.name) for wanted, _ in pairs]
    axes: list[Item] = [
        Axis(axis.name if name == ANY_NAME else name, axis.size)
        for name, (_, axis) in zip(names, pairs, strict=True)
    ]
    if group and group.nameless:
        rest = tuple(
            Axis(None, i.size) if isinstance(i, Axis) else Group(i.var, True) for i in rest
        )
    return (*axes[: len(head)], *rest, *axes[len(head) :])


def _as_result(actual: Spec, pattern: Pattern, bindings: Bindings) -> Spec:
    """What the caller knows of a result that has been found to fit its pattern."""
    declared = bindings.instantiate(pattern)
    if pattern.spec.shape == ANY_SHAPE:
        return narrow_kinds(actual, declared)
    try:
        pairs, rest = align(declared.shape, actual.shape)
    except ShapeError:
        return narrow_kinds(actual, declared).shaped(declared.shape)
    head, group, _ = split(declared.shape)
    attaches = pattern.scoping is Scoping.LOCAL
    axes: list[Item] = [
        Axis(wanted.name if attaches else axis.name, unify_sizes(wanted.size, axis.size))
        for wanted, axis in pairs
    ]
    if group and (group.var or rest == ANY_SHAPE):
        rest = (group,)
    elif group and attaches and split(pattern.spec.shape)[1] != Group():
        rest = loosen_names(rest)
    return narrow_kinds(actual, declared).shaped((*axes[: len(head)], *rest, *axes[len(head) :]))
