"""Which gradients carry a loss scale, so that clipping and steps can allow for it."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from gradten._core.autograd import Node, ancestors
from gradten._core.interception import (
    ambient,
    anywhere,
    bypassing,
    changing,
    computing,
    interceptors,
)
from gradten._ops.updates import wide_dtype
from gradten._spec import dtypes
from gradten._tensor import Tensor
from gradten.errors import GradientError
from gradten.optim._groups import gradient_of, with_values, write_gradient


class _Original(NamedTuple):
    """A `scaled` float16 gradient, whose smallest values `.grad` cannot show unscaled."""

    scaled: Tensor
    version: int
    """That of `.grad` when it was unscaled. Any later write gives it another."""


def _version(gradient: Tensor) -> int:
    return (gradient._value.root or gradient._value).version


class Round:
    """What a `GradScaler` knows from its first `scale` of a step until its `update`.

    A parameter stands in it by its leaf, the node that holds its `.grad`.
    """

    def __init__(self, scale: Tensor) -> None:
        self.scale = scale
        self.scaled: set[Node] = set()
        self.unscaled: dict[Node, _Original | None] = {}
        self.stepped: set[Node] = set()
        self.clipped_as_plain: set[Node] = set()
        """Clipped in this round, while no scaled loss was known to depend on them."""
        self._blocks = interceptors()

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Copies of parameters have no gradients, so the copy of a scaler is between steps."""
        return type(None), ()

    def changing(self) -> None:
        if anywhere:
            changing(self, "scaled", "unscaled", "stepped", "clipped_as_plain")

    def consult(self) -> None:
        """A replay could not tell whether a round that began outside its function is still on."""
        if anywhere and any(each.traces and each not in self._blocks for each in interceptors()):
            bypassing("uses gradients of a loss that was scaled outside it")

    def claim(self, leaves: set[Node]) -> None:
        """The gradients of these leaves are about to carry this round's scale."""
        waiting = self.unscaled and (leaves & self.unscaled.keys()) - self.stepped
        if waiting and any(leaf.grad is not None for leaf in waiting):
            raise GradientError(
                "scaled gradients would be added to those that unscale_ has divided",
                remedy="call unscale_ after the last backward(), or update() to begin a new step",
            )
        for each in ongoing():
            each.changing()
            each.scaled.difference_update(leaves)
            if each.unscaled:
                each.unscaled = {leaf: x for leaf, x in each.unscaled.items() if leaf not in leaves}
        self.scaled.update(leaves)

    def awaits(self, loss: Tensor) -> None:
        """Note the latest scaled loss, whose backward pass is still to come."""
        if computing():
            _latest[self] = loss._value.node

    def release(self, leaves: set[Node]) -> None:
        """These gradients are zeroed. The next ones are plain, unless a scaled loss is waiting."""
        latest = _latest.get(self)
        if latest is None or latest.edges is None:  # A backward pass frees the edges.
            self.changing()
            self.scaled.difference_update(leaves)

    def scaled_gradient(self, p: Tensor) -> Tensor | None:
        """The gradient of `p` with the scale in it, if there is such a form of it."""
        leaf, gradient = p._value.leaf, gradient_of(p)
        if leaf not in self.unscaled:
            return gradient if leaf in self.scaled else None
        original = self.unscaled[leaf]
        if original and gradient is not None and _version(gradient) == original.version:
            return original.scaled
        return None

    def show_unscaled(self, p: Tensor, scaled: Tensor) -> None:
        """Make `scaled` without its scale the gradient of `p`."""
        leaf, wide = p._value.leaf, wide_dtype(scaled.dtype)
        assert leaf is not None
        scale = self.scale.to(wide, scaled.device)
        original = scaled.detach().clone() if scaled.dtype is dtypes.float16 else None
        write_gradient(p, with_values(scaled, lambda x: (x.to(wide) / scale).to(x.dtype)))
        self.changing()
        self.scaled.discard(leaf)
        # A `.grad` that was replaced has version 0, as every other new tensor has.
        version = _version(leaf.grad)
        self.unscaled[leaf] = (
            _Original(original, version) if original is not None and version else None
        )

    def follow(self, p: Tensor, first: Tensor) -> None:
        """`p` has the `.grad` of `first`, which has been unscaled."""
        assert p._value.leaf is not None
        assert first._value.leaf is not None
        self.scaled.discard(p._value.leaf)
        self.unscaled[p._value.leaf] = self.unscaled[first._value.leaf]


# This is kept apart from the rounds, since a trace would see a change of state in each new loss.
_latest: weakref.WeakKeyDictionary[Round, Node | None] = weakref.WeakKeyDictionary()


class Scaler(Protocol):
    _round: Round | None


scalers: set[weakref.ref[Scaler]] = set()
"""The scalers that have scaled a loss. Without any, an optimiser asks no more."""


def register(scaler: Scaler) -> None:
    scalers.add(weakref.ref(scaler, scalers.discard))


def ongoing() -> list[Round]:
    return [own._round for alive in tuple(scalers) if (own := alive()) and own._round]


# Clipping and steps act otherwise during a round, so a trace from outside one must not serve there.
ambient.append(lambda: bool(scalers and ongoing()))


def leaves_of(loss: Tensor) -> set[Node]:
    root = loss._value.node
    return set() if root is None else {node for node in ancestors(root) if node.keeps}


def round_of(p: Tensor, rounds: Iterable[Round]) -> Round | None:
    """The round that the gradient of `p` has come from."""
    for each in rounds:
        if p._value.leaf in each.scaled or p._value.leaf in each.unscaled:
            each.consult()
            return each
    return None


def share_round(parameters: list[Tensor]) -> None:
    """These parameters have their gradients from the same loss, though perhaps on another rank."""
    leaves = {p._value.leaf for p in parameters if p._value.leaf is not None}
    for each in ongoing():
        if not each.scaled.isdisjoint(leaves):
            each.changing()
            each.scaled.update(leaves - each.unscaled.keys())
