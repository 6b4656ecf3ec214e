"""Evaluating expressions."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from gradten._checker import (
    aliases,
    attributes,
    calls,
    comparisons,
    conditions,
    containers,
    generators,
    integers,
    joining,
    listing,
    loops,
    modules,
    opaques,
    operators,
    paths,
    sequences,
    statements,
)
from gradten._checker.heap import MISSING
from gradten._checker.run import Run
from gradten._checker.scopes import Scope
from gradten._checker.sources import Body
from gradten._checker.values import (
    MORE_KEYWORDS,
    Condition,
    Items,
    Keywords,
    Many,
    OneOf,
    Opaque,
    Slice,
    Value,
    options_of,
    silenced,
)
from gradten._spec.sizes import Poly, type_of

OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and"},
    **{ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
}
_MAX_LETTERS = 128
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def evaluate(run: Run, node: ast.expr) -> object:
    run.steps += 1
    value = _EVALUATORS.get(type(node), _unknown)(run, node)
    if run.focus:
        listing.note_expression(run, node, value)
    return value if run.recorder is None else run.recorder.trace(node, value)


def describe(run: Run, value: object) -> str:
    """A value's type, in the words of a message."""
    if isinstance(value, OneOf):
        options = (describe(run, each) for each in value.options if each is not MISSING)
        return " | ".join(dict.fromkeys(options))
    if isinstance(value, tuple):
        shown = (
            f"*{describe(run, x.item)}" if type(x) is Many else describe(run, x) for x in value
        )
        return f"tuple[{', '.join(shown)}]" if len(value) <= 8 else "tuple"
    if isinstance(value, Value):
        return value.describe(run)
    return (
        "None" if value is None else "int" if isinstance(value, Poly) else type_of(value).__name__
    )


def items_of(run: Run, value: object) -> Items:
    """What a loop over `value` gets."""
    if isinstance(value := paths.present(run, value), tuple):
        return value
    if isinstance(value, OneOf):
        joined = paths.for_each_option(run, value, lambda each: _Listed(items_of(run, each)))
        return joined.items(run) if isinstance(joined, _Listed) else sequences.unknown_items(run)
    if isinstance(value, str):
        return tuple(value) if len(value) <= _MAX_LETTERS else (Many(Opaque(str), len(value)),)
    if isinstance(value, bytes):
        return (Many(Opaque(int), len(value)),)
    if isinstance(value, Opaque) and value.kind in (None, str):
        count = integers.as_size(run, opaques.length(run, value))
        return (Many(opaques.derived(value, value.kind), count),)
    if isinstance(value, Value) and not isinstance(value, Opaque):
        if (items := value.items(run)) is not None:
            return items
        if not value.lacks(run, "__iter__", "__getitem__", "__aiter__"):
            return sequences.unknown_items(run, calls.call_unknown(run, (value,), {}))
    message = f'"{describe(run, value)}" object is not iterable'
    calls.refuse_use(run, value, "misc", message, "TypeError")
    return sequences.unknown_items(run, silenced())


def items_in_turn(run: Run, value: object) -> Items:
    """As `items_of`, for a reader whose own code runs between one item and the next."""
    if isinstance(value, containers.Iterator):
        value.begin(run)
    return items_of(run, value)


class _Listed(Value):
    """Items on their way through a join, which would keep tuples of two lengths apart."""

    def __init__(self, items: Items) -> None:
        self._items = items

    def items(self, run: Run) -> Items:
        return self._items

    def join(self, other: object, joiner: joining.Joiner) -> object:
        return _Listed(joiner.join_items(self._items, items_of(joiner.run, other)))


def evaluate_all(run: Run, nodes: Sequence[ast.expr]) -> Items:
    """The items of a display or the arguments of a call, with each `*starred` one spread out."""
    items: list[object] = []
    for node in nodes:
        if type(node) is ast.Starred:
            spread = evaluate(run, node.value)
            run.node = node
            items += sequences.spelled_out(run, items_of(run, spread))
        elif type(node) is ast.GeneratorExp:
            # A function that is given a generator expression nearly always reads it at once.
            items.append(_comprehension(run, node))
        else:
            items.append(evaluate(run, node))
    return tuple(items)


def evaluate_keywords(run: Run, nodes: list[ast.keyword]) -> Keywords:
    keywords: Keywords = {}
    for node in nodes:
        value = evaluate(run, node.value)
        if node.arg:
            keywords[node.arg] = value
            continue
        for entry in containers.entries_of(run, value):
            pair = entry.item if isinstance(entry, Many) else entry
            if isinstance(entry, tuple) and isinstance(entry[0], str):
                keywords[entry[0]] = entry[1]
            else:
                keywords[MORE_KEYWORDS] = calls.call_unknown(run, (pair,), {})
    return keywords


def _unknown(run: Run, node: ast.expr) -> object:
    return Opaque()


def _name(run: Run, node: ast.Name) -> object:
    scope = run.frame.scope
    value = scope.load(run, node.id)
    if value is MISSING:
        run.node = node
        return modules.load_builtin(run, node.id)
    if scope.has_aliases:
        aliases.check_read(run, node, value)
    return containers.sure(value) if type(value) is OneOf else value


def _attribute(run: Run, node: ast.Attribute) -> object:
    value = evaluate(run, node.value)
    run.node = node
    return attributes.load(run, value, mangled(run, node.attr))


def mangled(run: Run, name: str) -> str:
    """Within a class, Python adds the class's name to a name that starts with two underscores."""
    if not name.startswith("__") or name.endswith("__"):
        return name
    function = run.frame.function
    return f"_{function.owner.name.lstrip('_')}{name}" if function and function.owner else name


def _subscript(run: Run, node: ast.Subscript) -> object:
    value, key = evaluate(run, node.value), evaluate(run, node.slice)
    run.node = node
    return operators.subscript(run, value, key)


def _slice(run: Run, node: ast.Slice) -> object:
    return Slice(*(part and evaluate(run, part) for part in (node.lower, node.upper, node.step)))


def _call(run: Run, node: ast.Call) -> object:
    callee = evaluate(run, node.func)
    arguments, keywords = evaluate_all(run, node.args), evaluate_keywords(run, node.keywords)
    run.node = node
    result = calls.call(run, callee, arguments, keywords)
    if run.frame.scope.has_aliases:
        aliases.note_call(run, node, result)
    return result


def _binary(run: Run, node: ast.BinOp) -> object:
    left, right = evaluate(run, node.left), evaluate(run, node.right)
    if left is right and run.frame.scope.has_aliases:
        aliases.check_operands(run, node, left)
    run.node = node
    return operators.binary(run, OPERATORS[type(node.op)], left, right)


def _unary(run: Run, node: ast.UnaryOp) -> object:
    if isinstance(node.op, ast.Not):
        return conditions.negate(conditions.test(run, node.operand))
    value = evaluate(run, node.operand)
    run.node = node
    return operators.unary(run, OPERATORS[type(node.op)], value)


def _compare(run: Run, node: ast.Compare) -> object:
    left = evaluate(run, node.left)
    outcome: bool | Condition = True
    for operator, operand in zip(node.ops, node.comparators, strict=True):
        right = evaluate(run, operand)
        run.node = node
        result = _compare_pair(run, operator, left, right)
        if len(node.ops) == 1:
            return result
        outcome, left = conditions.both(outcome, conditions.truth(run, result)), right
        if outcome is False:
            break
    return outcome


def _compare_pair(run: Run, operator: ast.cmpop, a: object, b: object) -> object:
    if isinstance(operator, ast.Is | ast.IsNot):
        result = comparisons.is_identical(run, a, b)
    elif isinstance(operator, ast.In | ast.NotIn):
        result = _contains(run, b, a)
    else:
        name = OPERATORS[type(operator)]
        if _may_be_tensor(a):
            return paths.for_each_option(run, a, lambda x: _compare_pair(run, operator, x, b))
        if _may_be_tensor(b):
            return paths.for_each_option(run, b, lambda x: _compare_pair(run, operator, a, x))
        return comparisons.compare(run, name, a, b)
    return conditions.negate(result) if isinstance(operator, ast.IsNot | ast.NotIn) else result


def _may_be_tensor(value: object) -> bool:
    options = value.options if isinstance(value, OneOf) else ()
    return any(isinstance(option, Value) and option.is_library_value for option in options)


def _contains(run: Run, whole: object, item: object) -> bool | Condition:
    whole = paths.present(run, whole)
    if isinstance(item, OneOf):
        return comparisons.split_options(item, [_contains(run, whole, x) for x in item.options])
    if isinstance(whole, tuple):
        return comparisons.is_among(run, item, whole)
    if isinstance(whole, str) and isinstance(item, str):
        return item in whole
    result = whole.contains(run, item) if isinstance(whole, Value) else NotImplemented
    if result is NotImplemented:
        return Condition(hushes=any(getattr(each, "hushes", False) for each in options_of(item)))
    return conditions.truth(run, result)


def _conditional(run: Run, node: ast.IfExp) -> object:
    condition = conditions.test(run, node.test)
    return paths.either(
        run, condition, lambda: evaluate(run, node.body), lambda: evaluate(run, node.orelse)
    )


def _list(run: Run, node: ast.List) -> object:
    items = evaluate_all(run, node.elts)
    run.node = node
    return containers.List(run, items)


def _set(run: Run, node: ast.Set) -> object:
    items = evaluate_all(run, node.elts)
    run.node = node
    result = containers.Set(run, {})
    result.add_all(run, items)
    return result


def _dict(run: Run, node: ast.Dict) -> object:
    run.node = node
    result = containers.Dict(run, {})
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            result.absorb(run, evaluate(run, value))
        else:
            result.put(run, evaluate(run, key), evaluate(run, value))
    return result


def _comprehension(run: Run, node: _Comprehension) -> object:
    return _collected(run, node, comprehend(run, node, evaluate(run, node.generators[0].iter)))


def _generator_expression(run: Run, node: ast.GeneratorExp) -> object:
    """A proof reads the generator at once, since it may never see the reader."""
    if run.proof:
        return _comprehension(run, node)
    return generators.Postponed(run, node, evaluate(run, node.generators[0].iter))


def comprehend(run: Run, node: _Comprehension, first: object) -> containers.List:
    """The items of a comprehension whose first loop runs over `first`."""
    frame, outer = run.frame, run.frame.scope
    run.node = node
    made = containers.List(run, ())

    def run_clause(clauses: list[ast.comprehension], source: object) -> None:
        run.node = clauses[0].iter
        loops.for_each(run, items_in_turn(run, source), lambda item: run_round(clauses, item))

    def run_round(clauses: list[ast.comprehension], item: object) -> None:
        statements.assign(run, clauses[0].target, item)
        passes = (
            conditions.test(run, ast.BoolOp(ast.And(), tests))
            if (tests := clauses[0].ifs)
            else True
        )
        paths.either(run, passes, lambda: descend(clauses[1:]), lambda: None)

    def descend(clauses: list[ast.comprehension]) -> None:
        if clauses:
            run_clause(clauses, evaluate(run, clauses[0].iter))
        elif isinstance(node, ast.DictComp):
            made.append(run, (evaluate(run, node.key), evaluate(run, node.value)))
        else:
            made.append(run, evaluate(run, node.elt))

    targets = (part for clause in node.generators for part in ast.walk(clause.target))
    names = Counter(part.id for part in targets if isinstance(part, ast.Name))
    frame.scope = Scope(run, Body(names), outer.parent if outer.is_class else outer)
    try:
        run_clause(node.generators, first)
    finally:
        frame.scope.close()
        frame.scope = outer
    run.node = node
    return made


def _collected(run: Run, node: ast.expr, made: containers.List) -> object:
    if isinstance(node, ast.GeneratorExp):
        return containers.Iterator(run, made.get(run))
    if isinstance(node, ast.SetComp):
        members = containers.Set(run, {})
        members.add_all(run, made.get(run))
        return members
    if isinstance(node, ast.DictComp):
        pairs = containers.Dict(run, {})
        pairs.absorb(run, made)
        return pairs
    return made


def _formatted(run: Run, node: ast.JoinedStr) -> object:
    parts: list[object] = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = evaluate(run, part.value)
            spec = part.format_spec and evaluate(run, part.format_spec)
            run.node = node
            parts.append(format_value(run, value, spec) if part.conversion == -1 else Opaque(str))
        else:
            parts.append(evaluate(run, part))
    texts = [part for part in parts if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(parts) else Opaque(str)


def format_value(run: Run, value: object, spec: object) -> object:
    """`format(value, spec)`."""
    if not spec:
        return str(value) if isinstance(value, int | str) else Opaque(str)
    is_numeric = isinstance(spec, str) and spec[-1] in "dfeg%"
    if isinstance(value, Value) and not isinstance(value, Opaque | OneOf):
        is_refused = value.unary(run, "format") is NotImplemented
        is_refused = is_refused and value.lacks(run, "__format__")
    else:
        is_refused = value is None or isinstance(value, tuple | str)
    if is_numeric and is_refused:
        message = f'"{describe(run, value)}" cannot be formatted as a number, with "{spec}"'
        calls.refuse_use(run, value, "str-format", message, "TypeError", "ValueError")
    return Opaque(str)


def _lambda(run: Run, node: ast.Lambda) -> object:
    return statements.make_function(run, node)


def _walrus(run: Run, node: ast.NamedExpr) -> object:
    statements.assign(run, node.target, value := evaluate(run, node.value))
    return value


def _await(run: Run, node: ast.Await) -> object:
    value = evaluate(run, node.value)
    return value.result if isinstance(value, generators.Coroutine) else Opaque()


def _yield(run: Run, node: ast.Yield | ast.YieldFrom) -> object:
    frame, value = run.frame, node.value and evaluate(run, node.value)

    def give(item: object) -> None:
        run.node = node
        if frame.entry:
            frame.entry.check_yield(run, item)
        if frame.on_yield:
            frame.on_yield(item)

    run.node = node
    if isinstance(node, ast.YieldFrom):
        loops.for_each(run, items_of(run, value), give)
    else:
        give(value)
    return Opaque()


_EVALUATORS: dict[type[ast.expr], Callable[[Run, Any], object]] = {
    ast.Constant: lambda run, node: node.value,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: lambda run, node: conditions.evaluate_boolean(
        run, node.values, isinstance(node.op, ast.And)
    ),
    ast.IfExp: _conditional,
    ast.Tuple: lambda run, node: sequences.bounded(run, evaluate_all(run, node.elts)),
    ast.List: _list,
    ast.Set: _set,
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _generator_expression,
    ast.DictComp: _comprehension,
    ast.JoinedStr: _formatted,
    ast.Lambda: _lambda,
    ast.NamedExpr: _walrus,
    ast.Await: _await,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
