"""Finding the tensor whose memory a write changes.

Whatever the user writes to, the memory that changes is that of a *root*: a tensor that is neither a
view of another nor detached from another.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gradten._core.aliases import (
    COMPUTED,
    DETACH,
    SAME,
    Copy,
    View,
    ViewStep,
    ViewSteps,
    follow,
    live_origin,
    shorten_chain,
)
from gradten._core.autograd import recording
from gradten._core.dispatch import Operand, apply, handle
from gradten._core.storage import Value
from gradten._core.type_aliases import Tensor
from gradten.errors import TensorError, WriteError

_LONG_CHAIN = 8

_COPIES_IN_PYTORCH = ("reshape", "reshape_as", "flatten", "rearrange")
"""Operations that copy a strided view in PyTorch too, so that `y += x` may change just the copy."""


@dataclass(slots=True)
class WritePlace:
    """Where a write to `target` lands. `writer` names the write in messages."""

    target: Tensor
    writer: str
    root: Tensor
    steps: ViewSteps
    """The view steps that lead from the root to the target."""

    base: Value
    """The value whose graph node the write replaces: the nearest detached one, or else the root."""

    depth: int = 0
    """How many of the steps lie between the base and the target."""

    detached: tuple[Value, ...] = ()
    """The snapshots and `.data` values on the way, nearest to the target first."""

    tracks: bool = True
    """Whether gradients flow from the target to the base."""

    def is_recorded(self, operands: Sequence[Operand]) -> bool:
        """Whether a write of something computed from `operands` must enter the graph."""
        if not recording.get():
            return False
        for x in operands:  # A generator would cost three times as much.
            if x._value.node is not None:
                return True
        return self.base.node is not None

    def passes_snapshot(self) -> bool:
        """Whether a detached value on the way has memory of its own, unlike the root's twin."""
        detached = self.detached
        return bool(detached) and (len(detached) > 1 or detached[0] is not self.root._value.twin)

    def current(self) -> Tensor:
        """The target with the root's present elements. A snapshot's own elements may be older."""
        if not self.detached or not self.passes_snapshot():
            return self.target
        root = handle(self.root._meta.without_gradient, self.root._value)
        result = apply(DETACH, (follow(root, self.steps),))
        result._meta, result._value.node = self.target._meta, self.target._value.node
        return result

    def blame(self, error: TensorError) -> TensorError:
        """`error`, changed to name this write and its target."""
        error.operation = None
        return error.during(self.writer, [("target", self.target._describe())])


def locate(target: Tensor, writer: str, keeps_result: bool = False) -> WritePlace:
    """Find the place of a write. `keeps_result` says that the user goes on with the target."""
    value = target._value
    if value.root is None and value.origin is None:
        return WritePlace(target, writer, target, (), value)
    # One step from a root, as in `x[key] = y`, is frequent enough to deserve its own branch.
    if type(value) is View and not value.has_own_node:
        _, _, _, parent, meta = value.link
        if parent is value.root and parent.origin is None:
            whole = handle(meta, parent)
            return WritePlace(target, writer, whole, (value.step,), parent, 1, (), value.tracks)
    meta, tracks = target._meta, True
    steps: list[ViewStep] = []
    detached: list[Value] = []
    base: Value | None = None
    depth = 0
    while True:
        if base is None and not (isinstance(value, View) and not value.has_own_node):
            base, depth = value, len(steps)
        if isinstance(value, View):
            tracks &= base is not None or value.tracks
            steps.append(value.step)
            meta, value = steps[-1].meta, value.parent
            continue
        found = live_origin(value.origin)
        if found is None or found[1].copier:
            break
        detached.append(value)
        steps += reversed(found[1].steps)
        meta, value = found[1].meta, found[0]
    assert base is not None
    root, path = handle(meta, value), tuple(reversed(steps))
    place = WritePlace(target, writer, root, path, base, depth, tuple(detached), tracks)
    if len(path) > _LONG_CHAIN and isinstance(target._value, View):
        shorten_chain(target._value)
    if value.origin is not None:
        copier = found[1].copier if found else ""
        # Only a step such as a transpose proves that PyTorch's reshape would have copied too.
        is_certain = bool(found and any(step.op is not SAME for step in found[1].steps))
        if copier == COMPUTED:
            is_certain = not (path or detached or value.borrowed)
        # `copy[0] += 1` ends in an item assignment, which would be refused only after this write.
        is_whole = target._meta.size == meta.size
        _cut_from_origin(place, copier, keeps_result and is_certain and is_whole)
    return place


def _cut_from_origin(place: WritePlace, copier: str, keeps_result: bool) -> None:
    """Cut the root off from its origin, which is gone or which the root is only a copy of.

    The write is refused if the user may have meant it to reach the origin.
    """
    if copier == COMPUTED:
        # Python ends `layer.weight *= 2` by assigning the result, which the layer handles.
        if not keeps_result:
            raise place.blame(
                WriteError(
                    "this weight is computed anew at each read, so the write would be lost",
                    remedy="write before the weight is normalized or parametrized, or write to "
                    "the parameters that it comes from; add .clone() to get a tensor of your own",
                )
            )
    elif copier and not (keeps_result and copier in _COPIES_IN_PYTORCH):
        raise place.blame(
            WriteError(
                f"{copier} had to copy, so this write would not reach the tensor that was copied",
                remedy="write to that tensor itself, or add .clone() to get a tensor of your own",
            )
        )
    value = place.root._value
    if isinstance(value, Copy):
        value.data  # noqa: B018  # Reading raises an error if the copy is stale.
        value.stop_comparing()
    elif not value.borrowed:
        value.share()  # This was the `.data` of a tensor, whose claims may remain.
    value.origin = None
