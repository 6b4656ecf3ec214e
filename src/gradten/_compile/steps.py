"""A trace as data: a list of steps over numbered variables, each of which is assigned once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gradten._core.boundary import Line
from gradten._core.storage import Meta
from gradten._formulas.formula import Formula


class Step(NamedTuple):
    """One kernel call, `results = kernel(*operands)`, with what is known about it."""

    kernel: Callable[..., Any]
    operands: tuple[int, ...] = ()
    results: tuple[int, ...] = ()
    operation: str = ""
    line: Line | None = None
    """The line of the user's code that called the operation."""

    formula: Formula | None = None
    """The formula that a pointwise kernel evaluates, in the dtype `compute`. It takes `out`."""

    compute: str = ""
    view: bool = False
    """Whether the result may use the first operand's memory."""

    is_pure: bool = False
    """Whether the kernel is gradten's own arithmetic, which may be tried out on other arrays."""

    packed: bool = False
    """Whether the traced result was a new array in row-major order."""

    follows_layout: bool = False
    """Whether the result copies a transposed operand's layout, which a fused kernel would not."""

    replaces: int | None = None
    """For a write, the target's old variable. The kernel gets that array as `out`, or `None`."""

    keeps_old: bool = False
    """Whether the array of `replaces` is another tensor's too, and must not be overwritten."""

    prepares: bool = False
    """Whether the step is a write that only makes its dense target row-major and unshared."""

    effect: bool = False
    """Whether the step must run at each replay, even if its results are unused or constant."""

    may_fail: bool = False
    """Whether the step could fail on other data, as with an index that is out of range."""

    explain: Callable[[Exception], object] | None = None
    """Raises an error of the kernel again, with the message that the operation would give."""

    journal: int | None = None
    """If set, the step runs no kernel, and stores its operand (or `None`) under this journal key.

    If a replay fails, its journal tells which tensors and which `.grad`s it had written by then.
    """

    mutates: bool = False
    """Whether the kernel overwrites its operands, as an optimiser's does. No read may pass it."""

    collective: bool = False
    """Whether the step waits for other processes."""

    on_host: bool = False
    """Whether the step is Python code that touches no variable, such as a schedule's step."""

    reads: bool = False
    """Whether the step waits for the device, in order to check values on the host."""

    irreversible: bool = False
    """Whether the step cannot be undone, so that a failed replay can no longer restart."""


@dataclass
class Variables:
    """The type of each variable (`None` if it is no tensor), and the values of the constants."""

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


def prune(steps: Sequence[Step], wanted: Collection[int]) -> list[Step]:
    """The steps that have an effect, may fail, or contribute to a `wanted` variable."""
    needed, live = set(wanted), []
    for step in reversed(steps):
        if step.effect or step.may_fail or not needed.isdisjoint(step.results):
            needed.update(step.operands)
            live.append(step)
    return live[::-1]
