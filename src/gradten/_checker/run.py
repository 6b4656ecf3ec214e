"""The state of one analysis: where it stands, how sure that place is, and what it has found."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from threading import Event
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from gradten._checker.heap import Changes, Heap, Mark
from gradten._checker.project import Project
from gradten._checker.sources import Source
from gradten._checker.values import Notes
from gradten._spec.sizes import Size, Var

if TYPE_CHECKING:
    from gradten._checker.contracts.signatures import Entry
    from gradten._checker.functions import Function
    from gradten._checker.provenance import Recorder
    from gradten._checker.scopes import Scope

_T = TypeVar("_T")

SPENT = "the checker's budget of steps was spent"

RECORDING = "recording"
"""The mode that `no_grad` sets: whether operations record their gradients, or `None` if unknown."""


class Guard(IntEnum):
    """What stands between the start of the program and the present line."""

    CERTAIN = 0
    """Every condition on the way was decided."""

    UNDECIDED = 1
    """The line may not run. A refused tensor operation is reported even so."""

    HUSHED = 2
    """A test of some value's type was not decided, so the line may be meant for other types."""


class Stop(Exception):
    """The present path ends here. Whatever the path leaves behind has been noted already."""


class Cancelled(BaseException):
    """The caller no longer wants the analysis. No handler of the checker's faults stops this."""


class Site(NamedTuple):
    """A place in the program."""

    source: Source
    node: ast.AST

    @property
    def line(self) -> int:
        """The line that Python's traceback would give: for a method call, that of the method."""
        node = self.node.func if isinstance(self.node, ast.Call) else self.node
        return (isinstance(node, ast.Attribute) and node.end_lineno) or getattr(node, "lineno", 1)

    def __str__(self) -> str:
        return self.source.where(self.line)


class Outcome(NamedTuple):
    """How one path ends: what it has written, and the value that it gives."""

    changes: Changes
    value: object = None


@dataclass(eq=False)
class Exit:
    """The end of a function, a loop or a round, with the paths that have left for it early."""

    mark: Mark
    outcomes: list[Outcome] = field(default_factory=list)
    guard: Guard = Guard.CERTAIN
    """The guard on the paths that have not left."""
    cleanups: int = 0
    on_first_path: dict[Var, Size] | None = None
    """What some variables are on the first path that has left, if one other path joins it."""


@dataclass(eq=False)
class Catcher:
    """A `try` statement. `names` are the exceptions that it stops, or `None` for all."""

    mark: Mark
    names: frozenset[str] | None
    outcomes: list[Outcome] = field(default_factory=list)


@dataclass(eq=False)
class Frame:
    """A call that is being followed, or the top level of a module."""

    source: Source
    scope: Scope
    caller: Frame | None = None
    call: Site | None = None
    function: Function | None = None
    receiver: object = None
    """The first argument."""
    entry: Entry | None = None
    """What the function's annotations have bound."""
    exit: Exit | None = None
    loops: list[tuple[Exit, Exit]] = field(default_factory=list)
    """For each open loop, where `break` leads and where `continue` leads."""
    cleanups: list[Callable[[], object]] = field(default_factory=list)
    """The `finally` blocks and `__exit__` calls that an early exit must run."""
    branches: int = 0
    """How many undecided conditions of this function are open."""
    on_yield: Callable[[object], None] | None = None

    def stack(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller


@dataclass(frozen=True)
class Problem:
    """Something that was refused. `report.py` decides which problems the user sees."""

    site: Site
    code: str
    message: str
    notes: tuple[str, ...]
    calls: tuple[Site, ...]
    """The calls that led here, innermost first."""
    in_proof: bool
    is_sure: bool = True
    is_caught: bool = False
    is_silent: bool = False


class Run:
    """Every part of the checker takes the run as its first argument."""

    def __init__(self, project: Project, strict: bool, lists_types: bool = False) -> None:
        self.project = project
        self.strict = strict
        self.lists_types = lists_types
        self.focus: Source | None = None
        """The file in which the type of every expression is listed."""
        self.cancel: Event | None = None
        self.heap = Heap()
        self.facts = Notes()
        """What conditions have shown about sizes, and what libraries note about the program."""
        self.bounds: dict[Var, tuple[Size, Size]] = {}
        """The least and the greatest value of each opaque variable, where those are known."""
        self.intervals: dict[Var, tuple[float, float]] = {}
        """The same as numbers, since a bound may itself depend on variables."""
        self.frame: Frame
        self.node: ast.AST = ast.Pass()
        self.guard = Guard.CERTAIN
        self.exits: list[Exit] = []
        self.catchers: list[Catcher] = []
        self.problems: list[Problem] = []
        self.doubts = 0
        """How often a result has depended on more than the arguments and the heap."""
        self.steps = 0
        self.ceiling = 0
        """How far `limit` may rise while the program goes on computing with tensors."""
        self.limit = 0
        """Beyond this many steps, calls are not followed and loops are not repeated."""
        self.proof: Mark | None = None
        """When the function that is being checked alone was entered, if one is being checked."""
        self.modes: dict[str, object] = {}
        """The settings that libraries change for the length of a block, as `no_grad` does."""
        self.takes_defaults = True
        """Whether a flag or a string from the command line has its default value."""
        self.took_defaults = False
        self.recorder: Recorder | None = None
        """What follows the origin of each size, for `gradten annotate`."""
        self._state: dict[Callable[[Run], object], object] = {}

    def state(self, make: Callable[[Run], _T]) -> _T:
        """The one result of `make` for this run. Parts of the checker keep their tables in it."""
        if make not in self._state:
            self._state[make] = make(self)
        return cast(_T, self._state[make])

    @property
    def site(self) -> Site:
        frame = self.frame
        return (frame.source.is_library and frame.call) or Site(frame.source, self.node)

    @property
    def calls(self) -> tuple[Site, ...]:
        """The calls that led to `site`, innermost first."""
        return tuple(x.call for x in self.frame.stack() if x.call and not x.source.is_library)

    @property
    def is_spent(self) -> bool:
        return self.steps > self.limit

    def present_guard(self) -> Guard:
        """Code after an early `return` or `break` is as conditional as that exit was."""
        return max([self.guard, *(exit.guard for exit in self.exits)])

    @contextmanager
    def guarded(self, guard: Guard) -> Iterator[None]:
        outer = self.guard
        self.guard = max(outer, guard)
        try:
            yield
        finally:
            self.guard = outer

    @contextmanager
    def in_mode(self, name: str, value: object) -> Iterator[None]:
        outer = self.modes
        self.modes = outer | {name: value}
        try:
            yield
        finally:
            self.modes = outer

    @contextmanager
    def quietly(self) -> Iterator[list[Problem]]:
        """A block whose problems go to the given list, and are not reported."""
        outer, catchers = self.problems, self.catchers
        self.problems, self.catchers = [], []
        try:
            yield self.problems
        finally:
            self.doubts += len(self.problems)
            self.problems, self.catchers = outer, catchers

    def refuse(
        self,
        code: str,
        message: str,
        *,
        raises: tuple[str, ...] = (),
        unless: Guard = Guard.HUSHED,
        notes: tuple[str, ...] = (),
        site: Site | None = None,
    ) -> None:
        """Report a mistake, unless the guard is `unless` or stronger.

        `raises` names the exception that the mistake raises, and its bases. If the program catches
        that exception, the path goes to the handler. Otherwise the path goes on.
        """
        catcher = self.catcher_of(raises) if raises else None
        is_sure = self.present_guard() < unless
        problem = Problem(
            site or self.site,
            code,
            message,
            notes,
            self.calls,
            bool(self.proof),
            is_sure,
            bool(catcher),
            not raises,
        )
        self.problems.append(problem)
        self.doubts += 1
        if catcher:
            catcher.outcomes.append(Outcome(self.heap.changes(catcher.mark)))
            raise Stop

    def refuse_if_certain(self, code: str, message: str, *raises: str) -> None:
        """Report one of Python's own errors, if the program is sure to reach it."""
        unless = Guard.CERTAIN if self.proof else Guard.UNDECIDED
        self.refuse(code, message, raises=raises, unless=unless)

    def catcher_of(self, names: tuple[str, ...] | None) -> Catcher | None:
        """The innermost `try` that may stop an exception. Of `None`, the class is not known."""
        for catcher in reversed(self.catchers):
            if names is None or catcher.names is None or catcher.names.intersection(names):
                return catcher
        return None
