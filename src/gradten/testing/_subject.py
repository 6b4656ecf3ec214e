"""The model under test with its arguments, and calls of it with some inputs replaced."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import gradten as gt
from gradten._core.autograd import Recording
from gradten._core.interception import is_computing, suspend_interceptors
from gradten._core.storage import is_tensor
from gradten._ops.training import state
from gradten._tensor import Tensor
from gradten._transforms import nests
from gradten.errors import ArgumentError
from gradten.testing._sandbox import Culprit, Sandbox

Numbers: TypeAlias = NDArray[Any]

_NEARLY_ZERO = 1e-3


class ModelOutput(NamedTuple):
    """A tensor that the model gave. Its `array` on the device shows which kernel made it."""

    values: Numbers
    names: tuple[str | None, ...]
    array: object


class Subject:
    """Every call starts from the same state, in which no trainable tensor is all zeros.

    A layer that starts at zero would hide what is behind it, until training moves it.
    """

    def __init__(
        self,
        model: Callable[..., object],
        inputs: tuple[object, ...],
        keywords: Mapping[str, object],
    ) -> None:
        if not callable(model):
            raise ArgumentError(f"model must be a module or a function, got {type(model).__name__}")
        if not is_computing():
            raise ArgumentError("a dry run has no values to compare", remedy="call this outside it")
        self.model = model
        self._nests = {f"input {i}": x for i, x in enumerate(inputs)} | dict(keywords)
        self._count = len(inputs)
        self.arguments = {label: _tensors_in(x, label) for label, x in self._nests.items()}
        """The tensors in each argument, by their labels. The positional arguments come first."""
        self.tensors = {k: x for found in self.arguments.values() for k, x in found.items()}
        self._fillings: list[tuple[Tensor, Tensor]] = []
        first = Sandbox()
        with self.call(first) as outputs:
            if not outputs:
                raise ArgumentError("the model gives no tensor")
        self.modules = list(first.modules.values())
        owner: Any = getattr(model, "__self__", model)
        self.roots: list[Any] = (
            [owner] if hasattr(owner, "named_modules") else _outermost(self.modules)
        )
        """The model if it is a module, and otherwise the modules that it calls."""
        given = {x._value for x in self.tensors.values()}
        self.used = [
            x for v, (x, _) in first.parameters.items() if not (v in given or first.is_new(v))
        ]
        """The trainable tensors that the model has read, in or outside its modules."""
        rng = np.random.default_rng(0)
        held = [p for root in self.roots for p in root.parameters()]
        for p in {p._value: p for p in (*held, *self.used)}.values():
            is_dense = p.layout is gt.Dense and p.numel() and not state.is_frozen(p)
            if is_dense and p.detach().abs().max().item() < _NEARLY_ZERO:
                spread = 0.3 / math.sqrt(p.numel() / p.shape[0] if p.ndim else 1)
                values = spread * rng.uniform(0.5, 1.5, p.shape) * rng.choice([-1, 1], p.shape)
                self._fillings.append((p, tensor_like(p.detach(), values)))

    def positional(self) -> list[dict[str, Tensor]]:
        """The tensors of each positional argument, or of the keywords if there are none."""
        found = list(self.arguments.values())
        return found[: self._count] if any(found[: self._count]) else found

    @contextmanager
    def call(
        self, sandbox: Sandbox, replaced: Mapping[str, Tensor] | None = None
    ) -> Iterator[dict[str, Tensor]]:
        """Call the model, and give its tensors to a block that still runs in the sandbox."""
        given = {}
        for label, nest in self._nests.items():
            leaves = nests.leaves_of(nest, label).items()
            given[label] = nests.with_leaves(nest, [(replaced or {}).get(k, x) for k, x in leaves])
        inputs = [given.pop(f"input {i}") for i in range(self._count)]
        with sandbox.opened(self.model):
            with Recording(False):
                for p, values in self._fillings:
                    p.assign(values)
            sandbox.steps.clear()
            yield _tensors_in(self.model(*inputs, **given), "output")

    def outputs(self, sandbox: Sandbox, replaced: Mapping[str, Tensor]) -> dict[str, ModelOutput]:
        with self.call(sandbox, replaced) as found, suspend_interceptors():
            return {k: ModelOutput(values_of(y), y.names, y._value.data) for k, y in found.items()}

    def describe(self, site: Culprit) -> list[tuple[str, str]]:
        """The rows of a message that say where an operation ran."""
        rows = [("operation", site.operation)]
        if site.layer is not None:
            paths = (path for r in self.roots for path, m in r.named_modules() if m is site.layer)
            path, kind = next(paths, ""), type(site.layer).__name__
            rows.append(("in", f"{path} ({kind})" if path else kind))
        return [*rows, ("at", str(site.line))]


def values_of(x: Tensor) -> Numbers:
    return np.array(x.detach().to_dense().cpu().numpy())


def tensor_like(x: Tensor, values: Numbers) -> Tensor:
    """A tensor of the same kinds as `x`, but for its sizes."""
    with suspend_interceptors():
        y: Tensor = gt.from_numpy(np.array(values)).to(x.dtype, x.device).named(*x.names)
        y = y.to_sparse() if x.layout is gt.Sparse else y
        return y.requires_grad_() if x.requires_grad else y


def _tensors_in(nest: object, label: str) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for key, leaf in nests.leaves_of(nest, label).items():
        if is_tensor(leaf):
            found[key] = leaf
        elif label.startswith("output") and not isinstance(leaf, type):
            # A record, or an object such as a distribution, holds outputs too.
            names = [each.name for each in fields(leaf)] if is_dataclass(leaf) else ()
            for name in names:
                found |= _tensors_in(getattr(leaf, name), f"{key}.{name}")
            held = {} if names else getattr(leaf, "__dict__", {})
            found |= {f"{key}.{name}": x for name, x in held.items() if is_tensor(x)}
    return found


def _outermost(modules: list[Any]) -> list[Any]:
    inner = {id(m) for module in modules for m in module.modules() if m is not module}
    return [module for module in modules if id(module) not in inner]
