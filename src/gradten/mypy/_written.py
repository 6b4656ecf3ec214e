"""Which tensors may gain or lose a gradient after they were made.

After `out[0] = w * x` or `out.requires_grad_()`, the tensor `out` has a gradient, but its type was
settled where it was made. So this module reads a file's text, and goes back from each write to the
expressions that may have made its target. The gradient of their results is then left unchecked.
Attributes and functions are matched by name alone, since to find too much only checks less.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from mypy.nodes import (
    AssignmentExpr,
    AssignmentStmt,
    CallExpr,
    ClassDef,
    ConditionalExpr,
    DictExpr,
    DictionaryComprehension,
    Expression,
    ExpressionStmt,
    FloatExpr,
    ForStmt,
    FuncDef,
    GeneratorExpr,
    IndexExpr,
    IntExpr,
    ListComprehension,
    ListExpr,
    MemberExpr,
    MypyFile,
    NameExpr,
    OperatorAssignmentStmt,
    RefExpr,
    StarExpr,
    Statement,
    StrExpr,
    TupleExpr,
    UnaryExpr,
    Var,
)
from mypy.types import Instance, Type, get_proper_type

from gradten.mypy import _private, _probes, _types

# The functions and methods whose result may share its elements with an operand.
_SHARING = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("transpose", "swapaxes", "t", "permute", "movedim", "rearrange", "expand", "expand_as"),
    *("select", "narrow", "diagonal", "chunk", "split", "unbind", "contiguous", "to", "float"),
    *("named", "rename", "unnamed", "align_as", "checked", "unchecked", "unchecked_dim"),
    *("list", "tuple", "zip", "enumerate", "reversed", "iter", "next", "values", "items", "get"),
}
_ADDING = {"append", "insert", "extend"}

_Holder = Var | str
"""A variable, or the name of an attribute."""


def is_write(name: str) -> bool:
    """Whether a method of this name, such as `add_`, changes its tensor."""
    return name.endswith("_") and not name.startswith("_")


class Written:
    """The expressions of one file whose tensors may later change their gradient."""

    def __init__(self, module: MypyFile) -> None:
        self._module = module.fullname
        self._values: dict[_Holder, list[Expression]] = defaultdict(list)
        self._functions: dict[str, list[FuncDef]] = defaultdict(list)
        self._filled: list[Expression] = []
        self._switched: list[Expression] = []
        self._read(module.defs, None)
        for expression in _private.subexpressions(module):
            self._expression(expression)
        self._gaining, self._either = self._origins(self._filled), self._origins(self._switched)

    def loosened(self, expression: object, type: Type) -> Type:
        """The type of an expression, without what a later write may make untrue."""
        if expression not in self._gaining and expression not in self._either:
            return type
        if isinstance(expression, DictExpr | ListExpr) and not expression.items:
            return type  # The type of an empty container is the one that its context asks for.

        def loosen(tensor: Instance, walked: bool) -> Type:
            gradient = get_proper_type(tensor.args[0])
            has_one = isinstance(gradient, Instance) and gradient.type.name == "WithGradient"
            if has_one and expression not in self._either:
                return tensor
            return tensor.copy_modified(args=[_types.unchecked(), *tensor.args[1:]])

        return _types.map_tensors(type, loosen)

    def _read(self, body: list[Statement], owner: ClassDef | None) -> None:
        for statement in _probes.statements_of(body):
            if function := _probes.function_of(statement):
                name = owner.name if owner and function.name == "__init__" else function.name
                self._functions[name].append(function)
                self._read(function.body.body, None)
            elif isinstance(statement, ClassDef):
                self._read(statement.defs.body, statement)
            elif isinstance(statement, AssignmentStmt):
                for target in statement.lvalues:
                    self._assign(target, statement.rvalue)
            elif isinstance(statement, OperatorAssignmentStmt):
                self._write(statement.lvalue, [statement.rvalue])
            elif isinstance(statement, ForStmt):
                self._assign(statement.index, statement.expr)
            elif isinstance(statement, ExpressionStmt) and isinstance(statement.expr, CallExpr):
                self._procedure(statement.expr)

    def _assign(self, target: Expression, value: Expression) -> None:
        match target:
            case TupleExpr() | ListExpr():
                for item in target.items:
                    self._assign(item, value)
            case StarExpr():
                self._assign(target.expr, value)
            case IndexExpr():
                self._write(target.base, [value])
            case MemberExpr(name="requires_grad"):
                self._switched.append(target.expr)
            case _ if holder := _holder(target):
                self._values[holder].append(value)

    def _write(self, target: Expression, operands: Iterable[Expression]) -> None:
        if not all(map(_is_literal, operands)):
            self._filled.append(target)

    def _procedure(self, call: CallExpr) -> None:
        """A function of another file that is called for no result may write to its arguments."""
        callee = call.callee
        module = callee.fullname.rpartition(".")[0] if isinstance(callee, RefExpr) else ""
        if module.partition(".")[0] not in ("", "builtins", "typing", "gradten"):
            self._filled += filter(_holder, call.args) if module != self._module else []

    def _expression(self, expression: Expression) -> None:
        if isinstance(expression, AssignmentExpr):
            self._assign(expression.target, expression.value)
        elif isinstance(expression, GeneratorExpr | DictionaryComprehension):
            for target, values in zip(expression.indices, expression.sequences, strict=True):
                self._assign(target, values)
        elif isinstance(expression, CallExpr) and isinstance(expression.callee, RefExpr):
            self._call(expression, getattr(expression.callee, "name", ""))

    def _call(self, call: CallExpr, name: str) -> None:
        receiver = call.callee.expr if isinstance(call.callee, MemberExpr) else None
        if receiver and name in ("requires_grad_", "detach_"):
            self._switched.append(receiver)
        elif receiver and is_write(name):
            self._write(receiver, call.args)
        elif receiver and name in _ADDING and (holder := _holder(receiver)):
            self._values[holder] += call.args
        if "out" in call.arg_names:
            self._filled.append(call.args[call.arg_names.index("out")])
        for function in self._functions.get(name, ()):
            parameters = [own.variable for own in function.arguments if not own.variable.is_self]
            given = enumerate(zip(call.arg_names, call.args, strict=True))
            for place, (keyword, value) in given:
                named = [own for own in parameters if own.name == keyword]
                for parameter in named if keyword else parameters[place : place + 1]:
                    self._values[parameter].append(value)

    def _origins(self, targets: list[Expression]) -> set[object]:
        found: set[object] = set()
        waiting = list(targets)
        while waiting:
            expression = waiting.pop()
            if expression not in found:
                found.add(expression)
                waiting += _parts(expression)
                if (holder := _holder(expression)) and holder not in found:
                    found.add(holder)
                    waiting += self._values.get(holder, ())
        return found


def _holder(expression: Expression) -> _Holder | None:
    if isinstance(expression, NameExpr):
        return expression.node if isinstance(expression.node, Var) else None
    return expression.name if isinstance(expression, MemberExpr) else None


def _is_literal(expression: Expression) -> bool:
    number = expression.expr if isinstance(expression, UnaryExpr) else expression
    return isinstance(number, IntExpr | FloatExpr | StrExpr)


def _parts(expression: Expression) -> Iterator[Expression]:
    """The expressions whose tensors this one may hold, or share its elements with."""
    match expression:
        case IndexExpr():
            yield expression.base
        case MemberExpr(name="T" | "mT") | StarExpr():
            yield expression.expr
        case TupleExpr() | ListExpr():
            yield from expression.items
        case DictExpr():
            yield from (value for _, value in expression.items)
        case ListComprehension():
            yield expression.generator
        case GeneratorExpr():
            yield expression.left_expr
        case DictionaryComprehension() | AssignmentExpr():
            yield expression.value
        case ConditionalExpr():
            yield from (expression.if_expr, expression.else_expr)
        case CallExpr() if _probes.probe_name(expression):
            yield from expression.args
        case CallExpr(callee=NameExpr(name=name) | MemberExpr(name=name) as callee) if (
            name in _SHARING or is_write(name)
        ):
            is_method = isinstance(callee, MemberExpr) and not callee.fullname
            yield from (
                [callee.expr] if isinstance(callee, MemberExpr) and is_method else expression.args
            )
