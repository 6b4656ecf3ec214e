"""Every use of what mypy does not offer to plugins. A new mypy release is checked against this."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import cast

from mypy.binder import CurrentType
from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.errors import ErrorInfo, Errors, ErrorWatcher
from mypy.nodes import (
    ClassDef,
    Context,
    Decorator,
    Expression,
    FuncDef,
    MypyFile,
    NameExpr,
    Node,
    Statement,
    TypeInfo,
    Var,
)
from mypy.plugin import (
    AnalyzeTypeContext,
    CheckerPluginInterface,
    SemanticAnalyzerPluginInterface,
)
from mypy.semanal import SemanticAnalyzer
from mypy.server.subexpr import get_subexpressions
from mypy.typeanal import TypeAnalyser
from mypy.types import Instance, Type, get_proper_types

Rewriter = Callable[[str], str]


@dataclass
class _Rewriting:
    """A filter that lets everything through. Compiled mypy allows no subclass of its watcher."""

    rewrite: Rewriter

    def __call__(self, file: str, info: ErrorInfo) -> bool:
        info.message = self.rewrite(info.message)
        return False


def _is_ours(watcher: ErrorWatcher) -> bool:
    return isinstance(watcher._filter, _Rewriting)


def rewrite_messages(errors: Errors, rewrite: Rewriter) -> None:
    """Sit below mypy's own watchers, and so see just the messages that will be printed."""
    if not errors._watchers or not _is_ours(errors._watchers[0]):
        errors._watchers.insert(0, ErrorWatcher(errors, filter_errors=_Rewriting(rewrite)))


def allow_no_body(function: FuncDef) -> None:
    """mypy asks for no `return` in a function that never runs."""
    function.is_mypy_only = True


def report(errors: Errors, message: str, code: ErrorCode, context: Context) -> None:
    """Report past the watchers, by which mypy tries overloads and reflected operators.

    A refusal is final, and must not send mypy on to `__radd__`. The first line is the error, and
    the others are its notes. A place is checked again in each round of a loop, but refused once.
    """
    place = (context.line, context.column, context.end_line, context.end_column)
    for info in errors.error_info_map.get(errors.file, ()):
        if info.code == code and (info.line, info.column, info.end_line, info.end_column) == place:
            return
    first, *notes = message.split("\n")
    watchers = list(errors._watchers)
    errors._watchers.clear()
    try:
        span = range(context.line, (context.end_line or context.line) + 1)
        parent: ErrorInfo | None = None
        for text in (first, *notes):
            info = errors.report(
                context.line,
                context.column,
                text,
                code,
                severity="note" if parent else "error",
                origin_span=span,
                end_line=context.end_line,
                end_column=context.end_column,
                parent_error=parent,
            )
            parent = parent or info
    finally:
        errors._watchers.extend(watchers)


def subexpressions(node: Node) -> list[Expression]:
    return get_subexpressions(node)


def check_with_the_interface(function: FuncDef) -> None:
    """In parallel mode, other modules then wait for what is learnt from this body."""
    function.def_or_infer_vars = True


def replace_arguments(container: Instance, arguments: list[Type]) -> None:
    """Change a type in place, so that every variable which shares the container sees it."""
    container.args = tuple(arguments)
    container._hash = -1


def allow_anything(info: TypeInfo) -> None:
    info.fallback_to_any = True


def promote(info: TypeInfo, targets: list[Type]) -> None:
    info._promote = get_proper_types(targets)


def class_errors(api: SemanticAnalyzerPluginInterface) -> Errors:
    return cast(SemanticAnalyzer, api).errors


class Analyzer:
    """The semantic analyser, as seen from an annotation."""

    def __init__(self, context: AnalyzeTypeContext) -> None:
        self._types = cast(TypeAnalyser, context.api)
        self._names = cast(SemanticAnalyzer, self._types.api)
        self._annotation = context.type

    def default(self) -> Type:
        """What mypy makes of the annotation. The caller must keep its own hook from firing."""
        return self._types.visit_unbound_type_nonoptional(self._annotation, False)

    @property
    def errors(self) -> Errors:
        return self._names.errors

    @property
    def module(self) -> MypyFile:
        return self._names.cur_mod_node

    @property
    def statement(self) -> Statement | None:
        return self._names.statement

    @property
    def defines_alias(self) -> bool:
        return self._types.defining_alias

    @property
    def in_class_body(self) -> bool:
        return self._names.is_class_scope()

    @property
    def enclosing_class(self) -> TypeInfo | None:
        return self._names.type

    def full_name(self, name: str) -> str | None:
        symbol = self._names.lookup_qualified(name, self._annotation, suppress_errors=True)
        return symbol.fullname if symbol else None

    def decorators(self, function: FuncDef) -> list[Expression]:
        table = self._names.current_symbol_table()
        own = table[function.name].node if function.name in table else None
        # A name that is defined again is kept under another.
        again = (symbol.node for name, symbol in table.items() if "-redefinition" in name)
        for node in chain([own], again if function.is_decorated else ()):
            if isinstance(node, Decorator) and node.func is function:
                return node.original_decorators
        return []


class Checker:
    """The type checker, as seen from a call or an attribute."""

    def __init__(self, api: CheckerPluginInterface) -> None:
        self._checker = cast(TypeChecker, api)

    @property
    def errors(self) -> Errors:
        return self._checker.errors

    @property
    def module(self) -> MypyFile:
        return self._checker.tree

    @property
    def functions(self) -> list[FuncDef]:
        """The functions that are being checked, outermost first."""
        return [node for node in self._checker.scope.stack if isinstance(node, FuncDef)]

    @property
    def class_body(self) -> ClassDef | None:
        info = self._checker.scope.active_class()
        return info.defn if info else None

    @property
    def deferred(self) -> bool:
        """Whether this function will be checked again, because some type is not known yet."""
        return self._checker.current_node_deferred

    def is_enabled(self, code: ErrorCode) -> bool:
        return self.errors.is_error_code_enabled(code)

    def type_of(self, expression: Expression) -> Type | None:
        """The type that an expression was given, if it has been checked."""
        return self._checker.lookup_type_or_none(expression)

    def is_split(self, expression: Expression) -> bool:
        """Whether mypy is trying one member at a time of the expression's union."""
        return expression in self._checker.expr_checker.type_overrides

    def narrowed(self, variable: Var) -> Type | None:
        return self._checker.binder.get(_reference(variable))

    def narrowings(self, variable: Var) -> list[Type]:
        """Those of the enclosing blocks too."""
        frames = self._checker.binder.frames
        return [own.type for frame in frames if (own := frame.types.get(("Var", variable)))]

    def renarrow(self, variable: Var, type: Type) -> None:
        """Act as if the variable had had this type in all the enclosing blocks."""
        for frame in self._checker.binder.frames:
            if ("Var", variable) in frame.types:
                frame.types["Var", variable] = CurrentType(type, from_assignment=True)

    def redeclare(self, variable: Var, type: Type) -> None:
        variable.type = type
        declarations = self._checker.binder.declarations
        if ("Var", variable) in declarations:
            declarations["Var", variable] = type

    def retype(self, variable: Var, type: Type) -> None:
        """Give a variable another type from here on."""
        self._checker.binder.cleanse(_reference(variable))
        self.redeclare(variable, type)
        if self._checker.options.allow_redefinition:
            self.narrow(variable, type)

    def narrow(self, variable: Var, type: Type) -> None:
        """Give a variable a more precise type, until it is assigned again."""
        self._checker.binder.put(_reference(variable), type)

    def depend_on(self, fullname: str) -> None:
        """Have the daemon check this code again when that symbol changes."""
        target = self._checker.tscope.current_target()
        self.module.plugin_deps.setdefault(f"<{fullname}>", set()).add(target)

    def imports(self) -> Iterator[str]:
        for statement in self.module.imports:
            yield getattr(statement, "id", "")
            yield from (name for name, _ in getattr(statement, "ids", ()))


def _reference(variable: Var) -> NameExpr:
    reference = NameExpr(variable.name)
    reference.node = variable
    return reference
