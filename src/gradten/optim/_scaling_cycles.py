"""Which gradients are multiplied by a loss scale, so that clipping and steps can allow for it.

A cycle lasts from a `GradScaler`'s first `scale` of a training step until its `update`.
"""

import weakref
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from gradten._core.autograd import Node, ancestors
from gradten._core.interception import (
    ambient_state,
    announce_bypass,
    announce_change,
    any_interceptor,
    interceptors,
    is_computing,
)
from gradten._ops.training.updates import wide_dtype
from gradten._spec import dtypes
from gradten._tensor import Tensor
from gradten.errors import GradientError
from gradten.optim._parameters import gradient_of, map_values, write_gradient


class _ScaledOriginal(NamedTuple):
    """A copy of a float16 gradient before `unscale_`, which rounds its smallest values to 0."""

    scaled: Tensor
    version: int
    """The version of `.grad` just after unscaling. A later write makes the copy out of date."""


def _version(gradient: Tensor) -> int:
    return (gradient._value.root or gradient._value).version


class ScalingCycle:
    """What a `GradScaler` knows about the gradients during one cycle.

    A parameter is identified by its leaf, the node of the graph that holds its `.grad`.
    """

    def __init__(self, scale: Tensor) -> None:
        self.scale = scale
        self.scaled: set[Node] = set()
        self.unscaled: dict[Node, _ScaledOriginal | None] = {}
        self.stepped: set[Node] = set()
        """The unscaled leaves whose optimiser has taken its step."""
        self.clipped_as_plain: set[Node] = set()
        """The leaves that were clipped while no scaled loss was known to depend on them."""
        self._interceptors_at_start = interceptors()

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Copies of parameters have no gradients, so a copied scaler has no open cycle."""
        return type(None), ()

    def announce_update(self) -> None:
        if any_interceptor:
            announce_change(self, "scaled", "unscaled", "stepped", "clipped_as_plain")

    def refuse_outer_cycle(self) -> None:
        """Stop a trace that began during the cycle: a replay cannot tell if it is still open."""
        known = self._interceptors_at_start
        if any_interceptor and any(each.traces and each not in known for each in interceptors()):
            announce_bypass("uses gradients of a loss that was scaled outside it")

    def claim(self, leaves: set[Node]) -> None:
        """Record that the gradients of these leaves are about to be multiplied by this scale."""
        waiting = self.unscaled and (leaves & self.unscaled.keys()) - self.stepped
        if waiting and any(leaf.grad is not None for leaf in waiting):
            raise GradientError(
                "scaled gradients would be added to those that unscale_ has divided",
                remedy="call unscale_ after the last backward(), or update() to begin a new step",
            )
        for cycle in open_cycles():
            cycle.announce_update()
            cycle.scaled.difference_update(leaves)
            if cycle.unscaled:
                cycle.unscaled = {k: x for k, x in cycle.unscaled.items() if k not in leaves}
        self.scaled.update(leaves)

    def await_backward(self, loss: Tensor) -> None:
        """Note the latest scaled loss, whose backward pass is still to come."""
        if is_computing():
            _LATEST_LOSSES[self] = loss._value.node

    def release(self, leaves: set[Node]) -> None:
        """Note that these gradients are zeroed, and so unscaled unless a scaled loss is pending."""
        latest = _LATEST_LOSSES.get(self)
        if latest is None or latest.edges is None:  # A backward pass frees the edges.
            self.announce_update()
            self.scaled.difference_update(leaves)

    def scaled_gradient(self, p: Tensor) -> Tensor | None:
        """The gradient of `p` times the scale, or `None` if only an unscaled one exists."""
        leaf, gradient = p._value.leaf, gradient_of(p)
        if leaf not in self.unscaled:
            return gradient if leaf in self.scaled else None
        original = self.unscaled[leaf]
        if original and gradient is not None and _version(gradient) == original.version:
            return original.scaled
        return None

    def write_unscaled(self, p: Tensor, scaled: Tensor) -> None:
        """Divide `scaled` by the scale, and make the result the gradient of `p`."""
        leaf, wide = p._value.leaf, wide_dtype(scaled.dtype)
        assert leaf is not None
        scale = self.scale.to(wide, scaled.device)
        original = scaled.detach().clone() if scaled.dtype is dtypes.float16 else None
        write_gradient(p, map_values(scaled, lambda x: (x.to(wide) / scale).to(x.dtype)))
        self.announce_update()
        self.scaled.discard(leaf)
        # A `.grad` that was replaced has version 0, as every other new tensor has.
        version = _version(leaf.grad)
        self.unscaled[leaf] = (
            _ScaledOriginal(original, version) if original is not None and version else None
        )

    def copy_status(self, p: Tensor, first: Tensor) -> None:
        """Mark `p` as unscaled, because it shares its `.grad` with `first`, which is."""
        assert p._value.leaf is not None
        assert first._value.leaf is not None
        self.scaled.discard(p._value.leaf)
        self.unscaled[p._value.leaf] = self.unscaled[first._value.leaf]


# As an attribute of the cycle, each new loss would look like changed state to `gt.compile`.
_LATEST_LOSSES: weakref.WeakKeyDictionary[ScalingCycle, Node | None] = weakref.WeakKeyDictionary()


class Scaler(Protocol):
    _cycle: ScalingCycle | None


scalers: set[weakref.ref[Scaler]] = set()
"""The scalers that have scaled a loss. While there are none, optimisers skip all of this."""


def track_scaler(scaler: Scaler) -> None:
    scalers.add(weakref.ref(scaler, scalers.discard))


def open_cycles() -> list[ScalingCycle]:
    return [scaler._cycle for ref in tuple(scalers) if (scaler := ref()) and scaler._cycle]


# Clipping and steps act differently during a cycle, so `gt.compile` keeps separate traces for it.
ambient_state.append(lambda: bool(scalers and open_cycles()))


def leaves_of(loss: Tensor) -> set[Node]:
    root = loss._value.node
    return set() if root is None else {node for node in ancestors(root) if node.keeps_grad}


def cycle_of(p: Tensor, cycles: Iterable[ScalingCycle]) -> ScalingCycle | None:
    """The cycle whose scaled loss gave `p` its gradient, if there is one."""
    for cycle in cycles:
        if p._value.leaf in cycle.scaled or p._value.leaf in cycle.unscaled:
            cycle.refuse_outer_cycle()
            return cycle
    return None


def share_cycle(parameters: list[Tensor]) -> None:
    """If any of these parameters has a scaled gradient, mark all: the ranks averaged them."""
    leaves = {p._value.leaf for p in parameters if p._value.leaf is not None}
    for cycle in open_cycles():
        if not cycle.scaled.isdisjoint(leaves):
            cycle.announce_update()
            cycle.scaled.update(leaves - cycle.unscaled.keys())
