"""The heap: every value that a program can change, with a log by which changes are undone.

To follow both sides of an `if`, the checker runs one side, notes its changes, undoes them, runs the
other side, and then writes what the two sets of changes have in common.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from enum import Enum
from itertools import count
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from gradten._checker.values import Stored


class _Missing(Enum):
    MISSING = "missing"


MISSING = _Missing.MISSING
"""The value of a variable, attribute or key that does not exist."""

ALIVE = "<alive>"
"""A field that an object gets when it is made. The field tells on which paths the object exists."""

Location: TypeAlias = "tuple[Stored, Hashable]"
Changes: TypeAlias = "dict[Location, object]"

next_serial = count().__next__
"""Objects are numbered in the order in which they are made."""


class Mark(NamedTuple):
    """A moment of the analysis, to which the heap can return."""

    position: int
    serial: int


class Heap:
    """All reads and writes of an object's fields pass through here."""

    def __init__(self) -> None:
        self._log: list[tuple[Stored, Hashable, object]] = []
        self._reads: Changes = {}
        self._reads_before = 0
        self._undone: list[tuple[Stored, Hashable, object]] | None = None

    def get(self, owner: Stored, key: Hashable) -> object:
        value = owner.fields.get(key, MISSING)
        if owner.born < self._reads_before:
            self._reads.setdefault((owner, key), value)
        return value

    def set(self, owner: Stored, key: Hashable, value: object) -> None:
        old = owner.fields.get(key, MISSING)
        if old is not value:
            self._log.append((owner, key, old))
            _put(owner, key, value)

    def mark(self) -> Mark:
        return Mark(len(self._log), next_serial())

    def changes(self, mark: Mark) -> Changes:
        """The present value of each location that was written since `mark`."""
        return {
            (owner, key): owner.fields.get(key, MISSING)
            for owner, key, _ in self._log[mark.position :]
            if not owner.is_dead
        }

    def overwritten(self, mark: Mark) -> list[tuple[Stored, Hashable, object]]:
        """Each value that an object from before `mark` has lost since then, with its location."""
        return [entry for entry in self._log[mark.position :] if entry[0].born < mark.serial]

    def undo(self, mark: Mark) -> None:
        log = self._log
        while len(log) > mark.position:
            owner, key, old = log.pop()
            if self._undone is not None:
                self._undone.append((owner, key, owner.fields.get(key, MISSING)))
            _put(owner, key, old)

    @contextmanager
    def noting_undone(self) -> Iterator[list[tuple[Stored, Hashable, object]]]:
        """Collect the values that the block writes and then takes back, with their locations."""
        outer, self._undone = self._undone, []
        own = self._undone
        try:
            yield own
        finally:
            self._undone = outer
            if outer is not None:
                outer += own

    def apply(self, changes: Changes) -> None:
        for (owner, key), value in changes.items():
            self.set(owner, key, value)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """A block whose writes are undone when it ends."""
        mark = self.mark()
        try:
            yield
        finally:
            self.undo(mark)

    @contextmanager
    def permanent(self) -> Iterator[None]:
        """A block whose writes are never undone. A module is imported only once, on any path."""
        outer, self._log = self._log, []
        try:
            yield
        finally:
            self._log = outer

    @contextmanager
    def noting_reads(self) -> Iterator[Changes]:
        """Collect what the block reads of the objects that are older than the block."""
        outer, horizon = self._reads, self._reads_before
        reads: Changes = {}
        self._reads, self._reads_before = reads, next_serial()
        try:
            yield reads
        finally:
            self._reads, self._reads_before = outer, horizon
            self.note_reads(reads)

    def note_reads(self, reads: Changes) -> None:
        """Count these as reads of the block that is collecting them, if there is such a block."""
        if self._reads_before:
            for location, value in reads.items():
                if location[0].born < self._reads_before:
                    self._reads.setdefault(location, value)


def still_holds(reads: Changes) -> bool:
    """Whether each of these locations has the value that was read from it."""
    return all(owner.fields.get(key, MISSING) is value for (owner, key), value in reads.items())


def _put(owner: Stored, key: Hashable, value: object) -> None:
    if value is MISSING:
        owner.fields.pop(key, None)
    else:
        owner.fields[key] = value
