"""Modules: running the top level of a file, and importing."""

from __future__ import annotations

import ast
import builtins
import os
from collections.abc import Iterator
from contextlib import contextmanager

from gradten._checker import attributes, budgets, containers, opaques, statements
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.run import Frame, Guard, Problem, Run, Stop
from gradten._checker.scopes import Scope
from gradten._checker.sources import Source, body_of
from gradten._checker.values import Opaque, Value, silenced

_MODULE_VARIABLES = ("__file__", "__doc__", "__package__", "__spec__", "__path__", "__class__")
_HOST_VARIABLES = ("get_ipython", "display", "WindowsError", "exit", "quit", "reveal_locals")


class Module(Value):
    """A module or package of the project. `path` is its file or its folder."""

    type_names = ("types.ModuleType",)
    is_own_key = True

    def __init__(self, run: Run, name: str, path: str, source: Source | None) -> None:
        self.name, self.path, self.source = name, path, source
        self.scope = Scope(run, body_of(source.tree if source else ast.Module([], [])))
        self.scope.is_captured = True
        self.is_ready = False
        run.heap.set(self.scope, "__name__", name)

    def attribute(self, run: Run, name: str) -> object:
        value = self.scope.load(run, name)
        if value is MISSING and (path := run.project.member(self.path, name)):
            return load(run, f"{self.name}.{name}", path)
        is_open = not (self.is_ready and self.source) or _may_define(run, self.scope, name)
        is_open = is_open or "__getattr__" in self.scope.fields or run.project.is_assigned(name)
        if value is MISSING and (is_open or os.path.isdir(self.path) or name.startswith("__")):
            return Opaque(why=f"{self.name}.{name} is not known")
        return value

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        run.heap.set(self.scope, name, value)
        return None

    def describe(self, run: Run) -> str:
        return f"module {self.name}"


def _loaded(run: Run) -> dict[str, Module]:
    return {}


def loaded(run: Run, source: Source) -> Module | None:
    """The module that an import has made of a file."""
    return next((each for each in run.state(_loaded).values() if each.source is source), None)


def by_name(run: Run, name: str) -> Module | None:
    """The module of this dotted name, if the program has imported it."""
    return next((each for each in run.state(_loaded).values() if each.name == name), None)


def load(run: Run, name: str, path: str) -> object:
    """Import the module at `path`. That happens once, whatever the path that leads here."""
    known = run.state(_loaded)
    if path not in known:
        file = run.project.code_of(path)
        source = run.project.imported(file) if file else None
        if file and not source:
            return Opaque(why=f"{name} cannot be read")
        with importing(run):
            known[path] = Module(run, name, path, source)
            execute(run, known[path])
    return known[path]


@contextmanager
def importing(run: Run) -> Iterator[None]:
    """A block that no condition around the import guards, and whose writes are never undone."""
    saved = run.guard, run.exits, run.catchers, run.modes, run.proof
    steps, limit, ceiling = run.steps, run.limit, run.ceiling
    problems, run.problems = run.problems, run.state(import_problems)
    run.guard, run.exits, run.catchers, run.modes, run.proof = Guard.CERTAIN, [], [], {}, None
    try:
        with run.heap.permanent():
            yield
    finally:
        run.guard, run.exits, run.catchers, run.modes, run.proof = saved
        spent, run.problems = run.steps - steps, problems
        run.limit, run.ceiling = limit + spent, ceiling + spent


def import_problems(run: Run) -> list[Problem]:
    """What the top levels of imported modules gave. No condition at an import takes that back."""
    return []


def execute(run: Run, module: Module) -> None:
    """Run a module's statements. After one that stops the program, the others are checked too."""
    if module.source:
        outer, node, guard = getattr(run, "frame", None), run.node, run.guard
        run.frame = Frame(module.source, module.scope)
        run.state(scripts).append(module.source)
        try:
            for statement in module.source.tree.body:
                with budgets.allowance(run, statement, budgets.STATEMENT_STEPS):
                    try:
                        statements.run_block(run, [statement])
                    except Stop:
                        run.guard = Guard.UNDECIDED
        finally:
            run.state(scripts).pop()
            run.frame, run.node, run.guard = outer or run.frame, node, guard
    module.is_ready = True


def scripts(run: Run) -> list[Source]:
    """The modules whose top levels are running. The first is the script that Python would start."""
    return []


def _may_define(run: Run, scope: Scope, name: str) -> bool:
    is_open = run.heap.get(scope.globals, "<open>") is not MISSING
    return is_open or name in scope.holder(name).body.bindings


def load_builtin(run: Run, name: str) -> object:
    """A name that no scope has a value for."""
    scope, source = run.frame.scope, run.frame.source
    if name not in scope.holder(name).body.bindings or scope.holder(name) is scope.globals:
        value = table.lookup(run, f"builtins.{name}")
        if value is not MISSING:
            return value
        if hasattr(builtins, name):
            return opaques.external(run, f"builtins.{name}")
    # Importing a submodule binds its name in the package.
    folder, file = os.path.split(os.path.abspath(source.path))
    if file == "__init__.py" and (path := run.project.member(folder, name)):
        return load(run, name, path)
    if scope.holder(name) is scope and run.frame.function and not scope.is_class:
        message = f'the local variable "{name}" is read before it is assigned'
        run.refuse_if_certain("name-defined", message, "UnboundLocalError", "NameError")
    is_special = name in _MODULE_VARIABLES + _HOST_VARIABLES or name.startswith("_")
    if not (is_special or _may_define(run, scope, name) or name in source.usage.globals):
        run.refuse("name-defined", f'Name "{name}" is not defined', raises=("NameError",))
        return silenced()
    return Opaque(label=name, why=f"{name} has no value here that the checker knows")


def _import(run: Run, dotted: str) -> list[object]:
    """Each module on a dotted path, from the top one down."""
    top, *rest = dotted.split(".")
    importers = [run.frame.source.path, *(source.path for source in run.state(scripts)[:1])]
    path = None if table.has_library(top) else run.project.find(top, importers)
    return _descend(run, load(run, top, path) if path else table.library(run, top), rest)


def _descend(run: Run, module: object, names: list[str]) -> list[object]:
    found = [module]
    for name in names:
        parent = found[-1]
        if isinstance(parent, Module):
            path = run.project.member(parent.path, name)
            found.append(load(run, f"{parent.name}.{name}", path) if path else Opaque())
        else:
            found.append(attributes.load(run, parent, name))
    return found


def run_import(run: Run, node: ast.Import) -> None:
    for alias in node.names:
        found = _import(run, alias.name)
        name = alias.asname or alias.name.partition(".")[0]
        run.frame.scope.store(run, name, found[-1 if alias.asname else 0])


def run_import_from(run: Run, node: ast.ImportFrom) -> None:
    if node.level:
        folder = os.path.abspath(run.frame.source.path)
        for _ in range(node.level):
            folder = os.path.dirname(folder)
        package = load(run, os.path.basename(folder), folder)
        module = _descend(run, package, node.module.split(".") if node.module else [])[-1]
    else:
        module = _import(run, node.module or "")[-1]
    for alias in node.names:
        run.node = node
        if alias.name == "*":
            _import_all(run, module)
        else:
            value = attributes.load(run, module, alias.name)
            run.frame.scope.store(run, alias.asname or alias.name, value)


def _import_all(run: Run, module: object) -> None:
    scope = run.frame.scope
    names = table.exports(run, module)
    is_open = names is None
    if isinstance(module, Module):
        variables = module.scope.variables()
        listed = variables.get("__all__")
        items = listed.get(run) if isinstance(listed, containers.List) else listed
        names = [name for name in variables if not name.startswith("_")]
        is_open = "<open>" in module.scope.fields or not module.is_ready
        if isinstance(items, tuple) and all(isinstance(item, str) for item in items):
            names = [str(item) for item in items]
        elif listed is not None:
            is_open = True
    for name in names or ():
        value = attributes.find(run, module, name)
        scope.store(run, name, Opaque() if value is MISSING else value)
    if is_open:
        run.heap.set(scope, "<open>", True)
