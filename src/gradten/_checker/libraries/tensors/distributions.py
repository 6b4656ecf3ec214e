"""`gradten.distributions`, whose source the checker follows as it follows the project's.

What goes wrong there is reported at the user's line. The steps in that package's `_primitives.py`
are not followed: each has a rule of the same name, or a model here.
"""

from __future__ import annotations

import ast
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NoReturn

from gradten._checker import (
    calls,
    comparisons,
    containers,
    functions,
    integers,
    modules,
    paths,
    sequences,
    trying,
)
from gradten._checker.classes import Class, Instance
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import api, densities, meanings, members, strictness
from gradten._checker.libraries.tensors.applying import Application, apply
from gradten._checker.libraries.tensors.tensor import Meaning, Tensor
from gradten._checker.project import read_file
from gradten._checker.run import Guard, Run
from gradten._checker.sources import Source
from gradten._checker.values import Items, Opaque, Value, silenced
from gradten._rules import distributions as rules
from gradten._rules.common.table import Rule
from gradten._rules.create.rejection import log_gamma_samples
from gradten._spec.printing import did_you_mean
from gradten._spec.sizes import Poly
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError

PACKAGE = "gradten.distributions"
_PRIMITIVES = f"{PACKAGE}._primitives"
_FOLDER = os.path.normpath(os.path.join(__file__, "..", "..", "..", "..", "distributions"))


@cache
def _source(name: str) -> Source | None:
    """A module of the package. Its annotations are dropped, since they declare no shapes."""
    path = os.path.join(_FOLDER, f"{name}.py")
    if not os.path.isfile(path):
        return None
    source = Source(path, read_file(path))
    source.is_library = True
    pending: list[ast.stmt] = list(source.tree.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.ClassDef):
            pending += node.body
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
            for parameter in functions.parameters_of(node.args):
                parameter.annotation = None
    return source


@cache
def _homes() -> dict[str, str]:
    """The module of each name that the package exports. Only the modules in use are read."""
    source = _source("__init__")
    assert source
    imports = (node for node in source.tree.body if isinstance(node, ast.ImportFrom))
    return {
        each.name: x.module for x in imports for each in x.names if x.module and x.module != PACKAGE
    }


class _Module(Value):
    """The package, or one of its modules."""

    type_names = ("types.ModuleType",)
    is_library_value = is_own_key = True

    def __init__(self, name: str, module: modules.Module | None = None) -> None:
        self.name, self._module = name, module
        own = module.scope.variables() if module else _homes()
        self.exported_names = [each for each in own if not each.startswith("_")]

    def attribute(self, run: Run, name: str) -> object:
        if name.startswith("__"):
            return Opaque()
        if self._module:
            return self._module.scope.load(run, name)
        return table.lookup(run, f"{self.name}.{name}")

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        return calls.call_unknown(run, (value,), {})

    def remedy_for(self, run: Run, name: str) -> str | None:
        return did_you_mean(name, self.exported_names)

    def describe(self, run: Run) -> str:
        return self.name


def find(run: Run, name: str) -> object:
    """The value of a dotted name within the package."""
    owner, _, short = name.rpartition(".")
    if name in (PACKAGE, _PRIMITIVES):
        return _Module(name)
    if name == f"{_PRIMITIVES}.SampleShape":
        return Opaque()
    if owner == _PRIMITIVES:
        return functions.Native(short, _MODELS.get(short) or _ruled(getattr(rules, short)))
    if owner != PACKAGE:
        return MISSING
    if short in _homes():
        home = table.lookup(run, _homes()[short])
        return home.attribute(run, short) if isinstance(home, _Module) else MISSING
    if source := _source(short):
        with modules.importing(run):
            module = modules.Module(run, name, source.path, source)
            modules.execute(run, module)
        return _Module(name, module)
    return MISSING


def _applied(run: Run, rule: Rule[Spec], *arguments: object) -> object:
    hints = rule.function.__annotations__
    wanted: dict[str, api.Wanted] = {
        name: "tensor" if hints[name] is Spec else "sizes" if name.endswith("shape") else ""
        for name in rule.parameters
    }
    return Application(run, rule, dict(zip(wanted, arguments, strict=True)), wanted).apply()


def _ruled(rule: Rule[Spec]) -> Callable[..., object]:
    return lambda run, *arguments: _applied(run, rule, *arguments)


def _operation(owner: object, method: object = "") -> str:
    name = owner.cls.name if isinstance(owner, Instance) else owner
    return f"{name}.{method}" if method else str(name)


def _stretched(run: Run, value: object, joint: Spec) -> object:
    """A parameter with the shape of them all."""
    if isinstance(value, Tensor):
        if value.spec(run).shape == joint.shape:
            return value
        return apply(run, _expansion(joint), value)
    is_number = not isinstance(value, Opaque) or value.kind is not None
    return Tensor(replace(joint, gradient=False if is_number else None), None)


@cache
def _expansion(joint: Spec) -> Rule[Spec]:
    return Rule("expand", lambda input: input.shaped(joint.shape))


def _parameters(run: Run, owner: object, event_dims: object, given: object) -> object:
    if not isinstance(given, containers.Dict) or not isinstance(event_dims, int):
        return NotImplemented
    pairs = {str(name): value for name, value in given.pairs(run).items()}
    values: Items = tuple(paths.present(run, value) for value in pairs.values())
    rule = rules.parameters_of(_operation(owner), tuple(pairs), event_dims)
    if given.rest(run) is not MISSING:
        return Opaque()
    joint = Application(run, rule, {"values": values}).apply()
    if not isinstance(joint, Tensor):
        return tuple(silenced() for _ in values)
    for name, value in zip(pairs, values, strict=True):
        _check_meaning(run, rule.name, name, value)
    return tuple(_stretched(run, value, joint.made_spec) for value in values)


def _check_meaning(run: Run, operation: str, name: str, value: object) -> None:
    """Refuse a layer's raw output where it cannot be negative, and probabilities as logits."""
    meaning: Meaning | None = value.now(run).meaning if isinstance(value, Tensor) else None
    if name == "logits" and meaning == "probabilities":
        reason = "logits must be logits, got probabilities\n  pass them as probs="
    elif name == "probs" and meaning in ("logits", "log-probabilities"):
        reason = f"probs must be probabilities, got {meaning}\n  pass them as logits="
    elif name.startswith(rules.NEVER_NEGATIVE) and meaning == "logits":
        reason = f"{name} must be positive, got a layer's raw output\n  apply exp or softplus first"
    else:
        return
    assert isinstance(value, Tensor)
    run.refuse("tensor-argument", f"{operation}: {reason}", notes=meanings.origin(value.now(run)))


def _are_numbers(run: Run, given: object) -> object:
    """An unknown value counts as a tensor. Its unchecked dtype then fits any other."""
    if not isinstance(given, containers.Dict):
        return False
    values = given.pairs(run).values()
    return all(isinstance(x, int | float | Poly) or getattr(x, "kind", None) for x in values)


def _check_value(
    run: Run, owner: object, method: object, value: object, batch: object, event: object
) -> object:
    rule = rules.under_name(rules.check_value, _operation(owner, method))
    result = _applied(run, rule, value, batch, event)
    if isinstance(value, Tensor) and isinstance(result, Tensor) and isinstance(owner, Instance):
        densities.check_pairing(run, rule.name, owner, value, batch, event)
    return None


def _sizes_of(run: Run, result: object) -> Items:
    return tuple(members.shape(run, result)) if isinstance(result, Tensor) else _unknown_sizes(run)


def _unknown_sizes(run: Run) -> Items:
    return sequences.unknown_items(run, Opaque(int))


def _quietly_applied(run: Run, rule: Rule[Spec], *arguments: object) -> object:
    """The tensor stands for a shape, so `--strict` has nothing to say of it."""
    with run.in_mode("variant", True):
        return _applied(run, rule, *arguments)


def _joint_shape(
    run: Run,
    owner: object,
    a: object,
    b: object,
    event_dims: object = 0,
    parts: object = "elements",
) -> object:
    if b == () and event_dims == 0:
        return a
    rule = rules.under_name(rules.joint_shape, _operation(owner))
    result = _quietly_applied(run, rule, a, b, event_dims, parts)
    own = _quietly_applied(run, rule, a, (), 0, parts)
    # A shape that stays the same is given back, so that it is known to equal itself.
    if isinstance(result, Tensor) and isinstance(own, Tensor):
        is_known = not strictness.is_loose(own.made_spec)
        if is_known and result.made_spec.shape == own.made_spec.shape:
            return a
    return _sizes_of(run, result)


def _differ(run: Run, a: object, b: object) -> object:
    return a != b and comparisons.compare(run, "ne", a, b)


def _split_batch(run: Run, owner: object, shape: object, count: object) -> object:
    result = _quietly_applied(
        run, rules.under_name(rules.split_batch, _operation(owner)), shape, count
    )
    if isinstance(result, Tensor) and isinstance(shape, tuple) and isinstance(count, int):
        cut = len(shape) - count
        if cut >= 0 and sequences.is_exact(shape[cut:]):
            return shape[:cut], shape[cut:]
        return _unknown_sizes(run), tuple(integers.some_int(run) for _ in range(count))
    return _unknown_sizes(run), _unknown_sizes(run)


def _as_sizes(run: Run, shape: object) -> object:
    return _sizes_of(run, _quietly_applied(run, rules.as_sizes, shape))


def _gaussian(run: Run, owner: object, loc: object, matrix: object) -> object:
    joint = _applied(run, rules.under_name(rules.gaussian, _operation(owner)), loc, matrix)
    return _stretched(run, loc, joint.made_spec) if isinstance(joint, Tensor) else joint


def _refuse(run: Run, owner: object, reason: object) -> object:
    """An argument that is not known may be a good one, so only a certain refusal counts."""
    message = f"{_operation(owner)}: {reason}"
    run.refuse_if_certain("tensor-argument", message, *trying.class_names(ArgumentError))
    trying.raise_exception(run, trying.class_names(ArgumentError))


def _not_implemented(run: Run, message: str) -> NoReturn:
    names = trying.class_names(NotImplementedError)
    unless = Guard.CERTAIN if run.proof else Guard.UNDECIDED
    run.refuse("always-raises", message, raises=names, unless=unless)
    trying.raise_exception(run, names)


def _lacks(run: Run, owner: object, member: object) -> object:
    """An object that stands for subclasses too may have the member."""
    if not isinstance(owner, Instance) or owner.is_open(run):
        return Opaque(why=f"a subclass defines {member}")
    _not_implemented(run, rules.no_member(owner.cls.name, str(member)))


def _find_divergence(run: Run, tables: Items, p: object, q: object) -> object:
    if not isinstance(p, Instance) or not isinstance(q, Instance):
        return Opaque(why="the class of a distribution is not known")
    merged: dict[tuple[Class, Class], object] = {}
    is_whole = not (p.is_open(run) or q.is_open(run))
    for each in tables:
        is_whole &= isinstance(each, containers.Dict) and each.rest(run) is MISSING
        for key, function in each.pairs(run).items() if isinstance(each, containers.Dict) else ():
            if isinstance(key, tuple):
                merged[key[0], key[1]] = function
    if pair := rules.closest_pair(merged, p.cls.mro, q.cls.mro):
        return merged[pair]
    if not is_whole:
        return Opaque(why="the formula of the divergence is not known")
    _not_implemented(run, rules.no_divergence(p.cls.name, q.cls.name))


def _public(run: Run, function: object) -> object:
    """The results of some methods are marked, for the checks in `densities`."""
    if not isinstance(function, functions.Function) or function.short_name not in densities.MARKED:
        return function
    return functions.Native(function.name, partial(_call_marked, function), True, True)


def _call_marked(
    function: functions.Function, run: Run, /, *given: object, **named: object
) -> object:
    result = calls.call(run, function, given, named)
    return densities.marked(run, function.short_name, (*given, *named.values()), result)


_MODELS: dict[str, Callable[..., object]] = {
    "are_numbers": _are_numbers,
    "as_sizes": _as_sizes,
    "check_parameters": lambda run, owner: None,
    "check_value": _check_value,
    "derived": lambda run, function: functions.Descriptor("property", function),
    "find_divergence": _find_divergence,
    "gaussian": _gaussian,
    "is_same": lambda run, a, b: False,
    "differ": _differ,
    "joint_shape": _joint_shape,
    "lacks": _lacks,
    "log_gamma_samples": _ruled(log_gamma_samples),
    "parameters": _parameters,
    "public": _public,
    "refuse": _refuse,
    "require": lambda run, *arguments: None,
    "split_batch": _split_batch,
}
