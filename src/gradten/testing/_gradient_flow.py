"""The assertion that a gradient reaches every parameter, and the search for where one is lost."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from gradten._core.autograd import Node, Recording, ancestors
from gradten._core.boundary import during, public
from gradten._core.interception import suspend_interceptors
from gradten._core.storage import is_tensor
from gradten._ops.training import state
from gradten._ops.training.gradients import gradients_of
from gradten._spec.printing import count
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, StructureError
from gradten.testing._positions import as_number
from gradten.testing._sandbox import Culprit, Sandbox, WatchedStep
from gradten.testing._subject import Subject, tensor_like, values_of

_MOST_CALLS = 32
"""How often a model that makes random choices, such as which layers to skip, is given a chance."""

_SHOWN = 8


class _Loss(NamedTuple):
    """Why a parameter gets no gradient, and the operation at which that happens."""

    reason: str
    site: Culprit | None = None


@public
def assert_gradients_flow(
    model: Callable[..., object],
    /,
    *inputs: object,
    unused: Collection[str] = (),
    **keywords: object,
) -> None:
    """Assert that the outputs give every parameter a finite gradient that is not all zeros.

    Frozen parameters are left out, and so are those whose names match a pattern in `unused`, such
    as `"pooler.*"`. For a function, the parameters are those of the modules that it calls, and any
    others that it uses. The model is called as `model(*inputs, **keywords)`, usually twice, and is
    left as it was. A `StructureError` lists the parameters, and names the operation that loses the
    gradient of the first.

    >>> layer, x = gt.nn.Linear(3, 2), gt.randn(4, 3)
    >>> gt.testing.assert_gradients_flow(layer, x)
    >>> try:
    ...     gt.testing.assert_gradients_flow(lambda x: layer(x).round(), x)
    ... except gt.StructureError as error:
    ...     print(dict(error.operands)["operation"])
    round
    """
    name = "assert_gradients_flow"
    with during(name), Recording(True):
        subject = Subject(model, inputs, keywords)
        missing = _parameters(subject, [unused] if isinstance(unused, str) else unused)
    losses: dict[str, _Loss] = {}
    for attempt in range(_MOST_CALLS):
        sandbox = _GradientWatcher(True, attempt or None)
        with Recording(True), subject.call(sandbox) as outputs:
            found = _find_losses(subject, sandbox, list(outputs.values()), missing)
        losses = {key: losses.get(key, loss) for key, loss in found.items()}
        missing = {key: p for key, p in missing.items() if key in losses}
        if not missing or not sandbox.is_random:
            break
    if losses:
        # A parameter that is never used may only be a consequence of a fault that has a place.
        ordered = sorted(losses.items(), key=lambda item: item[1].site is None)
        site = ordered[0][1].site
        rows = [(key, loss.reason) for key, loss in ordered[:_SHOWN]]
        rows += [("...", f"and {len(ordered) - _SHOWN} more")] * (len(ordered) > _SHOWN)
        raise StructureError(
            f"{count(len(losses), 'parameter')} cannot be trained",
            remedy="if that is meant, freeze them or list them in unused=",
        ).during(name, rows + (subject.describe(site) if site else []))


def _parameters(subject: Subject, unused: Iterable[str]) -> dict[str, Tensor]:
    """The parameters to test by their names, with tied ones once."""
    named: list[tuple[str, Tensor]] = []
    for number, root in enumerate(subject.roots):
        prefix = f"{type(root).__name__}{number}." * (len(subject.roots) > 1)
        named += ((prefix + key, p) for key, p in root.named_parameters(remove_duplicate=False))
    held = {state.identity(p) for _, p in named}
    loose = (p for p in subject.used if state.identity(p) not in held)
    named += ((state.label(p) or f"tensor {i}, {p._describe()}", p) for i, p in enumerate(loose))
    named = named or [(k, x) for k, x in subject.tensors.items() if state.is_trainable(x)]
    skipped = {state.identity(p) for _, p in named if state.is_frozen(p) or not p.numel()}
    if len(skipped) == len({state.identity(p) for _, p in named}):
        raise ArgumentError("the model has no parameter that is not frozen")
    for pattern in unused:
        patterns = pattern, f"{pattern}.*"
        matched = [p for key, p in named if any(fnmatchcase(key, each) for each in patterns)]
        if not matched:
            raise ArgumentError(f"unused has {pattern!r}, which matches no parameter")
        skipped.update(map(state.identity, matched))
    first = {state.identity(p): key for key, p in reversed(named)}
    return {
        k: p for k, p in named if first[state.identity(p)] == k and state.identity(p) not in skipped
    }


class _GradientWatcher(Sandbox):
    """Notes the nodes that get a gradient other than zero, and those that spoil a finite one."""

    def __init__(self, traces_steps: bool, seed: int | None) -> None:
        super().__init__(traces_steps, seed)
        self.live: set[Node] = set()
        self.spoiling: set[Node] = set()

    def on_gradient(self, node: Node, gradient: object, share: object, total: object) -> None:
        if is_tensor(gradient) and is_tensor(share):
            with suspend_interceptors():
                if (gradient != 0).any() if not gradient._meta.sparse else True:
                    self.live.add(node)
                if not share._meta.sparse and not share.isfinite().all():
                    self.spoiling.add(node)


def _find_losses(
    subject: Subject,
    sandbox: _GradientWatcher,
    outputs: list[Tensor],
    parameters: dict[str, Tensor],
) -> dict[str, _Loss]:
    steps, rng = list(sandbox.steps.values()), np.random.default_rng(0)
    sandbox.stop_tracing()
    # Equal weights would cancel behind a softmax or a normalization.
    seeds = [
        (y, tensor_like(y.detach(), rng.normal(size=y.shape))) for y in outputs if y._value.node
    ]
    is_asked = seeds and parameters
    gradients = (
        gradients_of(seeds, parameters.values(), True, False)
        if is_asked
        else [None] * len(parameters)
    )
    nodes = {node for y in outputs if y._value.node for node in ancestors(y._value.node)}
    losses = {}
    for (key, p), gradient in zip(parameters.items(), gradients, strict=True):
        if gradient is None:
            losses[key] = _where_cut(sandbox, steps, outputs, p)
            continue
        values = as_number(values_of(gradient))
        if not np.isfinite(values).all():
            node = next(
                (n for n in reversed(_descendants(p, nodes)) if n in sandbox.spoiling), None
            )
            losses[key] = _Loss("its gradient is not finite", sandbox.origins.get(node))
        elif not values.any():
            node = next((n for n in _descendants(p, nodes) if n in sandbox.live), None)
            if not (node and p.ndim <= 1 and _adds_a_bias(node.operation)):
                losses[key] = _Loss("its gradient is all zeros", sandbox.origins.get(node))
    held = {p._value for root in subject.roots for p in root.parameters()}
    if any(root is getattr(subject.model, "__self__", subject.model) for root in subject.roots):
        for value, (p, _) in sandbox.parameters.items():
            if (
                value.is_parameter
                and value.node in nodes
                and sandbox.is_new(value)
                and value not in held
            ):
                used = next(
                    (
                        s
                        for s in steps
                        if s.records and any(x._value is value for x in s.call.operands)
                    ),
                    None,
                )
                losses[p._describe()] = _Loss(
                    "it is made anew in each call", used.site if used else None
                )
    return losses


def _adds_a_bias(operation: str) -> bool:
    """A bias before a normalization or a softmax has no effect, so its gradient is rounding."""
    return operation.startswith(("add", "sub", "linear", "conv", "expand")) or operation.endswith(
        "norm"
    )


def _descendants(p: Tensor, nodes: set[Node]) -> list[Node]:
    """The nodes that `p` leads to, oldest first."""
    found = {p._value.leaf: None}
    for node in sorted(nodes, key=lambda node: node.order):
        if any(edge.parent in found for edge in node.edges or ()):
            found[node] = None
    return [node for node in list(found)[1:] if node]


def _where_cut(
    sandbox: Sandbox, steps: list[WatchedStep], outputs: list[Tensor], p: Tensor
) -> _Loss:
    """Follow the values of `p` to the outputs, and find where they last leave the graph."""
    needed = {sandbox.maker_of(y._value.data) for y in outputs}
    for step in reversed(steps):
        needed.update(step.sources if step in needed else ())
    # For the array of `p` and each that follows from it: whether its graph leads to `p`.
    linked, cut, last = {id(p._value.data): True}, None, None
    for step in steps:
        if not (found := [k for k, array in enumerate(step.call.data) if id(array) in linked]):
            continue
        offered = [k for k in found if linked[id(step.call.data[k])]]
        # The kernel of a write gets its operands outside the graph.
        taken = [k for k in offered if step.in_graph[k] or step.call.target is not None]
        last = step
        if step in needed and offered and not (taken and step.records):
            detached = sandbox.detached.get(id(step.call.data[offered[0]]))
            if taken:
                has_none = not step.call.plan.records
                cut = _Loss(_NO_GRADIENT if has_none else _UNDER_NO_GRAD, step.site)
            else:
                cut = _Loss(_DETACHED, detached or step.site)
        for array in step.results:
            if all(array is not operand for operand in step.call.data):
                linked[id(array)] = bool(taken and step.records)
    for y in outputs:
        if linked.get(id(y._value.data)) and id(y._value.data) in sandbox.detached:
            cut = _Loss(_DETACHED, sandbox.detached[id(y._value.data)])
    if cut:
        return cut
    if reads := [read for read in sandbox.reads if id(read.array) in linked]:
        return _Loss("its values leave the graph for Python", reads[-1].site)
    if last:
        return _Loss("what is computed from it reaches no output", last.site)
    owners = (
        m for m in sandbox.modules.values() if any(q is p for q in m.parameters(recurse=False))
    )
    return _Loss(
        "it is never used" if next(owners, None) else "it is never used, as its layer is not called"
    )


_DETACHED = "it reaches the outputs only as a detached value"
_NO_GRADIENT = "it reaches the outputs only by an operation without a gradient"
_UNDER_NO_GRAD = "it reaches the outputs only under no_grad"
