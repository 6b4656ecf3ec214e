"""Calls: of the project's functions, which are followed, of libraries' models, and of unknowns."""

from __future__ import annotations

import ast
from functools import partial
from math import prod

from gradten._checker import (
    budgets,
    classes,
    containers,
    contracts,
    escaping,
    expressions,
    functions,
    generators,
    listing,
    memo,
    opaques,
    paths,
    sequences,
    statements,
)
from gradten._checker.heap import MISSING
from gradten._checker.run import SPENT, Frame, Guard, Run
from gradten._checker.scopes import Scope
from gradten._checker.sources import body_of, is_stub
from gradten._checker.values import (
    MORE_KEYWORDS,
    Items,
    Keywords,
    OneOf,
    Opaque,
    Value,
    silenced,
)

MAX_DEPTH = 80
MAX_RECURSION = 8
_MAX_COMBINATIONS = 8


def call(
    run: Run, callee: object, arguments: Items = (), keywords: Keywords | None = None
) -> object:
    keywords = keywords or {}
    callee = paths.present(run, callee)
    if type(callee) is OneOf:
        return paths.for_each_option(run, callee, lambda f: call(run, f, arguments, keywords))
    if isinstance(callee, Opaque) and callee.kind is None:
        return opaques.call(run, callee, arguments, keywords)
    if isinstance(callee, Value) and not isinstance(callee, Opaque):
        result = callee.call(run, arguments, keywords)
        if result is not NotImplemented:
            return result
        if not callee.is_modelled:
            return call_unknown(run, (callee, *arguments), keywords)
    shown = expressions.describe(run, callee)
    refuse_use(run, callee, "operator", f'"{shown}" not callable', "TypeError")
    return silenced()


def refuse_use(run: Run, value: object, code: str, message: str, *raises: str) -> None:
    """Refuse what cannot be done to a value of this type.

    The type of a tensor, of what holds one, and of an object of the project is reliable wherever
    tensor errors are. Other values, `None` above all, are often tied to a condition in a way that
    the checker does not see.
    """
    is_object = isinstance(value, classes.Instance) and code != "attr-defined"
    if is_object or containers.holds_tensors(run, value):
        run.refuse(code, message, raises=raises)
    else:
        run.refuse_if_certain(code, message, *raises)


def call_unknown(run: Run, arguments: Items, keywords: Keywords, why: str = "") -> Opaque:
    """A call of code that is not followed, which may change whatever it is given."""
    escaping.escape(run, (*arguments, *keywords.values()))
    return Opaque(why=why)


def call_native(run: Run, native: functions.Native, arguments: Items, keywords: Keywords) -> object:
    if not native.takes_options:
        choices = [each for each in (*arguments, *keywords.values()) if type(each) is OneOf]
        if choices:
            return _call_with_options(run, native, arguments, keywords, choices)
    result: object = NotImplemented
    if native.takes_unknowns or (MORE_KEYWORDS not in keywords and sequences.is_exact(arguments)):
        try:
            result = native.model(run, *arguments, **keywords)
        except TypeError as error:
            # Without a deeper frame, the model's own parameters have refused the arguments.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
    if result is NotImplemented:
        return opaques.call(run, opaques.external(run, native.name), arguments, keywords)
    return result


def _call_with_options(
    run: Run, native: functions.Native, arguments: Items, keywords: Keywords, choices: list[OneOf]
) -> object:
    def with_option(option: object) -> object:
        given = tuple(option if each is choices[0] else each for each in arguments)
        named = {key: option if each is choices[0] else each for key, each in keywords.items()}
        return call_native(run, native, given, named)

    if prod(len(choice.options) for choice in choices) > _MAX_COMBINATIONS:
        return with_option(call_unknown(run, (choices[0],), {}, "it is one of too many values"))
    return paths.for_each_option(run, choices[0], with_option)


def call_function(
    run: Run, function: functions.Function, arguments: Items, keywords: Keywords
) -> object:
    receiver = arguments[0] if function.takes_self and arguments else None
    try:
        given = functions.bind(run, function.node.args, function.defaults, arguments, keywords)
    except functions.BindingError as error:
        _refuse_binding(run, function, str(error))
        return silenced()
    bound = {**function.defaults, **given}
    if run.recorder:
        run.recorder.note_arguments(function, bound)
    if (why := _reason_not_to_follow(run, function, receiver)) is not None:
        return _skip(run, function, bound, why)
    if not run.modes.get("option"):
        run.state(reached).add(function.node)
    if body_of(function.node).is_generator:
        if run.recorder:
            run.recorder.record(function, bound, Opaque)
        entry = contracts.signatures.enter(run, function, bound)
        return generators.Generator(run, function, bound, entry) if entry else silenced()
    follow = partial(_follow, run, function, bound)
    if isinstance(function.node, ast.AsyncFunctionDef):
        return generators.Coroutine(follow())
    if run.recorder:
        result = run.recorder.record(function, bound, follow)
    else:
        result = memo.remembered(run, function, arguments, keywords, follow)
    return memo.cached(run, function, bound, result) if function.is_cached else result


def reached(run: Run) -> set[ast.AST]:
    """The functions that some call has led into."""
    return set()


def _refuse_binding(run: Run, function: functions.Function, message: str) -> None:
    owner = function.owner
    name = f'"{function.short_name}"' + (f' of "{owner.name}"' if owner else "")
    if owner and function.is_constructor:
        name = f'"{owner.name}"'
    # Which function is called may hang on a condition, unless it is called by its own name.
    called = getattr(getattr(run.node, "func", None), "id", None)
    is_fixed = called == (owner.name if owner else function.short_name)
    unless = Guard.HUSHED if is_fixed else Guard.CERTAIN if run.proof else Guard.UNDECIDED
    run.refuse("call-arg", message.format(name), raises=("TypeError",), unless=unless)


def _reason_not_to_follow(run: Run, function: functions.Function, receiver: object) -> str | None:
    if run.is_spent:
        return SPENT
    is_alone = run.proof or run.modes.get("conformance")
    if is_alone and contracts.signatures.is_proved_apart(run, function):
        return ""
    if run.proof and function.owner and not function.is_constructor:
        is_overridden = function.owner.is_overridden(run, function.short_name, receiver)
        if is_overridden or is_stub(function.node):
            return "a subclass may override the method that gives it"
    depth = repeats = 0
    is_conditional = False
    for frame in run.frame.stack():
        depth += 1
        is_conditional |= bool(frame.branches or (frame.exit and frame.exit.outcomes))
        is_same = frame.receiver is receiver or function.is_constructor
        if frame.function and frame.function.node is function.node and is_same:
            repeats += 1
            if is_conditional or repeats >= MAX_RECURSION:
                return "it comes from a recursion whose depth is not known"
    return "the calls are nested too deeply" if depth > MAX_DEPTH else None


def _skip(run: Run, function: functions.Function, bound: functions.Bound, why: str) -> object:
    """Check a call against the signature alone, and forget what the body may change."""
    run.doubts += 1
    entry = contracts.signatures.enter(run, function, dict(bound))
    held = [tuple(each.values()) if isinstance(each, dict) else each for each in bound.values()]
    # In a proof, what the project's methods may change of an object is forgotten from the start.
    is_loosened = function.takes_self and run.proof and not function.is_constructor
    with run.in_mode(escaping.BY_PROJECT, not function.is_constructor):
        escaping.escape(run, (function, *held[bool(is_loosened) :]))
    if entry is None:
        return silenced()
    has_tensors = any(getattr(x, "is_library_value", False) for x in sequences.leaves((*held,)))
    is_lost = has_tensors and not (run.proof or entry.contract.is_proved)
    if is_lost and why not in ("", SPENT):
        budgets.note_unfollowed(run, function.name, why)
    return entry.declared_result(run, None if is_lost or why == SPENT else why)


def _follow(run: Run, function: functions.Function, bound: functions.Bound) -> object:
    entry = contracts.signatures.enter(run, function, bound)
    if entry is None:
        return silenced()
    return entry.leave(run, run_body(run, new_frame(run, function, bound, entry)))


def new_frame(
    run: Run,
    function: functions.Function,
    bound: functions.Bound,
    entry: contracts.signatures.Entry,
) -> Frame:
    run.steps += budgets.CALL_STEPS * (1 + bool(entry.contract.parameters))
    scope = Scope(run, body_of(function.node), function.scope)
    for name, value in bound.items():
        value = functions.keywords_to_dict(run, value) if isinstance(value, dict) else value
        run.heap.set(scope, name, value)
    first = functions.parameters_of(function.node.args)[:1]
    receiver = bound.get(first[0].arg, MISSING) if first and function.takes_self else None
    return Frame(function.source, scope, run.frame, run.site, function, receiver, entry)


def run_body(run: Run, frame: Frame) -> object:
    """Run the function of a new frame, and give what it returns."""
    assert frame.function
    caller, node, body = run.frame, run.node, frame.function.node.body
    run.frame = frame
    frame.exit = paths.new_exit(run)
    if frame.source is run.focus:
        for parameter in functions.parameters_of(frame.function.node.args):
            listing.note_expression(run, parameter, frame.scope.fields.get(parameter.arg))
    try:
        if not isinstance(body, list):
            return expressions.evaluate(run, body)
        return paths.until(run, frame.exit, partial(statements.run_function, run, body))
    finally:
        run.frame, run.node = caller, node
        frame.scope.close()
