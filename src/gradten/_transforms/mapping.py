"""The block in which a mapped function runs, and which batches each of its kernel calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from gradten._backend.protocol import Array
from gradten._core.autograd import Node, Recording, recording
from gradten._core.batching import Batched, Level, Summable, like
from gradten._core.dispatch import apply, handle, wrap
from gradten._core.interception import (
    Interceptor,
    KernelCall,
    execute,
    intercept,
    validate,
)
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.reduce.primitives import SUM
from gradten._ops.shape.primitives import slice_axis
from gradten._ops.training.state import moment
from gradten._rules.transforms import undecided_randomness
from gradten._transforms.calls import BatchedCall, in_shape, whole_of
from gradten.errors import TensorError, TransformError


class Deferred(Batched):
    """Batched data that is computed on first use, since only its `total()` may be needed."""

    flags = SimpleNamespace(c_contiguous=True)

    def __init__(
        self,
        level: Level,
        operands: Sequence[Tensor],
        make: Callable[[], Tensor],
        total: Callable[[], Tensor],
    ) -> None:
        self.level, self.operands, self._make, self.total = level, operands, make, total

    @cached_property
    def whole(self) -> Tensor:  # type: ignore[override]
        with Recording(False):
            return self._make()


class Batcher(Interceptor):
    """Sends each call on the tensors of `level` to its batching rule.

    With `defers`, a rule that is `Summable` runs only when its result is needed. `on_draw` is shown
    each random generator before a draw that all examples share.
    """

    def __init__(
        self,
        level: Level,
        defers: bool = False,
        on_draw: Callable[[np.random.Generator], None] | None = None,
    ) -> None:
        self.level, self._defers, self._on_draw = level, defers, on_draw
        self.start = moment()
        self.seen: dict[int, bool] = {}
        """By a node's `order`, whether the tensors that were seen with that node are batched."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.level.open_blocks += 1
        try:
            with intercept(self):
                yield
        finally:
            self.level.open_blocks -= 1

    def _reopened(self) -> Any:
        return Batcher(self.level).opened()

    def batches(self, x: Any) -> bool:
        """Whether `x` differs between the examples, beneath the data of any inner `vmap`."""
        data = x._value.data
        while isinstance(data, Batched):
            if data.level is self.level:
                return True
            if type(data) is Deferred:
                return any(map(self.batches, data.operands))
            data = data.whole._value.data
        return False

    def run(self, call: KernelCall) -> Array:
        level, is_batched, generator = self.level, False, None
        for data in call.data:
            if isinstance(data, Batched):
                is_batched |= data.level is level
            elif isinstance(data, np.random.Generator):
                generator = data
        if generator is not None:
            is_batched = self._draws_separately(
                generator, is_batched and call.plan.batch is not like
            )
        if call.target is not None:
            if not self.batches(call.target):
                if is_batched:
                    raise _unbatched_target()
                return execute(call)
        elif not is_batched:
            return execute(call)
        _require_batchable(call)
        token = recording.set(False)
        try:
            if self._defers and (deferred := self._deferred(call)) is not None:
                return deferred
            results = BatchedCall(call, level, self._reopened).results()
        except TensorError as error:
            # The message should show the operation and the operands of one example.
            error.operation = None
            raise
        finally:
            recording.reset(token)
        if len(results) == 1:
            return Batched(level, results[0])
        return tuple([Batched(level, x) for x in results])

    def _draws_separately(self, generator: np.random.Generator, is_batched: bool) -> bool:
        randomness = self.level.randomness
        if randomness == "error":
            raise undecided_randomness()
        if randomness == "different":
            return True
        if is_batched:
            raise TransformError(
                'randomness="same" cannot draw from a distribution that differs between examples',
                remedy='pass randomness="different", or draw noise of a fixed shape and scale it',
            )
        if self._on_draw:
            self._on_draw(generator)
        return False

    def _deferred(self, call: KernelCall) -> Deferred | None:
        plan, level = call.plan, self.level
        if not all(isinstance(data, Batched) and data.level is level for data in call.data):
            return None
        # A later write must not change what the deferred call sees.
        operands = [wrap(x._meta, x._value.data) for x in call.operands if is_tensor(x)]
        call = call._replace(operands=tuple(operands))
        batched = partial(BatchedCall, call, level, self._reopened)
        rule, source = plan.batch, call.data[0]
        if isinstance(rule, Summable):
            total = partial(_summed, rule, batched)
        elif type(source) is Deferred and len(operands) == 1 and (plan.view or plan.op is SUM):
            total = partial(_of_total, call, source)
        else:
            return None
        return Deferred(level, operands, lambda: batched().results()[0], total)

    def on_result(self, call: KernelCall, result: Tensor) -> None:
        # An operation under `no_grad` may be the inside of a node that is made by hand.
        for x in (*call.operands, result):
            node = x._value.node
            if node is not None and node.order > self.start and node.order not in self.seen:
                self.seen[node.order] = self.batches(x)

    def on_change(self, holder: object, attributes: tuple[str, ...]) -> None:
        if isinstance(holder, Node) and "grad" in attributes:
            raise TransformError(
                "vmap cannot pass through this, since `.grad` has no room for each example",
                remedy="use gt.func.grad, or call backward() on the result of vmap",
            )

    def takes_validation(self, check: Callable[..., object], tensors: tuple[Tensor, ...]) -> bool:
        if not any(map(self.batches, tensors)):
            return False
        with Recording(False):
            wholes = [whole_of(x, self.level) for x in tensors]
            validate(_check_examples_of(check, self.level.first), *wholes)
        return True


def _summed(rule: Summable, call: Callable[[], BatchedCall]) -> Tensor:
    batched = call()
    return in_shape(rule.total(batched), batched.plan.meta.shape)


def _of_total(call: KernelCall, source: Deferred) -> Tensor:
    """A linear operation on the sum of the examples, which is the sum of its results."""
    (x,) = call.operands
    assert is_tensor(x)
    given = handle(x._meta.without_gradient, source.total()._value)
    result: Tensor = apply(call.plan.op, (given,), call.options)
    return handle(result._meta.plain, result._value)


def _check_examples_of(check: Callable[..., object], first: int) -> Callable[..., None]:
    def check_examples(*wholes: Tensor) -> None:
        try:
            check(*wholes)
        except TensorError:
            # The message should be that of the example at fault.
            for index in range(len(wholes[0])):
                try:
                    check(*[slice_axis(x, 0, index) for x in wholes])
                except TensorError as error:
                    error.reason += f", in example {first + index} of vmap"
                    raise error from None

    return check_examples


def _unbatched_target() -> TransformError:
    return TransformError(
        "vmap cannot write a batched tensor into one that all examples share",
        remedy="make the target from a batched tensor, as by x.new_zeros(...), or map over it too; "
        "for batch norm, use eval() or track_running_stats=False",
    )


def _require_batchable(call: KernelCall) -> None:
    if call.plan.collective:
        raise TransformError(
            "vmap cannot pass through an exchange between processes",
            remedy="exchange the result of vmap",
        )
    if call.plan.meta.sparse:
        raise TransformError(
            "vmap cannot give a sparse tensor for each example", remedy="use dense tensors here"
        )
