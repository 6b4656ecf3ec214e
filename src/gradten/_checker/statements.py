"""Running statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from gradten._checker import (
    aliases,
    attributes,
    calls,
    class_statement,
    conditions,
    containers,
    contracts,
    expressions,
    functions,
    listing,
    loops,
    matching,
    modules,
    opaques,
    operators,
    paths,
    sequences,
    trying,
)
from gradten._checker.heap import MISSING
from gradten._checker.run import Cancelled, Run
from gradten._checker.sources import FunctionNode
from gradten._checker.values import Items, OneOf, Opaque, ShapeTuple, Value, silenced


def run_block(run: Run, block: list[ast.stmt]) -> None:
    if run.cancel and run.cancel.is_set():
        raise Cancelled
    for statement in block:
        run.node = statement
        if runner := _RUNNERS.get(type(statement)):
            runner(run, statement)


def run_function(run: Run, block: list[ast.stmt]) -> object:
    """Run a function's body. The usual `return`, at its very end, needs no note of the heap."""
    last = block[-1]
    if not isinstance(last, ast.Return):
        run_block(run, block)
        return None
    run_block(run, block[:-1])
    return _returned(run, last)


def _returned(run: Run, node: ast.Return) -> object:
    value = node.value and expressions.evaluate(run, node.value)
    run.node = node
    listing.note(run, node, value)
    return run.frame.entry.check_result(run, value) if run.frame.entry else value


def _return(run: Run, node: ast.Return) -> None:
    value = _returned(run, node)
    if run.frame.exit:
        paths.leave(run, run.frame.exit, value)


def _leave_loop(run: Run, node: ast.Break | ast.Continue) -> None:
    if run.frame.loops:
        paths.leave(run, run.frame.loops[-1][isinstance(node, ast.Continue)])


def assign(run: Run, target: ast.expr, value: object) -> None:
    """Bind a target of an assignment or a loop. A `value` of `MISSING` deletes the target."""
    if isinstance(target, ast.Name):
        scope = run.frame.scope
        scope.store(run, target.id, value)
        if run.recorder:
            run.recorder.note_name(target.id, value)
        if scope.has_aliases:
            aliases.forget(run, target.id)
        if isinstance(value, Value):
            value.name_after(scope, target.id)
        listing.note(run, target, value)
    elif isinstance(target, ast.Attribute):
        owner = expressions.evaluate(run, target.value)
        run.node = target
        attributes.store(run, owner, expressions.mangled(run, target.attr), value)
        listing.note(run, target, value)
    elif isinstance(target, ast.Subscript):
        owner, key = (
            expressions.evaluate(run, target.value),
            expressions.evaluate(run, target.slice),
        )
        run.node = target
        operators.store_subscript(run, owner, key, value)
    elif isinstance(target, ast.Tuple | ast.List):
        parts = (MISSING,) * len(target.elts) if value is MISSING else _unpack(run, target, value)
        for part, item in zip(target.elts, parts, strict=True):
            if isinstance(part, ast.Starred):
                items = item if isinstance(item, tuple) else sequences.unknown_items(run)
                assign(run, part.value, containers.List(run, items))
            else:
                assign(run, part, item)


def _unpack(run: Run, target: ast.Tuple | ast.List, value: object) -> Items:
    run.node = target
    if isinstance(value := paths.present(run, value), OneOf):
        return cast(Items, paths.for_each_option(run, value, partial(_unpack, run, target)))
    count = len(target.elts)
    star = next((i for i, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
    items = expressions.items_of(run, value)
    before, after = (count, None) if star is None else (star, count - star - 1)
    if (parts := sequences.unpack(run, items, before, after)) is not None:
        return parts
    given, wanted = sequences.length(items), count - (star is not None)
    if isinstance(given, int) and given < wanted:
        message = f"Need more than {given} value{'s' * (given != 1)} to unpack ({wanted} expected)"
    else:
        message = f"Too many values to unpack ({wanted} expected, {given} provided)"
    if _is_about_tensors(run, value):
        run.refuse("misc", message, raises=("ValueError",))
    else:
        run.refuse_if_certain("misc", message, "ValueError")
    return tuple(silenced() for _ in target.elts)


def _is_about_tensors(run: Run, value: object) -> bool:
    """Whether a value is a tensor, holds one, or is the shape of one."""
    is_tensor = not isinstance(value, containers.List) and containers.holds_tensors(run, value, 1)
    return is_tensor or isinstance(value, ShapeTuple)


def _assign(run: Run, node: ast.Assign) -> None:
    value = expressions.evaluate(run, node.value)
    for target in node.targets:
        assign(run, target, value)
    aliases.note_assignment(run, node, value)


def _assign_annotated(run: Run, node: ast.AnnAssign) -> None:
    value = expressions.evaluate(run, node.value) if node.value else MISSING
    value = contracts.declarations.declare(run, node, value)
    if node.value:
        assign(run, node.target, value)


def _assign_augmented(run: Run, node: ast.AugAssign) -> None:
    target, operator = node.target, expressions.OPERATORS[type(node.op)]

    def updated(old: object) -> object:
        other = expressions.evaluate(run, node.value)
        run.node = node
        return operators.augmented(run, operator, old, other)

    if isinstance(target, ast.Name):
        old = expressions.evaluate(run, target)
        new = updated(old)
        aliases.note_write(run, target, old)
        run.frame.scope.store(run, target.id, new)
        listing.note(run, target, new)
        return
    owner = expressions.evaluate(run, target.value)
    key = expressions.evaluate(run, target.slice) if isinstance(target, ast.Subscript) else None
    run.node = target
    if isinstance(target, ast.Attribute):
        name = expressions.mangled(run, target.attr)
        attributes.store(run, owner, name, updated(attributes.load(run, owner, name)))
    else:
        operators.store_subscript(run, owner, key, updated(operators.subscript(run, owner, key)))


def _delete(run: Run, node: ast.Delete) -> None:
    for target in node.targets:
        assign(run, target, MISSING)


def _if(run: Run, node: ast.If) -> None:
    condition = conditions.test(run, node.test)
    if condition is False and "TYPE_CHECKING" in (
        getattr(node.test, "id", None),
        getattr(node.test, "attr", None),
    ):
        contracts.hints.defer_imports(run, node.body)
    paths.either(
        run, condition, partial(run_block, run, node.body), partial(run_block, run, node.orelse)
    )


def _with(run: Run, node: ast.With | ast.AsyncWith, start: int = 0) -> None:
    if start == len(node.items):
        run_block(run, node.body)
        return
    item = node.items[start]
    manager = paths.present(run, expressions.evaluate(run, item.context_expr))

    def body(value: object) -> None:
        if item.optional_vars:
            assign(run, item.optional_vars, value)
        _with(run, node, start + 1)

    def manage(option: object) -> None:
        if isinstance(option, Opaque):
            opaques.manage(run, option, body)
        elif isinstance(option, Value) and isinstance(node, ast.With):
            option.manage(run, body)
        else:
            body(Opaque())

    run.node = item.context_expr
    if isinstance(manager, OneOf):
        paths.branch(run, [partial(manage, option) for option in manager.options], run.guard)
    else:
        manage(manager)


def definitions(run: Run) -> dict[ast.AST, functions.Function]:
    """The latest function that each `def` has made."""
    return {}


def make_function(run: Run, node: FunctionNode) -> functions.Function:
    defaults = functions.default_nodes(node.args)
    values = {name: expressions.evaluate(run, default) for name, default in defaults.items()}
    scope = run.frame.scope
    function = functions.Function(run.frame.source, node, scope.capture(), values)
    function.annotation_scope = contracts.hints.with_type_parameters(run, node, scope)
    return function


def decorate(run: Run, nodes: list[ast.expr], value: object, decorators: list[object]) -> object:
    for node, decorator in reversed(list(zip(nodes, decorators, strict=True))):
        run.node = node
        result = calls.call(run, decorator, (value,))
        is_kept = isinstance(result, Opaque) and class_statement.survives_unknown_decorator(value)
        value = value if is_kept else result
    return value


def _define(run: Run, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    decorators = [expressions.evaluate(run, decorator) for decorator in node.decorator_list]
    scope, function = run.frame.scope, make_function(run, node)
    name = node.name
    if scope.is_class:
        class_statement.adopt(run, function)
    earlier = scope.fields.get(name)
    if isinstance(earlier, contracts.hints.Overloads):
        function.overloads = earlier.functions
    run.state(definitions)[node] = function
    scope.store(run, name, decorate(run, node.decorator_list, function, decorators))


def _define_alias(run: Run, node: Any) -> None:
    """The `type` statement of Python 3.12."""
    scope = contracts.hints.with_type_parameters(run, node, run.frame.scope)
    hint = contracts.hints.read(run, node.value, scope)
    if node.type_params and isinstance(hint, contracts.hints.TensorHint) and hint.parameters:
        declared = (scope.fields[parameter.name] for parameter in node.type_params)
        hint.parameters = [x for x in declared if isinstance(x, contracts.hints.TypeVariable)]
    assign(run, node.name, hint)


_RUNNERS: dict[type[ast.stmt], Callable[[Run, Any], object]] = {
    ast.Expr: lambda run, node: expressions.evaluate(run, node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _assign_annotated,
    ast.AugAssign: _assign_augmented,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.Break: _leave_loop,
    ast.Continue: _leave_loop,
    ast.If: _if,
    ast.For: lambda run, node: loops.run_for(run, node),
    ast.AsyncFor: lambda run, node: loops.run_for(run, node),
    ast.While: lambda run, node: loops.run_while(run, node),
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: lambda run, node: trying.run_try(run, node),
    ast.TryStar: lambda run, node: trying.run_try(run, node),
    ast.Raise: lambda run, node: trying.run_raise(run, node),
    ast.Assert: lambda run, node: trying.run_assert(run, node),
    ast.Match: lambda run, node: matching.run_match(run, node),
    ast.Import: lambda run, node: modules.run_import(run, node),
    ast.ImportFrom: lambda run, node: modules.run_import_from(run, node),
    ast.FunctionDef: _define,
    ast.AsyncFunctionDef: _define,
    ast.ClassDef: lambda run, node: class_statement.define(run, node),
    getattr(ast, "TypeAlias", ast.stmt): _define_alias,
}
