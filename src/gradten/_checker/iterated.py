"""What a `for` statement runs over. The loop's own body may change that."""

from __future__ import annotations

import ast

from gradten._checker import containers, expressions, sequences
from gradten._checker.containers import Dict, Iterator, List
from gradten._checker.heap import still_holds
from gradten._checker.run import Run
from gradten._checker.values import Items, Opaque


class Iterated:
    """`items` are those that the loop gets if its body leaves their source alone."""

    def __init__(self, run: Run, node: ast.expr) -> None:
        with run.heap.noting_reads() as reads:
            source = expressions.evaluate(run, node)
            run.node = node
            self.items = expressions.items_in_turn(run, source)
        self._run, self._rounds = run, 0
        self._iterator = source if isinstance(source, Iterator) else None
        self._rest = self._iterator and self._iterator.fields.get("<items>")
        # `enumerate`, `zip` and the views of a dict read their containers as the loop goes on.
        is_view = isinstance(source, containers.View) and source.name.startswith("dict_")
        owners = [owner for owner, _ in reads] if is_view or type(source) is Iterator else []
        owners += [source] if isinstance(source, List) else []
        self._watched = {
            owner: self._contents(owner) for owner in owners if isinstance(owner, List | Dict)
        }
        self._is_kept = any(
            isinstance(each, containers.Changeable) and containers.RENEWED in each.fields
            for each in sequences.leaves(tuple(self._watched.values()))
        )

    def _contents(self, owner: List | Dict) -> Items:
        run = self._run
        return owner.get(run) if isinstance(owner, List) else tuple(owner.pairs(run).values())

    def is_miscounted(self) -> bool:
        """Whether the body has changed the number of rounds."""
        if self._iterator and self._iterator.fields.get("<items>") is not self._rest:
            return True
        return any(
            isinstance(owner, List)
            and (new := owner.get(self._run)) is not old
            and sequences.length(new) != sequences.length(old)
            for owner, old in self._watched.items()
        )

    def take(self, item: object) -> object:
        """What the next round gets in place of `item`."""
        is_stale = (
            self.is_miscounted()
            or (self._iterator and not still_holds(self._iterator.reads))
            or any(self._differs_ahead(owner, old) for owner, old in self._watched.items())
        )
        self._rounds += 1
        return Opaque(why="the loop changes its own items") if is_stale else self._own(item)

    def _own(self, item: object) -> object:
        """A round may change its batch, which the next round does not get. A list's items last."""
        return item if self._is_kept else containers.renewed(self._run, item)

    def _differs_ahead(self, owner: List | Dict, old: Items) -> bool:
        """A loop often replaces the item that it has just read, which no later round sees."""
        new = self._contents(owner)
        if new is old:
            return False
        if not (sequences.is_exact(old) and sequences.is_exact(new)):
            return self._iterator is None
        ahead = slice(self._rounds, None)
        return any(a is not b for a, b in zip(old[ahead], new[ahead], strict=False))
