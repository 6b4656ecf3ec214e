"""A trace as data: steps over numbered variables, each of which is set once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gradten._core.storage import Meta
from gradten._debugging.frames import Line
from gradten._formulas.formula import Formula


class Step(NamedTuple):
    """`results = kernel(*operands)`."""

    kernel: Callable[..., Any]
    operands: tuple[int, ...] = ()
    results: tuple[int, ...] = ()
    operation: str = ""
    line: Line | None = None
    """The user's line that asked for it."""

    formula: Formula | None = None
    """What a pointwise kernel evaluates, in the dtype `compute`. Such a kernel takes `out`."""

    compute: str = ""
    view: bool = False
    """Whether the result may use the first operand's memory."""

    packed: bool = False
    """Whether the result was traced as new memory in row-major order."""

    follows_layout: bool = False
    """Whether the result's layout may follow a transposed operand's, which fusing would change."""

    replaces: int | None = None
    """The variable that the result succeeds. The kernel takes its memory as `out`, or `None`."""

    keeps_old: bool = False
    """Whether the variable that it replaces is another tensor's data, which must stay as it is."""

    effect: bool = False
    """Whether it must run at each replay, even if its results are unused or constant."""

    may_fail: bool = False
    """Whether other values than the traced ones could make it fail, as an index can."""

    explain: Callable[[Exception], object] | None = None
    """Raises an error of the kernel as the operation itself would."""

    journal: int | None = None
    """If set, the step runs no kernel, and only notes its operand, or `None`, under this key.

    The journal says what an interrupted replay had written by then, to tensors and to `.grad`.
    """

    mutates: bool = False
    """Whether it writes to operands, so that no read may move past it."""

    collective: bool = False
    """Whether it waits for other processes."""

    on_host: bool = False
    """Whether it is Python that touches no variable, such as a schedule's step."""

    reads: bool = False
    """Whether it waits for the device in order to look at values."""

    lasting: bool = False
    """Whether the call cannot be started afresh once this step has begun."""


@dataclass
class Variables:
    """Each variable's type, or `None` if it is no tensor, and the values that are known."""

    metas: list[Meta | None] = field(default_factory=list)
    constants: dict[int, Any] = field(default_factory=dict)

    def new(self, meta: Meta | None) -> int:
        self.metas.append(meta)
        return len(self.metas) - 1

    def constant(self, value: object) -> int:
        variable = self.new(None)
        self.constants[variable] = value
        return variable

    def meta(self, variable: int) -> Meta:
        meta = self.metas[variable]
        assert meta is not None
        return meta


def read_by(steps: Iterable[Step]) -> set[int]:
    return {variable for step in steps for variable in step.operands}


def pruned(steps: Sequence[Step], wanted: Collection[int]) -> list[Step]:
    """The steps that have an effect or lead to `wanted`."""
    needed, kept = set(wanted), []
    for step in reversed(steps):
        if step.effect or step.may_fail or not needed.isdisjoint(step.results):
            needed.update(step.operands)
            kept.append(step)
    return kept[::-1]
