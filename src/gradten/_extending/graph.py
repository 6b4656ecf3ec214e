"""A user's forward and backward functions, as one operation of the graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from gradten._core.aliases import DETACH
from gradten._core.autograd import Recording
from gradten._core.batching import first_operand
from gradten._core.dispatch import (
    RESULT,
    Derivative,
    Host,
    Op,
    Plan,
    apply,
    require_tensor,
    stable_data,
    wrap,
)
from gradten._core.storage import Meta, is_tensor
from gradten._ops.create.constants import zeros_like
from gradten._rules.common.operands import any_gradient
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.kinds import Sparse
from gradten._spec.matching import check_kinds, unify_shapes
from gradten._spec.printing import count, show
from gradten._spec.spec import Spec
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, GradientError, TensorError

_Position = int | str
"""Where an argument stands in a call: its position, or its keyword."""


def bind(
    signature: inspect.Signature, arguments: Sequence[object], keywords: Mapping[str, object]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise ArgumentError(str(error)) from None


def with_backward(
    forward: Callable[..., object], backward: Callable[..., object]
) -> Callable[..., Any]:
    """Wrap `forward` so that it runs outside the graph, and `backward` gives its gradients."""
    signature = inspect.signature(forward)
    op = Op(Rule(forward.__name__, _with_gradient), _lower)
    names = [
        name
        for name, each in signature.parameters.items()
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    declared = {name for name, p in signature.parameters.items() if "Tensor" in str(p.annotation)}

    def label(position: _Position) -> str:
        if isinstance(position, str):
            return position
        return names[position] if position < len(names) else f"argument {position}"

    @wraps(forward)
    def call(*arguments: object, **keywords: object) -> Tensor:
        bound = bind(signature, arguments, keywords)
        bound.apply_defaults()
        values: dict[_Position, object] = {**dict(enumerate(bound.args))}
        values.update(bound.kwargs.items())
        tensors = {position: x for position, x in values.items() if is_tensor(x)}
        for position, value in values.items():
            if position not in tensors and _holds_tensor(value):
                raise ArgumentError(
                    f"{label(position)} holds a tensor, which backward could give no gradient",
                    remedy="pass each tensor as an argument of its own, as in *tensors",
                )
        # The function gets detached tensors, so that a write to one with a gradient can be noticed
        # and refused. A write to any other reaches the caller's tensor.
        guarded = {
            position: apply(DETACH, (x,))
            for position, x in tensors.items()
            if x._meta.requires_grad
        }
        detached = {**tensors, **guarded}
        with Recording(False):
            result = _invoke(forward, (), {**values, **detached})
        for position in [position for position, x in guarded.items() if x._value.version][:1]:
            raise GradientError(
                f"the function writes to {label(position)}, which has a gradient",
                remedy="write to a .clone()",
            )
        if not is_tensor(result):
            raise ArgumentError(
                f"the result must be one tensor, got {type(result).__name__}",
                remedy="make one with gt.tensor or gt.from_numpy",
            )
        if result._meta.requires_grad:
            raise GradientError(
                "the result depends on a tensor with a gradient that is no argument",
                remedy="pass that tensor as an argument, or .detach() it",
            )
        others = {at: None if at in tensors else value for at, value in values.items()}
        labelled = {
            at: (label(at), detached[at]._meta if at in tensors else None)
            for at, value in values.items()
            if at in tensors or (value is None and label(at) in declared)
        }
        record = _CustomBackward(forward.__name__, backward, others, labelled, result._meta)
        return apply(op, (result, *tensors.values(), Host(record)))

    return call


def _holds_tensor(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    return any(map(_holds_tensor, value)) if isinstance(value, tuple | list) else is_tensor(value)


def _invoke(
    function: Callable[..., object], first: Sequence[object], values: Mapping[_Position, object]
) -> object:
    positional = [value for position, value in values.items() if isinstance(position, int)]
    keywords = {position: value for position, value in values.items() if isinstance(position, str)}
    return function(*first, *positional, **keywords)


def _with_gradient(result: Spec, *tensors: Spec) -> Spec:
    return replace(result, gradient=any_gradient(tensors) and result.dtype <= dtypes.INEXACT)


def _lower(result: Meta, computed: Meta, *tensors: Meta) -> Plan:
    """Plan the operation, whose operands are the forward result, its tensors and the backward."""
    needs = (len(tensors) + 1, RESULT, *range(1, len(tensors) + 1))
    derivatives = [Derivative(partial(_share, index), needs) for index in range(len(tensors))]
    return Plan(lambda data, *_: data, None, *derivatives, view=True, batch=first_operand)


def _share(index: int, gradient: Tensor, record: Host, *saved: Tensor) -> Tensor:
    backward: _CustomBackward = record._value.data
    return backward.share(index, gradient, saved)


def _share_data(meta: Meta, x: Tensor) -> Tensor:
    """The data of `x` under another type. A write to either tensor then takes new memory."""
    result = wrap(meta, stable_data(x))
    if x._meta.requires_grad:  # That happens only under `create_graph`.
        result._meta, result._value.node = meta.with_gradient, x._value.node
    result._value.shared = True
    return result


class _CustomBackward:
    """The backward function of one call. The call's tensors are saved by the graph, not here.

    `labelled` has the label and the type of each. An absent optional one has no type.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., object],
        values: dict[_Position, object],
        labelled: dict[_Position, tuple[str, Meta | None]],
        result: Meta,
    ) -> None:
        self.name, self.function, self.result = name, function, result
        self.values, self.labelled = values, labelled
        self.tensors = {at: meta for at, (_, meta) in labelled.items() if meta is not None}
        self.pending: tuple[object, dict[int, Tensor | None]] = None, {}

    def _for_replay(self) -> tuple[object, tuple[object, ...]]:
        """What the nodes of every replay of a trace share with this one."""
        return self.function, tuple(self.values.values())

    def share(self, index: int, gradient: Tensor, saved: Sequence[Tensor]) -> Tensor:
        """The gradient of one argument. The function runs once for all arguments of a pass."""
        asked, shares = self.pending
        if asked is not gradient or index not in shares:
            shares = dict(enumerate(self.run(gradient, *saved)))
        share, x = shares.pop(index), saved[index + 1]
        self.pending = (gradient, shares) if shares else (None, {})
        if share is None:
            return x.detach() * 0 if x._meta.sparse else zeros_like(x)
        return _share_data(share._meta.plain, share)

    def run(self, gradient: Tensor, result: Tensor, *saved: Tensor) -> list[Tensor | None]:
        tensors = {
            position: _share_data(meta, x)
            for (position, meta), x in zip(self.tensors.items(), saved, strict=True)
        }
        if self.result.sparse and not gradient._meta.sparse:
            gradient = gradient.to_sparse()
        first = _share_data(self.result, gradient), _share_data(self.result, result)
        returned = _invoke(self.function, first, {**self.values, **tensors})
        shares = list(returned) if isinstance(returned, tuple | list) else [returned]
        positions = self.tensors if len(shares) == len(self.tensors) else self.labelled
        if len(shares) != len(positions):
            labels = ", ".join(label for label, _ in self.labelled.values())
            raise GradientError(
                f"backward returned {count(len(shares), 'value')} for "
                f"{count(len(self.labelled), 'tensor argument')} ({labels})",
                remedy="return a gradient or None for each tensor, and nothing for other arguments",
            ).during(self.name)
        by_position = dict(zip(positions, shares, strict=True))
        return [self.check_share(position, by_position[position]) for position in self.tensors]

    def check_share(self, position: _Position, share: Any) -> Tensor | None:
        if share is None:
            return None
        label, wanted = self.labelled[position][0], self.tensors[position].spec
        try:
            require_tensor(share, "it")
            # A dense tensor may have a sparse gradient, as an embedding's weight does.
            layout = Sparse if wanted.layout is Sparse else None
            check_kinds(replace(wanted, gradient=None, layout=layout), share._meta.spec)
            unify_shapes(wanted.shape, share._meta.spec.shape)
        except TensorError as error:
            given = [("gradient", share._describe())] if is_tensor(share) else []
            raise type(error)(
                f"backward returned a wrong gradient for {label}: {error.reason}",
                remedy=error.remedy,
            ).during(self.name, [(label, show(wanted)), *given]) from None
        verified: Tensor = share
        return verified
