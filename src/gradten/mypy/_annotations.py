"""Reading annotations: shape strings, the five parameters and `Size`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mypy.constant_fold import constant_fold_expr
from mypy.nodes import (
    AssignmentStmt,
    CallExpr,
    Expression,
    FuncDef,
    ImportFrom,
    IndexExpr,
    ListExpr,
    MemberExpr,
    NameExpr,
    OpExpr,
    RefExpr,
    StrExpr,
    TupleExpr,
    TypeAliasStmt,
)
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    LiteralType,
    RawExpressionType,
    Type,
    UnboundType,
    UnionType,
    get_proper_type,
)

from gradten._spec import dtypes
from gradten._spec.grammar import parse_shape, too_large
from gradten._spec.patterns import Scoping
from gradten._spec.spec import KINDS
from gradten._spec.spellings import WRONG_KIND, combine_spellings
from gradten.errors import ArgumentError, ShapeError, TensorError
from gradten.mypy import _messages, _names, _private, _probes, _terms, _types
from gradten.mypy._serial import dumps, loads
from gradten.mypy._types import Builder

_SIZE_TAG = "gradten size"


class SizeTag(NamedTuple):
    """What is known of one use of `Size` in an annotation."""

    default: int | None
    attribute: str | None
    """The full name of the attribute that it annotates. A type is copied by each assignment."""


def size_tag(type: Type | None) -> SizeTag | None:
    """The tag of an annotation that is `Size`, or an optional one."""
    for member in _types.members(type) if type else ():
        attributes = member.extra_attrs if isinstance(member, Instance) else None
        tag = get_proper_type(attributes.attrs.get(_SIZE_TAG)) if attributes else None
        if isinstance(tag, LiteralType) and isinstance(parts := loads(str(tag.value)), tuple):
            return SizeTag(*parts)
    return None


class Annotation:
    """One name in an annotation, of which mypy has made `default`."""

    def __init__(
        self, build: Builder, analyzer: _private.Analyzer, written: UnboundType, default: Type
    ) -> None:
        self._build = build
        self._analyzer = analyzer
        self._written = written
        self._default = default
        statement = analyzer.statement
        self._function = statement if isinstance(statement, FuncDef) else None

    def annotated(self) -> Type:
        """`Float[Tensor, "..."]`, or somebody else's `Annotated`."""
        tensor, written = _types.as_tensor(self._default), self._written
        if tensor is None or len(written.args) != 2 or not isinstance(written.args[1], Type):
            return self._default
        text = _string(written.args[1])
        return self._default if text is None else self._short(written.name, tensor, text)

    def tensor(self) -> Type:
        """`Tensor[...]`."""
        tensor = _types.as_tensor(self._default)
        if tensor is None:
            return self._default
        try:
            _check_kinds(tensor)
        except TensorError as error:
            self._refuse(error.during("Tensor"))
            return _types.bare(tensor)
        if len(self._written.args) == len(KINDS) and _is_any(tensor.args[-1]):
            tensor = tensor.copy_modified(args=[*tensor.args[:-1], _types.unchecked()])
        return self._finish(tensor)

    def alias(self) -> Type:
        """An alias that holds tensors. Their names are scoped by the function that uses it."""

        def rescoped(tensor: Instance, walked: bool) -> Type:
            text = _shape_string(tensor)
            return tensor if text is None else self._declared(tensor, tensor.args[-2], text)

        return self._finish(_types.map_tensors(self._default, rescoped))

    def config(self) -> Type:
        """A class that is given a config has its sizes as variables."""
        self._watch_constructor()
        return self._default

    def _watch_constructor(self) -> None:
        cls, function = self._analyzer.enclosing_class, self._function
        if cls and not (function and function.name != "__init__"):
            _probes.add_constructed(self._build, cls.defn)
        if cls and function and function.name == "__init__":
            _private.check_with_the_interface(function)

    def size(self) -> Type:
        """An `int` that carries a mark, and the default value, into mypy's cache."""
        default = get_proper_type(self._default)
        if not isinstance(default, Instance):
            return self._default
        self._watch_constructor()
        value = self._initial_value()
        constant = value and constant_fold_expr(value, self._analyzer.module.fullname)
        statement, cls = self._analyzer.statement, self._analyzer.enclosing_class
        target = statement.lvalues[0] if isinstance(statement, AssignmentStmt) else None
        attribute = f"{cls.fullname}.{getattr(target, 'name', '')}" if cls and target else None
        tag = self._build.literal(dumps((constant if type(constant) is int else None, attribute)))
        return default.copy_with_extra_attr(_SIZE_TAG, tag)

    def _initial_value(self) -> Expression | None:
        statement = self._analyzer.statement
        if self._function:
            for argument in self._function.arguments:
                if any(
                    part is self._written for part in _written_members(argument.type_annotation)
                ):
                    return argument.initializer
        elif isinstance(statement, AssignmentStmt):
            value = statement.rvalue
            if isinstance(value, CallExpr) and "default" in value.arg_names:
                return value.args[value.arg_names.index("default")]
            return value
        return None

    def _finish(self, type: Type) -> Type:
        tensor = _types.as_tensor(type)
        if not tensor or not self._analyzer.defines_alias:
            self._instrument()
            return type
        # In an alias, mypy drops the string before any hook sees it. The statement still has it.
        for index in _subscripts(self._alias_value()):
            match index.index:
                case TupleExpr(items=[base, StrExpr(value=text)]) if self._stands_at(base):
                    name = _dotted(index.base)
                    if self._analyzer.full_name(name) in _names.ANNOTATED:
                        type = self._short(name, tensor, text)
        # Or mypy would take the alias for another name of the class, and drop the arguments.
        self._written.empty_tuple_index = _types.has_kinds(type)
        return type

    def _alias_value(self) -> Expression | None:
        statement = self._analyzer.statement
        if isinstance(statement, TypeAliasStmt):
            return statement.value.expr()
        return statement.rvalue if isinstance(statement, AssignmentStmt) else None

    def _stands_at(self, expression: Expression) -> bool:
        return (expression.line, expression.column) == (self._written.line, self._written.column)

    def _short(self, name: str, base: Instance, text: str) -> Type:
        # In an alias, mypy fills in the defaults only later.
        base = base.copy_modified(args=[*base.args, *_types.bare(base).args[len(base.args) :]])
        spelling = self._spelling(name)
        if spelling is None:
            return base
        try:
            pattern = combine_spellings(
                _types.pattern_of(base, ""),
                dtypes.SPELLINGS[spelling],
                parse_shape(text),
                Scoping.PLAIN,
            )
        except TensorError as error:
            self._refuse(error.during(spelling))
            return self._build.tensor(_types.pattern_of(_types.bare(base), "").spec)
        if item := too_large(text):
            message = (
                f"{spelling}: {item!r} is too large to reason about, so that size is unchecked"
            )
            _private.report(self._analyzer.errors, message, _messages.UNCHECKED_CODE, self._written)
        inner = _shape_string(base)
        if inner is None and not _is_any(base.args[-1]):
            return base
        dtype = (
            base.args[-2] if not _is_any(base.args[-2]) else self._build.dtype(pattern.spec.dtype)
        )
        self._instrument()
        return self._declared(base, dtype, text if inner is None else f"{text} {inner}")

    def _declared(self, base: Instance, dtype: Type, text: str) -> Instance:
        literal = self._build.literal
        shape = self._build.kind("Declared", literal(text), literal(self._scoping().value))
        written = self._written
        return Instance(base.type, [*base.args[:3], dtype, shape], written.line, written.column)

    def _spelling(self, name: str) -> str | None:
        """The dtype shows only in the name as written, or as imported."""
        for statement in self._analyzer.module.imports:
            if isinstance(statement, ImportFrom):
                name = next((real for real, local in statement.names if local == name), name)
        last = name.rpartition(".")[2]
        return last if last in dtypes.SPELLINGS else None

    def _scoping(self) -> Scoping:
        function, analyzer = self._function, self._analyzer
        if function is None or function.is_property:
            return Scoping.PLAIN
        cls = analyzer.enclosing_class
        if cls and analyzer.in_class_body and cls.has_base(_names.MODULE):
            return Scoping.LOCAL
        for decorator in analyzer.decorators(function):
            callee = decorator.callee if isinstance(decorator, CallExpr) else decorator
            name = callee.fullname if isinstance(callee, RefExpr) else ""
            if name == _names.FROM_TORCH_FUNCTION:
                _private.allow_no_body(function)
            if name in (_names.CHECKED, _names.CUSTOM_OP, _names.FROM_TORCH_FUNCTION):
                return Scoping.LOCAL
        return Scoping.PLAIN

    def _instrument(self) -> None:
        function, statement = self._function, self._analyzer.statement
        if function:
            _probes.add_enter(self._build, function)
            signature = function.unanalyzed_type
            result = signature.ret_type if isinstance(signature, CallableType) else None
            if result and _mentions(result, self._written):
                _probes.add_returns(self._build, function)
            cls = self._analyzer.enclosing_class
            if cls and self._analyzer.in_class_body:
                # Its constructor too: that is analysed before, and checked before.
                first = [
                    own for own in _probes.constructors_of(cls.defn) if own.line < function.line
                ]
                for method in (*first, function):
                    _private.check_with_the_interface(method)
        elif isinstance(statement, AssignmentStmt) and not self._analyzer.defines_alias:
            annotation = statement.unanalyzed_type
            if (
                annotation
                and _mentions(annotation, self._written)
                and not self._analyzer.in_class_body
            ):
                _probes.add_declare(self._build, statement)

    def _refuse(self, error: TensorError) -> None:
        _messages.refuse(self._analyzer.errors, error, self._written)


def _mentions(annotation: Type, name: UnboundType) -> bool:
    if (annotation.line, annotation.column) == (name.line, name.column):
        return True
    parts = getattr(annotation, "args", None) or getattr(annotation, "items", ())
    return any(_mentions(part, name) for part in parts)


def _written_members(annotation: Type | None) -> list[Type | None]:
    if isinstance(annotation, UnionType):
        return [*annotation.items]
    return [annotation, *(annotation.args if isinstance(annotation, UnboundType) else ())]


def _is_any(type: Type) -> bool:
    return isinstance(get_proper_type(type), AnyType)


def _string(argument: Type) -> str | None:
    """mypy has tried to read the string as a type, but keeps its text."""
    if isinstance(argument, RawExpressionType):
        return argument.literal_value if isinstance(argument.literal_value, str) else None
    return getattr(argument, "original_str_expr", None)


def _shape_string(tensor: Instance) -> str | None:
    shape = get_proper_type(tensor.args[-1]) if _types.is_declared(tensor) else None
    text = get_proper_type(shape.args[0]) if isinstance(shape, Instance) else None
    return str(text.value) if isinstance(text, LiteralType) else None


def _subscripts(expression: Expression | None) -> Iterator[IndexExpr]:
    if isinstance(expression, IndexExpr):
        yield expression
        yield from _subscripts(expression.index)
    elif isinstance(expression, TupleExpr | ListExpr):
        for item in expression.items:
            yield from _subscripts(item)
    elif isinstance(expression, OpExpr):
        yield from _subscripts(expression.left)
        yield from _subscripts(expression.right)


def _dotted(expression: Expression) -> str:
    if isinstance(expression, MemberExpr):
        return f"{_dotted(expression.expr)}.{expression.name}"
    return expression.name if isinstance(expression, NameExpr) else "?"


def _check_kinds(tensor: Instance) -> None:
    for kind, argument in zip(KINDS, tensor.args, strict=False):
        for member in _types.members(argument):
            if not isinstance(member, Instance) or member.type.fullname == "builtins.object":
                continue
            if member.type.name not in _terms.HEADS[kind]:
                raise ArgumentError(WRONG_KIND.format(kind=kind, got=member.type.name))
            if member.type.name == "Shape":
                _check_dims(member)


def _check_dims(shape: Instance) -> None:
    for item in map(get_proper_type, shape.args):
        if isinstance(item, LiteralType) or (
            isinstance(item, Instance) and item.type.name != "Dim"
        ):
            raise ShapeError(
                "a Shape holds only Dims", remedy='write Dim[Literal["batch"], Literal[32]]'
            )
