"""The inside of a function: its parameters, its returns and its annotated assignments."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from mypy.nodes import AssignmentStmt, CallExpr, FuncDef, NameExpr
from mypy.nodes import Var as Variable
from mypy.plugin import FunctionContext
from mypy.types import CallableType, Instance, NoneType, Type, TypeVarType, get_proper_type

from gradten._rules.convert.checked import narrowed
from gradten._spec.grammar import parse_shape
from gradten._spec.matching import Bindings
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.signatures import verify
from gradten._spec.sizes import Size, Var, as_variable, variable, variables
from gradten._spec.spec import Axis, Dims, Group, Spec
from gradten._spec.spellings import misspelt
from gradten.errors import ShapeError, TensorError
from gradten.mypy import _classes, _flow, _strict, _types
from gradten.mypy._annotations import size_tag
from gradten.mypy._assumptions import Assume, attempt
from gradten.mypy._claims import Claims
from gradten.mypy._evaluate import Evaluator
from gradten.mypy._site import CLASS, Site
from gradten.mypy._values import Object, as_size, substituted_spec


def _signature(function: FuncDef) -> CallableType | None:
    signature = get_proper_type(function.type)
    return signature if isinstance(signature, CallableType) else None


def _name(function: FuncDef) -> str:
    return f"{function.info.name}.{function.name}" if function.info else function.name


def _patterns(site: Site, types: list[Type]) -> list[Pattern]:
    return [_types.pattern_of(t, site.scope) for type in types for t in _types.tensors_in(type)]


def _free_words(shape: Dims) -> set[str]:
    axes = [item for item in shape if isinstance(item, Axis)]
    return {var.name for axis in axes for var in variables(axis.size) if not var.scope}


def _given_words(site: Site, function: FuncDef) -> dict[str, Size]:
    """The variables that a function has from its class, and from `Size` and config parameters."""
    known: dict[str, Size] = {}
    if function.info and function.has_self_or_cls_argument and not function.is_class:
        known = _classes.words(site, _classes.own_object(function.info), inside=True)
    for name, value in Evaluator(site).parameters(function):
        if isinstance(value, Object):
            known = _classes.words(site, value) | known
        else:
            known[name] = as_size(value)
    return known


def _bindings(site: Site, functions: list[FuncDef]) -> Bindings:
    """What the words of these functions' parameters stand for in their bodies."""
    bindings = Bindings()
    for function in functions:
        signature = _signature(function)
        for pattern in _patterns(site, signature.arg_types if signature else []):
            for word in _free_words(pattern.spec.shape):
                bindings.sizes[Var(word)] = variable(Var(word, site.scope))
            for item in pattern.spec.shape:
                if isinstance(item, Group) and item.var:
                    bindings.groups[item.var] = (
                        Group(Var(item.var.name, site.scope), nameless=True),
                    )
        for word, size in _given_words(site, function).items():
            bindings.sizes[Var(word)] = size
    return bindings


def local_bindings(site: Site, fresh: object = None) -> Bindings:
    """The words in force here. Any other in the shape string `fresh` may become a variable."""
    bindings = _bindings(site, site.functions)
    bindings.fresh = site.scope
    try:
        words = _free_words(parse_shape(fresh)) if isinstance(fresh, str) else set()
    except TensorError:
        return bindings
    _add_local_sizes(site, bindings, words)
    return bindings


def _add_local_sizes(site: Site, bindings: Bindings, words: set[str]) -> None:
    """A variable that is annotated `Size` is a word too."""
    for scope in site.scopes:
        for node in site.flow(scope).names:
            if node.name in words and not node.is_inferred and size_tag(node.type):
                reference = NameExpr(node.name)
                reference.node = node
                reference.set_line(site.context)
                bindings.sizes.setdefault(Var(node.name), as_size(Evaluator(site).value(reference)))


def enter(site: Site, context: FunctionContext) -> Type:
    """Give each parameter the type that it has in the body."""
    function = site.functions[-1]
    signature = _signature(function)
    if signature is None:
        return NoneType()
    given = _given_words(site, function)
    _check_spelling(site, function, signature, given)

    def value_of(var: Var) -> Size:
        return given.get(var.name, variable(var)) if var.scope == site.scope else variable(var)

    def inside(tensor: Instance, walked: bool) -> Type:
        if _types.is_bare(tensor):
            return tensor
        pattern = _types.pattern_of(tensor, site.scope)
        if not walked and pattern.scoping is Scoping.LOCAL:
            pattern = replace(pattern, scoping=Scoping.PLAIN)
        rigid = site.build.tensor(substituted_spec(pattern.inside(site.scope), value_of))
        kept = [
            own if isinstance(own, TypeVarType) else new
            for own, new in zip(tensor.args[:-1], rigid.args, strict=False)
        ]
        shape = rigid.args[-1] if _types.is_declared(tensor) else tensor.args[-1]
        return rigid.copy_modified(args=[*kept, shape])

    for argument, declared in zip(function.arguments, signature.arg_types, strict=True):
        node = argument.variable
        if node.type and _types.has_kinds(declared):
            site.checker.retype(node, _types.map_tensors(node.type, inside))
    site.memory.optional[function] = zeroable(function, site.scope, given)
    return NoneType()


def zeroable(
    function: FuncDef, scope: str, given: Collection[str] = ()
) -> dict[Variable, frozenset[Var]]:
    """For each optional parameter, the variables that nothing else binds."""
    signature = _signature(function)
    words: dict[Variable, set[str]] = {}
    certain = set(given)
    for argument, type in zip(
        function.arguments, signature.arg_types if signature else (), strict=False
    ):
        shapes = [_types.pattern_of(tensor, scope).spec.shape for tensor in _types.tensors_in(type)]
        axes = [item for shape in shapes for item in shape if isinstance(item, Axis)]
        own = {var.name for axis in axes if not axis.or_one and (var := as_variable(axis.size))}
        if any(isinstance(member, NoneType) for member in _types.members(type)):
            words[argument.variable] = own
        else:
            certain |= own
    return {
        node: frozenset(Var(word, scope) for word in own - certain) for node, own in words.items()
    }


def _check_spelling(
    site: Site, function: FuncDef, signature: CallableType, given: dict[str, Size]
) -> None:
    patterns = _patterns(site, [*signature.arg_types, signature.ret_type])
    words = {word for pattern in patterns for word in _free_words(pattern.spec.shape)}
    for word in sorted(words - set(given)):
        if meant := misspelt(word, given):
            error = ShapeError(
                f"{word!r} would be a new variable, but looks like the size {meant!r}",
                remedy=f"did you mean {meant!r}?",
            )
            site.refuse(error.during(_name(function)))
            given[word] = None


def returned(site: Site, context: FunctionContext) -> Type:
    """Match a returned value, and leave mypy to check what is not a tensor in it."""
    function, actual = site.functions[-1], context.arg_types[0][0]
    signature = _signature(function)
    if signature is None:
        return actual
    declared = get_proper_type(signature.ret_type)
    if function.is_coroutine and isinstance(declared, Instance) and declared.args:
        declared = get_proper_type(declared.args[-1])
    value = Evaluator(site).value(context.args[0][0], actual)
    bindings = _bindings(site, [function])
    for word in [
        var.name for var in bindings.sizes if misspelt(var.name, _given_words(site, function))
    ]:
        bindings.sizes[Var(word)] = None
    _verify(site, _name(function), declared, value, "result", bindings)
    pointed_out = not site.strict or _strict.operands(site, _name(function), any_matters=True)
    if not pointed_out and not all(map(_types.is_accounted, _undeclared(declared))):
        site.point_out(
            f"{_name(function)}: the result is unchecked: its annotation has no shape\n"
            '  declare one, or accept it with "..."'
        )
    return _types.erase(actual)


def _undeclared(declared: Type) -> list[Instance]:
    return [tensor for tensor in _types.tensors_in(declared) if not _types.is_declared(tensor)]


def _verify(
    site: Site, name: str, declared: Type, value: object, label: str, bindings: Bindings
) -> Bindings | None:
    def check(assume: Assume) -> Bindings:
        claims, own = Claims(site.scope), bindings.copy()
        own.sizes = {var: as_size(assume(size)) for var, size in own.sizes.items()}
        claims.add(declared, assume(value), label)
        if label != "result":
            # Nothing attaches a variable's names, and nothing needs them.
            claims.found = [
                c._replace(pattern=replace(c.pattern, scoping=Scoping.TYPED)) for c in claims.found
            ]
        verify(name, claims.found, own, result=True)
        return own

    outcome = attempt(site, check)
    return outcome[0] if outcome else None


def declared(site: Site, context: FunctionContext) -> Type:
    """Match an annotated assignment. The variable then has what either side knows."""
    actual = context.arg_types[0][0]
    assert isinstance(context.context, CallExpr)
    statement = site.flow().declarations.get(context.context)
    if statement is None or statement.type is None:
        return _types.erase(actual)
    target = statement.lvalues[0]
    label = getattr(target, "name", "the value")
    value = Evaluator(site).value(context.args[0][0], actual)
    bindings = local_bindings(site)
    patterns = _patterns(site, [statement.type])
    _add_local_sizes(site, bindings, {w for p in patterns for w in _free_words(p.spec.shape)})
    bound = _verify(site, "assignment", statement.type, value, label, bindings)
    tensor = _types.as_tensor(statement.type)
    node = target.node if isinstance(target, NameExpr) else None
    if bound and tensor and _types.is_declared(tensor) and isinstance(node, Variable):
        known = value if isinstance(value, Spec) else Spec()
        _narrow(site, statement, node, _types.pattern_of(tensor, site.scope), known, bound)
    return _types.erase(actual)


def _narrow(
    site: Site,
    statement: AssignmentStmt,
    node: Variable,
    pattern: Pattern,
    actual: Spec,
    bindings: Bindings,
) -> None:
    site.checker.narrow(
        node, site.build.tensor(narrowed(actual, pattern.spec, bindings, naming=False))
    )


def note_divisions(site: Site, divisions: set[tuple[Size, Size]]) -> None:
    """Remember that every call of this method splits one of its class's sizes by another."""
    info = site.own_class
    own = [
        pair
        for pair in divisions
        if all(var.scope.startswith(CLASS) for size in pair for var in variables(size))
    ]
    if info and own and not site.flow().is_conditional(_flow.start_of(site.context)):
        facts = _classes.facts_of(site, info)
        ordered = tuple(sorted({*facts.divisions, *own}, key=str))
        _classes.store_facts(site, info, facts._replace(divisions=ordered))
