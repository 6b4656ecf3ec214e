"""What an operation is made of: a rule, and for each set of types a kernel and derivatives."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from weakref import WeakSet

from gradten._backend.protocol import Kernel
from gradten._core.plan_cache import plan_cache
from gradten._core.storage import Meta, Value, meta_of
from gradten._formulas.formula import Formula
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor

RESULT = -1
"""In `needs`, the operation's result, and `RESULT - k` its further ones. The rest are operands."""

PAYLOAD = object()
PLANS_PER_OPERATION = 2048
"""The most entries of a cache beside that of the plans, whose entries are only types and sizes."""
OPERATIONS: WeakSet[Op] = WeakSet()


class Host:
    """An operand that is no tensor, such as a number. The kernel gets `data`, the rule `key`.

    Without a key, the rule does not see it at all.
    """

    __slots__ = ("_meta", "_value")

    def __init__(self, data: object, key: object = PAYLOAD) -> None:
        self._meta = key
        self._value = Value()
        self._value.data = data


Operand: TypeAlias = "Tensor | Host"


class Derivative(NamedTuple):
    """`function(gradient, *needed)` gives one operand's gradient, by recordable operations.

    It sees tensors without names, and is spared a sparse gradient unless the result is sparse.
    """

    function: Callable[..., Tensor]
    needs: tuple[int, ...] = ()


class Joint(NamedTuple):
    """`function(gradient, wanted, *needed)` gives all operands' gradients at once, as a sequence.

    `wanted` has a bool for each operand; where it is false, the item is not looked at. The
    function may call kernels that have no derivatives. Under `create_graph`, `composed(*needed)`
    is differentiated in its place: it computes the result by recordable operations, and every
    operand with a gradient must be among `needs`. Without it, a second derivative is refused.
    """

    function: Callable[..., Sequence[Tensor | None]]
    needs: tuple[int, ...]
    composed: Callable[..., Tensor] | None = None


@dataclass(slots=True)
class Shares:
    """A `Joint` of an operation on `count` operands, as its node calls it."""

    joint: Joint
    count: int

    def __call__(
        self, gradient: Tensor, indices: list[int], saved: Sequence[Operand]
    ) -> Sequence[Tensor | None]:
        wanted = tuple([index in indices for index in range(self.count)])
        return self.joint.function(gradient.to_dense(), wanted, *saved)


class Pointwise(NamedTuple):
    """For fusion: a plan's kernel is `public`, which is `kernel` with `constants` at the end."""

    formula: Formula
    compute: str
    constants: tuple[float, ...]
    kernel: Kernel
    public: Kernel


class Plan:
    """How to run an operation on operands of given types. A `view` may share their memory.

    `flops` counts the multiplications and additions of a matrix product or the like. A
    `collective` kernel talks to other processes, so it must run even if its result is unused.
    A view whose kernel may have to copy has `write_back(operand, result, *other_operands)`, which
    writes the elements of the result to where they came from.
    """

    __slots__ = (
        "collective",
        "derivatives",
        "flops",
        "joint",
        "kernel",
        "meta",
        "metas",
        "op",
        "operation",
        "pointwise",
        "records",
        "view",
        "write_back",
    )
    meta: Meta
    metas: tuple[Meta, ...]
    op: Op
    operation: str
    records: bool

    def __init__(
        self,
        kernel: Kernel,
        *derivatives: Derivative | None,
        view: bool = False,
        joint: Joint | None = None,
        flops: int = 0,
        write_back: Callable[..., None] | None = None,
    ) -> None:
        self.kernel = kernel
        self.derivatives = derivatives
        self.view = view
        self.joint = joint
        self.flops = flops
        self.write_back = write_back
        self.pointwise: Pointwise | None = None
        self.collective = False


class Op:
    """A rule, and `lower(result, *operands, *options)`, which makes a `Plan` from `Meta`s.

    If the rule gives a tuple of specs, `result` is a tuple too, and the call is `apply_several`.
    `plan` caches the plans. `sketch` caches those of dry runs, whose kernels are never called.
    """

    def __init__(self, rule: Rule[Spec | tuple[Spec, ...]], lower: Callable[..., Plan]) -> None:
        self.rule = rule
        self._lower = lower
        self.plan: Any = plan_cache(partial(self._make_plan, False))
        self.sketch: Any = plan_cache(partial(self._make_plan, True))
        OPERATIONS.add(self)

    def _make_plan(self, dry: bool, *keys: object) -> Plan:
        arguments = [key for key in keys if key is not PAYLOAD]
        specs = self.rule(*map(spec_or_self, arguments))
        metas = tuple(map(meta_of, (specs,) if isinstance(specs, Spec) else specs))
        meta = metas[0]
        if not meta.sparse and max(meta.size * meta.dtype.itemsize, *meta.shape, 0) > sys.maxsize:
            raise MemoryError
        given = (meta if isinstance(specs, Spec) else metas, *arguments)
        plan = self._lower(*(map(_without_backend, given) if dry else given))
        if not meta.sparse:
            plan.derivatives = tuple(d and _densifying(d) for d in plan.derivatives)
        plan.meta, plan.metas, plan.operation = meta, metas, self.rule.name
        plan.op, plan.records = self, meta.requires_grad
        return plan


def operation(rule: Rule[Spec | tuple[Spec, ...]]) -> Callable[[Callable[..., Plan]], Op]:
    """Make an `Op` of the decorated `lower` function."""
    return lambda lower: Op(rule, lower)


def _holds_metas(argument: object) -> bool:
    return type(argument) is tuple and bool(argument) and isinstance(argument[0], Meta)


def spec_or_self(argument: Any) -> object:
    if _holds_metas(argument):
        return tuple(map(spec_or_self, argument))
    return argument.spec if isinstance(argument, Meta) else argument


def _without_backend(argument: Any) -> object:
    if _holds_metas(argument):
        return tuple(map(_without_backend, argument))
    return argument.without_backend() if isinstance(argument, Meta) else argument


def _densifying(derivative: Derivative) -> Derivative:
    function = derivative.function

    def on_dense(gradient: Tensor, *needed: Operand) -> Tensor:
        return function(gradient.to_dense() if gradient._meta.sparse else gradient, *needed)

    return Derivative(on_dense, derivative.needs)
