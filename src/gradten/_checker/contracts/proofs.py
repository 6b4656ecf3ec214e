"""Checking a function alone, for all the values that its annotations allow.

This is done for each function with shapes in its signature, and for each that no call has reached.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gradten._checker import (
    budgets,
    calls,
    classes,
    containers,
    escaping,
    functions,
    listing,
    patching,
    sequences,
    statements,
)
from gradten._checker.contracts import (
    declarations,
    divisions,
    hints,
    refusals,
    signatures,
    stand_ins,
)
from gradten._checker.contracts.hints import CLASS_SCOPE
from gradten._checker.heap import MISSING, next_serial
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Frame, Guard, Run, Site, Stop
from gradten._checker.scopes import Scope
from gradten._checker.sources import Source, assigned_attributes, body_of, is_stub
from gradten._checker.values import MORE_KEYWORDS, Many, OneOf, Opaque, Stored
from gradten._spec import dtypes
from gradten._spec.grammar import too_large
from gradten._spec.kinds import CPU, CUDA, Dense, Sparse
from gradten._spec.matching import Bindings
from gradten._spec.sizes import Size, Var, as_variable, variable
from gradten._spec.spec import Axis, Group, Spec
from gradten._spec.spellings import misspelt
from gradten.errors import ShapeError

# A function that is generic in a kind is checked with the first value, and then with each other.
_SAMPLES = {
    "gradient": [Spec(gradient=False), Spec(gradient=True)],
    "layout": [Spec(layout=Dense), Spec(layout=Sparse)],
    "device": [Spec(device=CPU()), Spec(device=CUDA(0))],
    "dtype": [
        Spec(dtype=dtypes.only(each)) for each in (dtypes.float32, dtypes.float64, dtypes.int64)
    ],
}
_FAILING = ("xfail", "expectedFailure")
_MAX_MADE_UP = 3
_REASSIGNED = "it is assigned in several places"


def prove_file(run: Run, source: Source, scope: Scope, declared: bool) -> None:
    """Check the functions of a module whose top level has run.

    The functions that have `declared` shapes or sizes come first, in all files. Their proofs may
    reach others, which then need no proof without any knowledge of their arguments.
    """
    run.frame = Frame(source, scope)
    with run.heap.trial():
        _forget_unstable(run, source, scope)
        patching.forget_all_patched(run, scope)
        known = run.state(statements.definitions).values()
        pending = [function for function in known if function.source is source]
        for function in pending:
            if function.node not in run.state(calls.reached):
                escaping.escape(run, tuple(_globals_changed_by_callees(run, function)))
        pending = [function for function in pending if _is_declared(run, function) == declared]
        _prove_all(run, [function for function in pending if not function.scope.parent])
        done = run.state(_proved)
        _prove_all(run, [each for each in pending if each.scope.parent and each.node not in done])


def prove_imported_classes(run: Run, sources: Sequence[Source]) -> None:
    """Learn what the classes of other files or cells assume about the sizes that they are given."""
    for cls in divisions.newly_constructed(run):
        members = (getattr(each, "function", each) for each in cls.fields.values())
        methods = [each for each in members if isinstance(each, functions.Function)]
        group = [each for each in methods if each.owner is cls and each.source not in sources]
        if any(divisions.may_split(function.node) for function in group):
            source, scope = group[0].source, group[0].scope.globals
            run.frame = Frame(source, scope)
            with run.heap.trial():
                _forget_unstable(run, source, scope)
                _prove_all(run, [function for function in group if _is_declared(run, function)])


def _proved(run: Run) -> set[ast.AST]:
    return set()


def _prove_all(run: Run, pending: list[functions.Function]) -> None:
    groups: dict[object, list[functions.Function]] = {}
    for function in pending:
        is_method = function.takes_self and not function.is_class_method
        groups.setdefault(function.owner if is_method else function, []).append(function)
    for owner, group in groups.items():
        if not any(_needs_proof(run, function) for function in group):
            continue
        with run.heap.trial():
            for scope in _closure(group[0]):
                _forget_unstable(run, group[0].source, scope)
            receiver: object = Opaque(label="self", why=None)
            if isinstance(owner, classes.Class):
                with _proving(run, group[0]):
                    receiver = make_instance(run, owner, is_rigid=True)
            for function in group:
                is_done = function.short_name == "__init__" and isinstance(
                    receiver, classes.Instance
                )
                if _needs_proof(run, function) and not is_done:
                    _prove(run, function, receiver)


def _closure(function: functions.Function) -> Iterator[Scope]:
    scope = function.scope
    while scope.parent:
        yield scope
        scope = scope.parent


def _is_declared(run: Run, function: functions.Function) -> bool:
    run.node = function.node
    return signatures.contract_of(run, function).is_proved


def _is_meant_to_fail(function: functions.Function) -> bool:
    marks = (getattr(each, "func", each) for each in getattr(function.node, "decorator_list", ()))
    return any(getattr(mark, "attr", getattr(mark, "id", "")) in _FAILING for mark in marks)


def _needs_proof(run: Run, function: functions.Function) -> bool:
    is_reached = function.node in run.state(calls.reached) or _is_meant_to_fail(function)
    return not is_stub(function.node) and (_is_declared(run, function) or not is_reached)


@contextmanager
def _proving(run: Run, function: functions.Function) -> Iterator[None]:
    saved = run.frame, run.proof, run.guard, run.exits, run.modes
    run.frame, run.node = Frame(function.source, function.scope), function.node
    run.proof, run.guard, run.exits, run.modes = (
        run.heap.mark(),
        Guard.CERTAIN,
        [],
        {"recording": None},
    )
    try:
        is_declared = _is_declared(run, function)
        steps = budgets.PROOF_STEPS if is_declared else budgets.PLAIN_PROOF_STEPS
        with budgets.allowance(run, function.node, steps), suppress(Stop):
            yield
    finally:
        run.frame, run.proof, run.guard, run.exits, run.modes = saved


def _prove(run: Run, function: functions.Function, receiver: object) -> None:
    contract = signatures.contract_of(run, function)
    cases: list[tuple[bool, dict[Var, Spec]]] = [(False, {})]
    if any(_is_optional(function, name, hint) for name, hint in contract.parameters.items()):
        cases.append((True, {}))
    cases += [(False, kinds) for kinds in _kind_samples(contract)]
    start = next_serial()
    run.state(_proved).add(function.node)
    for place, (omits, kinds) in enumerate(cases):
        with run.heap.trial():
            with _proving(run, function), run.in_mode("variant", place > 0 and listing.OTHER_CASE):
                result = _run_alone(run, function, receiver, f"{next_serial()}", omits, kinds)
                table.hooks.finish_proof(run, result)
            # A function that is defined within this one has seen no other closure.
            made = run.state(statements.definitions)
            inner = [made[node] for node in body_of(function.node).functions if node in made]
            _prove_all(run, [] if place else [each for each in inner if each.born > start])


def _is_optional(function: functions.Function, name: str, hint: object) -> bool:
    may_be_none = None in hints.alternatives(hint) or function.defaults.get(name, 0) is None
    return may_be_none and hints.has_shapes(hint)


def _kind_samples(contract: signatures.Contract) -> list[dict[Var, Spec]]:
    tensors = [each for hint in contract.parameters.values() for each in hints.tensors_in(hint)]
    samples = {var: _SAMPLES[kind] for tensor in tensors for kind, var in tensor.pattern.links}
    for tensor in tensors:
        for _, var in tensor.pattern.links:
            samples[var] = [each for each in samples[var] if each.dtype & tensor.pattern.spec.dtype]
    first = {var: options[0] for var, options in samples.items() if options}
    others = [first | {var: other} for var, options in samples.items() for other in options[1:]]
    return [first, *others] if first else []


def bind_words(annotations: list[object], scope: str) -> Bindings:
    """Give each word and each group in some annotations a variable in `scope`."""
    bindings = Bindings()
    for hint in annotations:
        for word in stand_ins.words_in(hint):
            bindings.sizes[Var(word)] = variable(Var(word, scope))
        for item in (item for each in hints.tensors_in(hint) for item in each.pattern.spec.shape):
            if isinstance(item, Group) and item.var:
                bindings.groups[item.var] = (Group(Var(item.var.name, scope), nameless=True),)
    return bindings


def _run_alone(
    run: Run,
    function: functions.Function,
    receiver: object,
    scope: str | None,
    omits: bool = False,
    kinds: dict[Var, Spec] | None = None,
) -> object:
    """Call a function with made-up arguments. `scope` is that of its sizes, unless they are opaque.

    With `omits`, the optional tensors are `None`, and the words that only they have are 0.
    """
    contract, declared = signatures.contract_of(run, function), function.node.args
    names = [parameter.arg for parameter in functions.parameters_of(declared)]
    optional = [
        name for name in names if _is_optional(function, name, contract.parameters.get(name))
    ]
    bound: functions.Bound = {names[0]: receiver} if function.takes_self and names else {}
    if bound and declared.vararg and names[0] == declared.vararg.arg:
        bound[names[0]] = (receiver, *sequences.unknown_items(run))
    words = declarations.words_of(run, receiver) if isinstance(receiver, classes.Instance) else {}
    given: dict[str, Size] = {}
    for name, hint in contract.parameters.items():
        if scope and name not in bound and declarations.binds_sizes(hint):
            bound[name] = value = _make_sizes(run, name, hint, scope)
            given |= (
                declarations.words_of(run, value)
                if isinstance(value, classes.Instance)
                else {name: variable(Var(name, scope))}
            )
    if function.is_constructor and isinstance(receiver, classes.Instance):
        declarations.record_words(run, receiver, given)
    words |= given
    bindings = bind_words(list(contract.parameters.values()), scope or f"?{next_serial()}")
    if omits:
        needed = [name for name in contract.parameters if name not in optional]
        for word in set(_plain_words(contract, optional)) - set(_plain_words(contract, needed)):
            bindings.sizes[Var(word)] = 0
    bindings.sizes |= {Var(word): size for word, size in words.items()}
    bindings.kinds = kinds or {}
    _check_annotations(run, function, contract, words, bindings)
    entry = signatures.Entry(function.name, contract, bindings)
    for name in names:
        if name not in bound:
            is_omitted = omits and name in optional
            bound[name] = (
                None if is_omitted else _make_argument(run, function, name, entry, optional)
            )
    frame = calls.new_frame(run, function, bound, entry)
    frame.call = None if scope else frame.call
    if body_of(function.node).is_generator:
        frame.on_yield = lambda value: None
    return calls.run_body(run, frame)


def _plain_words(contract: signatures.Contract, names: list[str]) -> Iterator[str]:
    for tensor in (each for name in names for each in hints.tensors_in(contract.parameters[name])):
        for axis in tensor.pattern.spec.shape:
            if isinstance(axis, Axis) and not axis.or_one and (var := as_variable(axis.size)):
                yield var.name


def _make_sizes(run: Run, name: str, hint: object, scope: str) -> object:
    if isinstance(hint, classes.Class):
        return make_instance(run, hint, is_rigid=True, scope=scope)
    size = variable(Var(name, scope))
    return OneOf((size, None)) if None in hints.alternatives(hint) else size


def _make_argument(
    run: Run, function: functions.Function, name: str, entry: signatures.Entry, optional: list[str]
) -> object:
    hint, declared = entry.contract.parameters.get(name, MISSING), function.node.args
    unknown = Opaque(label=name, why="its type is Any")
    unknown.may_be_tensor = True
    if hint is MISSING:
        if declared.vararg and name == declared.vararg.arg:
            return sequences.unknown_items(run, unknown)
        return (
            {MORE_KEYWORDS: unknown} if declared.kwarg and name == declared.kwarg.arg else unknown
        )
    if name in optional:
        hint = hints.Hint(hints.UNION, tuple(filter(None, hints.alternatives(hint))))
    elif function.defaults.get(name, MISSING) is None:
        hint = hints.Hint(hints.UNION, (hint, None))
    why = "" if any(hints.tensors_in(hint)) else unknown.why
    return stand_ins.make_up(run, hint, lambda each: stand_ins.inside(each, entry), name, why)


def _check_annotations(
    run: Run,
    function: functions.Function,
    contract: signatures.Contract,
    words: dict[str, Size],
    bindings: Bindings,
) -> None:
    """Refuse a misspelt size of the class, and point out a size that is too large to check."""
    annotations, site = (
        [*contract.parameters.values(), contract.result],
        Site(function.source, function.node),
    )
    for word in dict.fromkeys(word for hint in annotations for word in stand_ins.words_in(hint)):
        if meant := misspelt(word, words):
            error = ShapeError(
                f"{word!r} would be a new variable, but looks like the size {meant!r}",
                remedy=f"did you mean {meant!r}?",
            )
            refusals.report(run, error.during(function.name), site=site)
            bindings.sizes[Var(word)] = None
    for tensor in (each for hint in annotations for each in hints.tensors_in(hint)):
        if run.strict and tensor.text and (item := too_large(tensor.text)):
            run.refuse("tensor-unchecked", f"the size {item} is too large to check", site=site)


def make_instance(
    run: Run,
    cls: classes.Class,
    is_rigid: bool,
    spec_of: stand_ins.SpecOf | None = None,
    scope: str = CLASS_SCOPE,
) -> object:
    """An object that stands for every instance of a class, at any time in its life.

    If the object `is_rigid`, its sizes are variables that stand for all sizes. The class's own
    methods are proved on such an object.
    """
    depth = run.modes.get("made up", 0)
    if not isinstance(depth, int) or depth >= _MAX_MADE_UP or cls.fields.get("<metaclass>"):
        return Opaque(why=f"it is any {cls.name}")
    instance = classes.Instance(run, cls)
    constructor = cls.lookup(run, "__init__")
    with run.in_mode("made up", depth + 1), _reporting(run, is_rigid):
        try:
            if isinstance(constructor, functions.Function):
                _run_alone(run, constructor, instance, scope if is_rigid else None)
            else:
                instance.call_hook(run, "<made up>", scope if is_rigid else None, spec_of)
            instance.call_hook(run, "<constructed>")
        except Stop:
            run.heap.set(instance, classes.OPEN, True)
    instance.may_be_subclass = True
    _forget_overridden(run, instance)
    loosen(run, instance)
    return instance


def _forget_overridden(run: Run, instance: classes.Instance) -> None:
    """Forget the attributes that the constructor of a subclass assigns anew."""
    for cls in instance.cls.subclasses:
        if isinstance(constructor := cls.fields.get("__init__"), functions.Function):
            for name in assigned_attributes(constructor.node) & instance.attributes(run).keys():
                unknown = declarations.unknown_attribute(run, instance, name, _REASSIGNED)
                run.heap.set(instance, name, unknown)


@contextmanager
def _reporting(run: Run, is_reported: bool) -> Iterator[None]:
    if is_reported:
        yield
    else:
        with run.quietly(), run.in_mode("variant", True):
            yield


def _forget_unstable(run: Run, source: Source, scope: Scope) -> None:
    """Forget the variables that may have had other values when the function was called."""
    for name, value in scope.variables().items():
        is_shared = isinstance(value, Stored) and value.is_shared
        if name in source.usage.globals and is_shared and not isinstance(value, classes.Instance):
            escaping.escape(run, value)
        is_rebound = scope.body.bindings[name] > 1 and name not in scope.body.definitions
        if is_rebound or (
            name in source.usage.globals and not (is_shared or isinstance(value, Tensor))
        ):
            run.heap.set(scope, name, Opaque(label=name, why=_REASSIGNED))
    loosen(run, tuple(scope.variables().values()))


def _globals_changed_by_callees(run: Run, function: functions.Function) -> Iterator[object]:
    """The global objects that a function hands to `setattr`, or to a function that changes them."""
    body, scope = body_of(function.node), function.scope
    for call in body.calls:
        name = getattr(call.func, "id", "")
        callee = scope.load(run, name)
        changes = [name == "setattr"]
        if isinstance(callee, functions.Function):
            changed = body_of(callee.node).local_changes
            changes = [each.arg in changed for each in functions.parameters_of(callee.node.args)]
        for argument, is_changed in zip(call.args, changes, strict=False):
            if is_changed and isinstance(argument, ast.Name) and argument.id not in body.bindings:
                yield scope.load(run, argument.id)


def loosen(run: Run, value: object) -> None:
    """Forget the attributes that the project changes outside constructors, at any depth."""
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if isinstance(each, Stored):
            if id(each) in seen:
                continue
            seen.add(id(each))
        if isinstance(each, classes.Instance):
            pending += _loosen_attributes(run, each)
        elif isinstance(each, containers.List | containers.Dict):
            pending += each.get(run) if isinstance(each, containers.List) else each.column(run, 1)
        elif isinstance(each, tuple | OneOf):
            pending += each if isinstance(each, tuple) else each.options
        elif isinstance(each, Many):
            pending.append(each.item)


def _loosen_attributes(run: Run, instance: classes.Instance) -> list[object]:
    """Give the values that the instance still holds."""
    held = instance.call_hook(run, "<loosen>")
    kept = list(held) if isinstance(held, tuple) else []
    for name, value in instance.attributes(run).items():
        is_changed = run.project.is_changed(name) and not isinstance(
            value, Tensor | classes.Instance
        )
        is_own = not instance.cls.dotted_name and not table.hooks.is_part_of_model(run, value)
        if is_own and (is_changed or run.project.is_assigned(name)):
            escaping.escape(run, value)
            unknown = declarations.unknown_attribute(run, instance, name, _REASSIGNED)
            run.heap.set(instance, name, unknown)
        else:
            kept.append(value)
    return kept
