"""Annotated variables and attributes, and the sizes that an object's annotations make words of."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace

from gradten._checker import classes, integers
from gradten._checker.contracts import hints, stand_ins
from gradten._checker.contracts.claims import Claims, Walk
from gradten._checker.contracts.refusals import without_unnamed
from gradten._checker.heap import MISSING, next_serial
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.scopes import Scope
from gradten._checker.sources import Source
from gradten._checker.values import Opaque, silenced
from gradten._rules.convert.checked import narrowed
from gradten._spec.matching import Bindings
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.sizes import Poly, Size, Var, as_variable, is_opaque, variable
from gradten._spec.spec import UNCHECKED, Spec

_WORDS = "<words>"


@dataclass
class Declaration:
    """The annotation of an attribute. It is read when it is first needed."""

    node: ast.AnnAssign
    scope: Scope
    source: Source
    _hint: object = MISSING

    def hint(self, run: Run) -> object:
        if self._hint is MISSING:
            self._hint = Opaque()
            self._hint = hints.read(run, self.node.annotation, self.scope, self.source)
        return self._hint


def is_size(hint: object) -> bool:
    options = [option for option in hints.alternatives(hint) if option is not None]
    return len(options) == 1 and getattr(options[0], "origin", None) == hints.SIZE


def binds_sizes(hint: object) -> bool:
    """Whether a parameter with this annotation gives its function variables."""
    return is_size(hint) or (
        isinstance(hint, classes.Class) and hint.derives_from("gradten.Config")
    )


def named_size(word: str, serial: int) -> Poly:
    """An opaque size that the user has given a name."""
    return variable(Var(word, f"{integers.DECLARED}{serial}"))


def scope_of_new_words(run: Run) -> str:
    """In the function under proof a new word stands for all sizes, and elsewhere for one size."""
    if run.proof and not run.frame.call:
        function = run.frame.function
        return hints.CLASS_SCOPE if function and function.is_constructor else f"{run.proof.serial}"
    return f"{integers.DECLARED}{next_serial()}"


def record_words(run: Run, instance: classes.Instance, words: dict[str, Size]) -> None:
    """A subclass's constructor runs first, and its words win."""
    known = run.heap.get(instance, _WORDS)
    run.heap.set(instance, _WORDS, words | (known if isinstance(known, dict) else {}))


def words_of(run: Run, instance: classes.Instance) -> dict[str, Size]:
    """An object's `Size` attributes, and the sizes that its constructors were given."""
    words = {
        name: integers.as_size(run, value)
        for cls in instance.cls.mro
        for name, declaration in cls.declared.items()
        if is_size(declaration.hint(run)) and (value := instance.attribute(run, name)) is not None
    }
    recorded = run.heap.get(instance, _WORDS)
    given = recorded if isinstance(recorded, dict) else {}
    return words | {word: integers.as_size(run, size) for word, size in given.items()}


def _size_variables(run: Run) -> dict[int, set[str]]:
    return {}


def local_bindings(run: Run) -> Bindings:
    """What the words of shape strings stand for in the code that is running."""
    frame = run.frame
    bindings = frame.entry.bindings.copy() if frame.entry else Bindings()
    if isinstance(frame.receiver, classes.Instance):
        known = {Var(word): size for word, size in words_of(run, frame.receiver).items()}
        bindings.sizes = known | bindings.sizes
    bindings.sizes = {var: size for var, size in bindings.sizes.items() if size is not None}
    for scope in (frame.scope, frame.scope.globals):
        for name in run.state(_size_variables).get(id(scope.body), ()):
            if (size := integers.as_size(run, scope.load(run, name))) is not None:
                bindings.sizes.setdefault(Var(name), size)
    bindings.fresh = scope_of_new_words(run)
    return bindings


def _read_once(run: Run) -> dict[ast.AST, Declaration]:
    return {}


def declare(run: Run, node: ast.AnnAssign, value: object) -> object:
    """Run an annotated assignment, and give the value that is assigned."""
    frame, target = run.frame, node.target
    declaration = Declaration(node, frame.scope, frame.source)
    cls = frame.scope.fields.get("<class>")
    if isinstance(cls, classes.Class) and isinstance(target, ast.Name):
        cls.declared[target.id] = declaration
        return value
    hint = run.state(_read_once).setdefault(node, declaration).hint(run)
    name = getattr(target, "id", None) or getattr(target, "attr", "the value")
    run.node = node
    if is_size(hint) and value is not MISSING and value is not None:
        value = _as_word(run, name, value, is_local=isinstance(target, ast.Name))
    owner = frame.function.owner if frame.function else None
    if owner and isinstance(target, ast.Attribute) and getattr(target.value, "id", "") == "self":
        owner.declared.setdefault(name, run.state(_read_once)[node])
        return value
    if value is MISSING or not (hints.has_shapes(hint) or isinstance(value, Opaque)):
        return value
    return _hold_to(run, hint, value, name, local_bindings(run))


def check_asserted_type(run: Run, hint: object, value: object) -> None:
    """The tensors in the value of an `assert_type` must fit the type that it names."""
    if hints.has_shapes(hint):
        _hold_to(run, hint, value, "the value", local_bindings(run), "assert_type")


def _as_word(run: Run, name: str, value: object, is_local: bool) -> object:
    """`n: Size = len(data)` makes a variable of a number that only the run time knows."""
    frame, size = run.frame, integers.as_size(run, value)
    if integers.is_unnamed(size):
        size = variable(Var(name, scope_of_new_words(run)))
    if is_opaque(size) and (var := as_variable(size)):
        run.state(integers.general_variables).add(var)
    if is_local:
        run.state(_size_variables).setdefault(id(frame.scope.body), set()).add(name)
    is_constructor = frame.function and frame.function.is_constructor
    if is_local and is_constructor and isinstance(frame.receiver, classes.Instance):
        record_words(run, frame.receiver, {name: size})
    return size


def _hold_to(
    run: Run,
    hint: object,
    value: object,
    label: str,
    bindings: Bindings,
    operation: str = "assignment",
) -> object:
    """Verify a value against an annotation. The value then has what either of them knows."""
    if isinstance(value, Opaque) and value.kind is None and isinstance(hint, hints.TensorHint):
        value = Tensor(UNCHECKED, value.why)
    claims = Claims(run, Scoping.TYPED)
    claims.add(hint, value, label)
    claims.found = [claim._replace(actual=without_unnamed(claim.actual)) for claim in claims.found]
    verified = claims.verify(operation, bindings, result=True)
    if verified is None:
        return silenced()

    def visit(pattern: Pattern, _: str, tensor: Tensor) -> Tensor:
        spec = narrowed(without_unnamed(tensor.spec(run)), pattern.spec, verified, naming=False)
        return tensor.seen_as(run, spec, is_asked=True)

    def fill(part: object, unknown: Opaque) -> object:
        return stand_ins.refine(run, part, unknown, lambda each: _declared_spec(each, verified))

    return Walk(run, Scoping.TYPED, visit, fill).over(hint, value, label)


def _declared_spec(hint: hints.TensorHint, bindings: Bindings) -> Spec:
    return bindings.instantiate(replace(hint.pattern, scoping=Scoping.PLAIN))


def _declaration(instance: classes.Instance, name: str) -> Declaration | None:
    return next((cls.declared[name] for cls in instance.cls.mro if name in cls.declared), None)


def _bindings_of(run: Run, instance: classes.Instance) -> Bindings:
    bindings = Bindings()
    bindings.sizes = {Var(word): size for word, size in words_of(run, instance).items()}
    return bindings


def check_store(run: Run, instance: classes.Instance, name: str, value: object) -> object:
    """Hold an assignment to the attribute's annotation, if the attribute has one."""
    declaration = _declaration(instance, name)
    if declaration is None or not hints.has_shapes(hint := declaration.hint(run)):
        return value
    return _hold_to(run, hint, value, name, _bindings_of(run, instance))


def unknown_attribute(run: Run, instance: classes.Instance, name: str, why: str = "") -> object:
    """An attribute of which nothing is known but its annotation, if it has one."""
    unknown = Opaque(label=name, why=why or "it may be assigned by code that is not followed")
    declaration = _declaration(instance, name)
    if declaration is None or is_size(hint := declaration.hint(run)):
        return unknown
    if not hints.has_shapes(hint):
        return stand_ins.refine(run, hint, unknown, lambda each: UNCHECKED)
    bindings = _bindings_of(run, instance)
    return stand_ins.refine(run, hint, unknown, lambda each: _declared_spec(each, bindings))
