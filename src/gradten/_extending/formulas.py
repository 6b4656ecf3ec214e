"""The formula of a user's pointwise function, kept up to date with the state that it reads."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gradten._core.dispatch import Host, Op
from gradten._core.interception import Interceptor, anywhere, intercepting, interceptors
from gradten._formulas.expr import Call, Constant, Expr, Input, call, walk
from gradten._formulas.formula import Formula
from gradten._formulas.tracing import trace
from gradten._ops.pointwise.lowering import formula_op
from gradten._rules import custom as rules
from gradten._rules.common.table import Rule
from gradten._watching.guard import Guard
from gradten._watching.observer import Observer
from gradten._watching.state import State

_PATIENCE = 4
"""After so many changes in a row, running the function at each call is cheaper than watching it."""

_RETRY = 64

_Shape = tuple[tuple[str, str, tuple[str, ...], Expr], ...]
"""A formula and its derivatives as something to hash: each one's key, name, inputs and body."""


class Current(NamedTuple):
    """An operation, and the `numbers` that it takes after the user's inputs."""

    op: Op
    numbers: tuple[Host, ...]


class _Reads(Interceptor):
    """Notices a function that computes with tensors, whose values no guard watches."""

    def __init__(self, state: State) -> None:
        self._state = state

    def reading(self, *_: object) -> None:
        self._state.refuse("it reads a tensor")

    def repeating(self, *_: object) -> None:
        self._state.refuse("it changes a generator or a schedule")


class Source:
    """Runs `function` again unless all that it has read is known to be as it was."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[inspect.Parameter],
        function: Callable[..., object],
        slopes: Sequence[Callable[..., object] | None],
    ) -> None:
        self.functions: list[object] = [function, *filter(None, slopes)]
        self._function, self._slopes = function, slopes
        self._rule = Rule(name, lambda *operands: rules.formula.function(operands[: len(inputs)]))
        self._rule.parameters = tuple(each.name for each in inputs)
        # The checker knows the inputs only by position.
        self._rule.labels = {each.name: f"inputs[{i}]" for i, each in enumerate(inputs)}
        self._op = lru_cache(16)(self._make_op)
        self._watched: tuple[Guard, Current] | None = None
        self._fixed: set[Expr] | None = None
        self._misses = 0
        self.current()

    def current(self) -> Current:
        if anywhere and any(each.traces for each in interceptors()):
            return self._lifted(trace(self._function, self._slopes))
        watched = self._watched
        if watched is not None and not isinstance(watched[0].test(self.functions), str):
            self._misses = 0
            return watched[1]
        self._watched, self._misses = None, self._misses + 1
        if self._misses > _PATIENCE and self._misses % _RETRY:
            return self._lifted(trace(self._function, self._slopes))
        observer = Observer(state := State(self.functions))
        with intercepting(_Reads(state)):
            current = self._lifted(observer.run(trace, self._function, self._slopes))
        state.finish()
        if observer.is_complete and not (state.obstacle or state.tensors or state.changed()):
            self._watched = state.guard((), self._forget), current
        return current

    def _forget(self, _: object) -> None:
        self._watched = None

    def _lifted(self, formula: Formula) -> Current:
        """The numbers that the first formula did not have become operands.

        So a temperature that falls from step to step needs no new kernel for each of its values.
        """
        found = dict.fromkeys(_constants(formula))
        if self._fixed is None:
            self._fixed = set(found)
        new = [each for each in found if each not in self._fixed]
        names = {each: f"c{index}" for index, each in enumerate(new)}
        shape = tuple(
            (key, part.name, (*part.inputs, *names.values()), _replaced(part.body, names))
            for key, part in {"": formula, **formula.derivatives}.items()
        )
        return Current(self._op(shape), tuple([Host(float(each.value), None) for each in new]))

    def _make_op(self, shape: _Shape) -> Op:
        (_, name, inputs, body), *rest = shape
        derivatives = {key: Formula(title, takes, value) for key, title, takes, value in rest}
        return formula_op(self._rule, Formula(name, inputs, body, derivatives))


def _constants(formula: Formula) -> Iterator[Constant]:
    for part in (formula, *formula.derivatives.values()):
        yield from (node for node in walk(part.body) if isinstance(node, Constant))


def _replaced(body: Expr, names: dict[Constant, str]) -> Expr:
    new: dict[Expr, Expr] = {constant: Input(name) for constant, name in names.items()}
    for node in walk(body) if names else ():
        if isinstance(node, Call):
            new[node] = call(node.function, *[new.get(each, each) for each in node.arguments])
    return new.get(body, body)
