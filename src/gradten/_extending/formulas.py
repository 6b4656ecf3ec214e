"""The formula of a user's pointwise function, kept up to date with the state that it reads."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gradten._compile.guards.guard import Guard
from gradten._compile.guards.observer import Observer
from gradten._compile.guards.state import ReachedState
from gradten._core.dispatch import Host, Op
from gradten._core.interception import Interceptor, any_interceptor, intercept, interceptors
from gradten._formulas.expr import Constant, Expr, Input, replace_nodes, walk
from gradten._formulas.formula import Formula
from gradten._formulas.tracing import trace
from gradten._ops.pointwise.lowering import formula_op
from gradten._rules import custom as rules
from gradten._rules.common.table import Rule

_PATIENCE = 4
"""After this many changes in a row, running the function at each call is cheaper than a guard."""

_RETRY_EVERY = 64

_FormulaKey = tuple[tuple[str, str, tuple[str, ...], Expr], ...]
"""A formula and its derivatives in a hashable form: each one's key, name, inputs and body."""


class CurrentOp(NamedTuple):
    """An operation, and the `numbers` that it takes after the user's inputs."""

    op: Op
    numbers: tuple[Host, ...]


class _ReadDetector(Interceptor):
    """Refuses a guard for a function that reads tensors or advances state, which no guard sees."""

    def __init__(self, state: ReachedState) -> None:
        self._state = state

    def on_read(self, *_: object) -> None:
        self._state.log.refuse("it reads a tensor")

    def on_repeat(self, *_: object) -> None:
        self._state.log.refuse("it changes a generator or a schedule")


class LiveFormula:
    """The operation for a user's function. The function runs again unless its guard still holds."""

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
        self._guarded: tuple[Guard, CurrentOp] | None = None
        self._fixed: set[Expr] | None = None
        self._misses = 0
        self.current()

    def current(self) -> CurrentOp:
        # Under `gt.compile`, the tracer must itself see what the function reads.
        """The operation for the state as it is now."""
        if any_interceptor and any(each.traces for each in interceptors()):
            return self._op_for(trace(self._function, self._slopes))
        guarded = self._guarded
        if guarded is not None and not isinstance(guarded[0].test(self.functions), str):
            self._misses = 0
            return guarded[1]
        self._guarded, self._misses = None, self._misses + 1
        if self._misses > _PATIENCE and self._misses % _RETRY_EVERY:
            return self._op_for(trace(self._function, self._slopes))
        observer = Observer(state := ReachedState(self.functions))
        with intercept(_ReadDetector(state)):
            current = self._op_for(observer.run(trace, self._function, self._slopes))
        state.finish()
        log = state.log
        if observer.is_complete and not (log.obstacle or state.tensors or log.first_change()):
            self._guarded = Guard(log, (), self._forget), current
        return current

    def _forget(self, _: object) -> None:
        self._guarded = None

    def _op_for(self, formula: Formula) -> CurrentOp:
        """The operation for `formula`. Numbers that the first formula did not have become operands.

        So a temperature that falls from step to step needs no new kernel for each of its values.
        """
        found = dict.fromkeys(_constants(formula))
        if self._fixed is None:
            self._fixed = set(found)
        new = [each for each in found if each not in self._fixed]
        names = [f"c{index}" for index in range(len(new))]
        inputs: dict[Expr, Expr] = dict(zip(new, map(Input, names), strict=True))
        parts = tuple(
            (key, part.name, (*part.inputs, *names), replace_nodes(part.body, inputs))
            for key, part in {"": formula, **formula.derivatives}.items()
        )
        return CurrentOp(self._op(parts), tuple([Host(float(each.value), None) for each in new]))

    def _make_op(self, parts: _FormulaKey) -> Op:
        (_, name, inputs, body), *rest = parts
        derivatives = {key: Formula(title, takes, value) for key, title, takes, value in rest}
        return formula_op(self._rule, Formula(name, inputs, body, derivatives))


def _constants(formula: Formula) -> Iterator[Constant]:
    for part in (formula, *formula.derivatives.values()):
        yield from (node for node in walk(part.body) if isinstance(node, Constant))
