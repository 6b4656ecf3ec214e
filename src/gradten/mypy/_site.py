"""The place in a program at which a hook runs: its scopes, its types and its errors."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

from mypy.nodes import Context, Expression, FuncDef, MypyFile, TypeInfo
from mypy.nodes import Var as Variable
from mypy.plugin import CheckerPluginInterface
from mypy.types import CallableType, Instance, Type

from gradten._spec.patterns import Scoping
from gradten._spec.sizes import Size, Var, variable
from gradten._spec.spec import ANY_NAME, Axis, Loose, Spec
from gradten.errors import TensorError
from gradten.mypy import _flow, _messages, _private, _types
from gradten.mypy._values import substituted_spec
from gradten.mypy._written import Written

# The first letter of a variable's scope says what the rest names.
FUNCTION, CLASS, MODULE = "f:", "c:", "m:"


@dataclass
class Memory:
    """What is worked out once for the module that is being checked."""

    owner: object = None
    flows: dict[FuncDef | MypyFile, _flow.Flow] = field(default_factory=dict)
    optional: dict[FuncDef, dict[Variable, frozenset[Var]]] = field(default_factory=dict)
    """For each optional parameter, the variables that are 0 when it is `None`."""

    signatures: dict[Context, list[tuple[CallableType, CallableType]]] = field(default_factory=dict)
    """For each call, the callee's signatures, before and after their tensors were erased."""

    refused: set[Context] = field(default_factory=set)
    """A later round of a loop must not make something of a call that has been refused."""

    written: Written | None = None

    def start(self, owner: object) -> None:
        """Forget everything, if another checker is at work or the trees have changed."""
        if self.owner is not owner:
            self.owner, self.written = owner, None
            self.flows, self.optional, self.signatures, self.refused = {}, {}, {}, set()


class Site:
    def __init__(
        self, build: _types.Builder, memory: Memory, api: CheckerPluginInterface, context: Context
    ) -> None:
        self.build = build
        self.memory = memory
        self.checker = _private.Checker(api)
        self.context = context
        self.lenient = False
        """Whether a refusal may be of a call that never happens, and so goes unreported."""
        self.rounds: list[tuple[Spec, list[Spec]]] = []
        """The operands that are unions, with each one's types in the first rounds of its loop."""
        self.suspects: list[tuple[Expression, str]] = []
        """The operands whose shapes became unchecked where no hook saw it, and why."""

    @cached_property
    def functions(self) -> list[FuncDef]:
        return self.checker.functions

    @property
    def scopes(self) -> list[FuncDef | MypyFile]:
        """Innermost first."""
        return [*reversed(self.functions), self.checker.module]

    @cached_property
    def scope(self) -> str:
        """The scope of the variables that are introduced here. Inner functions share it."""
        if self.functions:
            return FUNCTION + self.functions[0].fullname
        return MODULE + self.checker.module.fullname

    @cached_property
    def own_class(self) -> TypeInfo | None:
        """The class whose method this is."""
        methods = [function for function in self.functions if function.info]
        return methods[-1].info if methods else None

    @cached_property
    def strict(self) -> bool:
        checker = self.checker
        return checker.is_enabled(_messages.UNCHECKED_CODE) and not checker.deferred

    @cached_property
    def zeroable(self) -> frozenset[Var]:
        optional = [self.memory.optional.get(function, {}) for function in self.functions]
        return frozenset().union(*(own for parameters in optional for own in parameters.values()))

    def within(self, function: FuncDef) -> Site:
        """This place, as if it were in another function."""
        site = copy(self)
        site.functions = [function]
        return site

    @property
    def uses_tensors(self) -> bool:
        """Whether this file imports gradten. Others keep the types that mypy gives them."""
        return any(name.partition(".")[0] == "gradten" for name in self.checker.imports())

    def flow(self, scope: FuncDef | MypyFile | None = None) -> _flow.Flow:
        scope = scope or (self.functions[-1] if self.functions else self.checker.module)
        if scope not in self.memory.flows:
            self.memory.flows[scope] = _flow.analyse(scope)
        return self.memory.flows[scope]

    def allowing_for_writes(self, type: Type) -> Type:
        """The type of this expression, with a gradient that later writes cannot contradict."""
        if not _types.has_kinds(type):
            return type
        if self.memory.written is None:
            self.memory.written = Written(self.checker.module)
        return self.memory.written.loosened(self.context, type)

    def spec_of(self, tensor: Instance) -> Spec:
        """What a value of this type is known to be here."""
        pattern = _types.pattern_of(tensor, self.scope, free=())
        if pattern.scoping is not Scoping.TYPED:
            return loosely(replace(pattern, scoping=Scoping.PLAIN).inside(None), pattern.spec)
        spec = substituted_spec(pattern.spec, self._visible)
        if any(
            isinstance(i, Axis) and isinstance(i.name, Loose) and i.name.link for i in spec.shape
        ):
            return pattern.inside(self.scope)
        return spec

    def _visible(self, var: Var) -> Size:
        """Another function's variable says nothing here, unless that is the class's constructor."""
        foreign = var.scope.startswith(FUNCTION) and var.scope != self.scope
        own = self.own_class and var.scope == constructor_scope(self.own_class)
        return None if foreign and not own else variable(var)

    def forget_old_types(self) -> None:
        """Keep a variable's earlier types out of its present one.

        mypy meets the type of each assignment with the union of all, and an `Any` in it then takes
        whatever another has there. With a bare `Tensor` in place of that union, nothing is taken.
        """
        for node in self.flow().reassigned:
            if (
                _types.has_kinds(node.type, records=True)
                and node.type
                and self.checker.narrowed(node)
            ):
                self.checker.redeclare(node, _types.erase(node.type))

    def refuse(self, error: TensorError) -> None:
        if not self.checker.deferred and not self.lenient:
            self.memory.refused.add(self.context)
            _messages.refuse(self.checker.errors, error, self.context)

    def point_out(self, message: str, context: Context | None = None) -> None:
        """Tell `--strict` that checking stops here."""
        if self.strict:
            place = context if context and context.line > 0 else self.context
            _private.report(self.checker.errors, message, _messages.UNCHECKED_CODE, place)

    @property
    def is_narrowed(self) -> bool:
        """Whether the result goes straight into `.checked` or `.unchecked`."""
        return self.context in self.flow().narrowed


def loosely(spec: Spec, declared: Spec) -> Spec:
    """`spec` with only the names that `declared` spells out as `name=size`."""
    return spec.shaped(
        replace(item, name=own.name if isinstance(own.name, str) else ANY_NAME)
        if isinstance(item, Axis) and isinstance(own, Axis)
        else item
        for item, own in zip(spec.shape, declared.shape, strict=True)
    )


def constructor_scope(info: TypeInfo) -> str:
    return f"{FUNCTION}{info.fullname}.__init__"
