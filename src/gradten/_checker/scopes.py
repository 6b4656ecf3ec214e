"""The variables of a module, a class body or a call."""

from __future__ import annotations

from gradten._checker import paths
from gradten._checker.heap import ALIVE, MISSING
from gradten._checker.run import Run
from gradten._checker.sources import Body
from gradten._checker.values import Items, Notes, Opaque, Stored

_NO_ALIASES = Notes()


class Scope(Stored):
    """Each variable is a field. `parent` is the enclosing scope, which a module's scope lacks."""

    __slots__ = ("aliases", "body", "globals", "has_aliases", "is_captured", "is_class", "parent")

    def __init__(
        self, run: Run, body: Body, parent: Scope | None = None, is_class: bool = False
    ) -> None:
        super().__init__(id(body))
        self.body, self.parent, self.is_class = body, parent, is_class
        self.globals: Scope = parent.globals if parent else self
        self.is_captured = False
        """Whether a function that was defined here may outlive the call."""
        self.has_aliases = False
        self.aliases = _NO_ALIASES
        """The variables that `aliases.py` watches, once `has_aliases` is set."""
        run.heap.set(self, ALIVE, True)

    def holder(self, name: str) -> Scope:
        """The scope in which `name` is a variable."""
        scope = self
        while scope.parent and name not in scope.body.bindings:
            scope = scope.globals if name in scope.body.globals else scope.parent
        return scope

    def load(self, run: Run, name: str) -> object:
        scope = self.holder(name)
        value = run.heap.get(scope, name)
        if value is MISSING and scope.is_class and scope.parent:
            return scope.parent.load(run, name)
        return paths.narrowed(run, value)

    def store(self, run: Run, name: str, value: object) -> None:
        run.heap.set(self.holder(name), name, value)

    def capture(self) -> Scope:
        """The scope that a function which is defined here can see."""
        visible = self.parent if self.is_class and self.parent else self
        scope: Scope | None = visible
        while scope and not scope.is_captured:
            scope.is_captured, scope = True, scope.parent
        return visible

    def close(self) -> None:
        self.is_dead = not self.is_captured

    def variables(self) -> dict[str, object]:
        fields = self.fields.items()
        return {key: value for key, value in fields if isinstance(key, str) and key[:1] != "<"}

    def forget(self, run: Run) -> Items:
        """Forget every variable but the functions, classes and imports, as after `globals()`."""
        held = []
        for name, value in self.variables().items():
            if name not in self.body.definitions:
                held.append(value)
                run.heap.set(self, name, Opaque(why="unknown code may have assigned it"))
        run.heap.set(self, "<open>", True)
        return tuple(held)
