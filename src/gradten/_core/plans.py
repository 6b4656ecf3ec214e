"""What an operation is made of: a rule, and for each set of types a kernel and derivatives."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakSet

from gradten._backend.protocol import Kernel
from gradten._core.batching import BatchRule, first_operand
from gradten._core.plan_cache import plan_cache
from gradten._core.size_patterns import infer, map_metas
from gradten._core.storage import Meta, Value, meta_of
from gradten._core.type_aliases import Tensor
from gradten._formulas.formula import Formula
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec

RESULT = -1
"""In `needs`, the operation's result. `RESULT - k` is a further one, and from 0 on an operand."""

PAYLOAD = object()
"""The key of a `Host` operand that only the kernel gets, and the rule does not."""

PLANS_PER_OPERATION = 2048
"""The size of the caches whose entries are only types and sizes. Plans are in `plan_cache`."""

OPERATIONS: WeakSet[Op] = WeakSet()


class Host:
    """An operand that is no tensor, such as a number. The kernel gets `data`, and the rule `key`.

    It has a tensor's two attributes, so that dispatch can treat all operands alike.
    """

    __slots__ = ("_meta", "_value")

    def __init__(self, data: object, key: object = PAYLOAD) -> None:
        self._meta = key
        self._value = value = Value()
        value.data = data


Operand: TypeAlias = "Tensor | Host"


class Derivative(NamedTuple):
    """`function(gradient, *needed)` gives one operand's gradient, by recordable operations.

    `needs` says which tensors to save for it. The function sees them without dim names, and gets a
    dense gradient unless the result is sparse.

    The function may have an attribute `add_to`. `add_to(total, is_spare, gradient, *needed)` is
    then a quicker way to `total + function(gradient, *needed)`, for a pass that nothing records or
    observes. It may overwrite a total that `is_spare`, and may decline by giving `None`.
    """

    function: Callable[..., Tensor]
    needs: tuple[int, ...] = ()


class Joint(NamedTuple):
    """`function(gradient, wanted, *needed)` gives all operands' gradients at once, as a sequence.

    `wanted` has a bool for each operand, and an item that is not wanted is ignored. The function
    may call kernels that have no derivatives. So under `create_graph`, `composed(*needed)` is
    differentiated in its place. That computes the result by recordable operations, and needs every
    operand with a gradient to be in `needs`. Without `composed`, a second derivative is refused.
    """

    function: Callable[..., Sequence[Tensor | None]]
    needs: tuple[int, ...]
    composed: Callable[..., Tensor] | None = None


@dataclass(slots=True)
class Shares:
    """The function of a `JointNode`: it calls the `Joint` of an operation on `count` operands."""

    joint: Joint
    count: int

    def __call__(
        self, gradient: Tensor, indices: list[int], saved: Sequence[Operand]
    ) -> Sequence[Tensor | None]:
        wanted = tuple(map(indices.__contains__, range(self.count)))
        dense = gradient.to_dense() if gradient._meta.sparse else gradient
        return self.joint.function(dense, wanted, *saved)


class PointwiseKernel(NamedTuple):
    """What fusion needs of a pointwise plan. `public` is `kernel` with `constants` appended."""

    formula: Formula
    compute: str
    constants: tuple[float, ...]
    kernel: Kernel
    public: Kernel


@dataclass(slots=True, init=False, repr=False, eq=False)
class Plan:
    """How to run an operation on operands of given types.

    The result of a `view` may share the first operand's memory. If its kernel may have to copy,
    `write_back(operand, result, *other_operands)` writes the result's elements to their source.
    A `packed` result is contiguous in PyTorch, and counts as that however the kernel lays it out.
    `flops` counts the multiplications and additions of a matrix product or the like. A
    `collective` kernel talks to other processes, so it must run even if its result is unused.
    `batch` is the rule by which `vmap` runs the kernel on many examples at once.
    """

    kernel: Kernel
    derivatives: tuple[Derivative | None, ...]
    view: bool
    packed: bool
    joint: Joint | None
    flops: int
    write_back: Callable[..., None] | None
    pointwise: PointwiseKernel | None
    collective: bool
    batch: BatchRule | None
    # `Op` fills in the rest: the types of the results, and whether the first has a gradient.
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
        packed: bool = False,
        joint: Joint | None = None,
        flops: int = 0,
        write_back: Callable[..., None] | None = None,
        batch: BatchRule | None = None,
    ) -> None:
        self.kernel = kernel
        self.derivatives = derivatives
        self.view = view
        self.packed = packed
        self.joint = joint
        self.flops = flops
        self.write_back = write_back
        self.batch = batch
        self.pointwise = None
        self.collective = False


class Op:
    """A primitive: a rule, and `lower(result, *operands, *options)`, which gives a `Plan`.

    `lower` gets `Meta`s in place of tensors. If the rule gives a tuple of specs, `result` is a
    tuple too, and the operation is run by `apply_several`. `plan` looks a plan up in the cache, or
    makes it. `sketch` does the same for dry runs, whose kernels are never called.
    """

    def __init__(self, rule: Rule[Spec | tuple[Spec, ...]], lower: Callable[..., Plan]) -> None:
        self.rule = rule
        self._lower = lower
        self.plan: Any = plan_cache(partial(self._make_plan, False))
        OPERATIONS.add(self)

    @property
    def module(self) -> str:
        """The name of the module that makes the plans."""
        return str(getattr(self._lower, "func", self._lower).__module__)

    @cached_property
    def sketch(self) -> Any:
        return plan_cache(partial(self._make_plan, True))

    def _make_plan(self, dry: bool, *keys: object) -> Plan:
        arguments = [key for key in keys if key is not PAYLOAD]
        result = infer(self.rule, arguments)
        if type(result) is Meta:
            metas: tuple[Meta, ...] = (result,)
        else:
            result = metas = tuple(map(meta_of, result))
        meta = metas[0]
        if not meta.sparse and max(meta.size * meta.dtype.itemsize, *meta.shape, 0) > sys.maxsize:
            raise MemoryError
        given = result, *arguments
        plan = self._lower(*(map_metas(Meta.without_backend, given) if dry else given))
        if meta.requires_grad and not meta.sparse:
            plan.derivatives = tuple([d and _with_dense_gradient(d) for d in plan.derivatives])
        plan.meta, plan.metas, plan.operation = meta, metas, self.rule.name
        plan.op, plan.records = self, meta.requires_grad
        return plan


def lower_alias(*_: object) -> Plan:
    """The plan of an operation whose result is its first operand's array, under another type."""
    return Plan(lambda data: data, view=True, batch=first_operand)


def operation(rule: Rule[Spec | tuple[Spec, ...]]) -> Callable[[Callable[..., Plan]], Op]:
    """Make an `Op` of the decorated `lower` function."""
    return lambda lower: Op(rule, lower)


def _with_dense_gradient(derivative: Derivative) -> Derivative:
    """The derivative, for a gradient of either layout. A call with a `*` would cost the most."""
    function, needs = derivative
    on_dense: Callable[..., Tensor]
    if not needs:
        on_dense = lambda g: function(g.to_dense() if g._meta.sparse else g)  # noqa: E731
    elif len(needs) == 1:
        on_dense = lambda g, x: function(g.to_dense() if g._meta.sparse else g, x)  # noqa: E731
    else:
        on_dense = lambda g, *xs: function(g.to_dense() if g._meta.sparse else g, *xs)  # noqa: E731
    if hasattr(function, "add_to"):
        vars(on_dense)["add_to"] = function.add_to
    return Derivative(on_dense, needs)
