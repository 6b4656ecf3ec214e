"""Following a model's layers through a dry run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

from gradten._backend.protocol import Array
from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.interception import KernelCall
from gradten._core.storage import Meta, is_tensor
from gradten._debugging.dry import DryRun, run_dry
from gradten._debugging.report import LayerSummary, Summary
from gradten._ops.training.state import identity
from gradten._tensor import Tensor
from gradten.errors import ArgumentError

if TYPE_CHECKING:
    from gradten.nn import Module


@public
def summary(
    model: Module, /, *inputs: object, depth: int | None = None, **keywords: object
) -> Summary:
    """A table of the layers that `model(*inputs, **keywords)` calls, from a dry run.

    Nothing is computed, and the model stays as it is. It and its inputs may come from a dry run
    themselves. Layers more than `depth` below the model get no row. FLOPs are the multiplications
    and additions of matrix products, convolutions and attention.

    >>> model = gt.nn.Sequential(gt.nn.Linear(8, 16), gt.nn.ReLU())
    >>> gt.summary(model, gt.zeros(batch=4, feature=8), depth=0).flops
    1024
    """
    if isinstance(model, type) or not hasattr(model, "named_modules") or not _is_ours(model):
        kind = "a class" if isinstance(model, type) else type(model).__name__
        raise ArgumentError(f"model must be a gt.nn.Module, got {kind}").during("summary")
    if depth is not None and (type(number(depth)) is not int or depth < 0):
        raise ArgumentError(f"depth must be None or an int from 0 on, got {depth!r}").during(
            "summary"
        )
    follower = _Follower()
    with run_dry(follower):
        # The call is announced here, since a subclass's own `__call__` would not announce it.
        follower.on_enter(model, {**dict(enumerate(inputs)), **keywords})
        follower.on_exit(model, model(*inputs, **keywords))
        (root,) = follower.open[0].children
        parameters = list(model.parameters())
        rows = _rows(root, 0, {id(m): name for name, m in model.named_modules()}, set())
        return Summary(
            layers=tuple(row for row in rows if depth is None or row.depth <= depth),
            parameters=sum(x.numel() for x in parameters),
            trainable=sum(x.numel() for x in parameters if x.requires_grad),
            flops=root.flops,
            state_memory=_bytes(x._meta for x in (*parameters, *model.buffers())),
            memory=root.memory,
        )


def _is_ours(model: object) -> bool:
    return any(cls.__module__ == "gradten.nn._module" for cls in type(model).__mro__)


@dataclass
class _Visit:
    """The calls of one module from one caller, with the same types."""

    module: Any
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    calls: int = 1
    flops: int = 0
    memory: int = 0
    children: list[_Visit] = field(default_factory=list)

    def adopt(self, new: _Visit) -> None:
        for old in self.children:
            if old.module is new.module and (old.inputs, old.outputs) == (new.inputs, new.outputs):
                old.calls += new.calls
                old.flops += new.flops
                old.memory += new.memory
                for child in new.children:
                    old.adopt(child)
                return
        self.children.append(new)


class _Follower(DryRun):
    def __init__(self) -> None:
        super().__init__()
        self.open = [_Visit(None)]

    def run(self, call: KernelCall) -> Array:
        plan = call.plan
        for visit in self.open:
            visit.flops += plan.flops
            visit.memory += 0 if plan.view or call.target is not None else _bytes(plan.metas)
        return super().run(call)

    def on_enter(self, callee: Any, arguments: Mapping[Any, object]) -> None:
        super().on_enter(callee, arguments)
        if hasattr(callee, "named_modules"):
            self.open.append(_Visit(callee, _types(arguments)))

    def on_exit(self, callee: Any, result: object) -> None:
        if hasattr(callee, "named_modules"):
            visit = self.open.pop()
            visit.outputs = _types(result)
            if len(self.open) == 2 and self.open[1].module is callee:
                # This is the model's own announcement, inside the one that `summary` made.
                self.open[1].children += visit.children
            else:
                self.open[-1].adopt(visit)


def _bytes(metas: Iterable[Meta]) -> int:
    """The bytes of the dense ones of these types. A sparse tensor's size depends on its values."""
    return sum(meta.size * meta.dtype.itemsize for meta in metas if not meta.sparse)


def _types(item: object) -> tuple[str, ...]:
    return tuple(x._describe() for x in _tensors(item, set()))


def _tensors(item: object, seen: set[int]) -> Iterator[Tensor]:
    members: Iterable[object] = ()
    if is_tensor(item):
        yield item
    elif isinstance(item, Mapping):
        members = item.values()
    elif isinstance(item, tuple | list):
        members = item
    elif is_dataclass(item) and not isinstance(item, type):
        members = [getattr(item, each.name, None) for each in fields(item)]
    if id(item) not in seen:
        for member in members:
            yield from _tensors(member, seen | {id(item)})


def _rows(
    visit: _Visit, depth: int, names: dict[int, str], counted: set[int]
) -> list[LayerSummary]:
    """The rows of a visit and its children. Their parameters are added to `counted`."""
    sizes = {identity(x): x.numel() for x in visit.module.parameters()}
    rows = [
        LayerSummary(
            name=names.get(id(visit.module), ""),
            type=type(visit.module).__name__,
            depth=depth,
            calls=visit.calls,
            inputs=visit.inputs,
            outputs=visit.outputs,
            parameters=sum(sizes.values()),
            shared=not counted.isdisjoint(sizes),
            flops=visit.flops,
            memory=visit.memory,
        )
    ]
    for child in visit.children:
        rows += _rows(child, depth + 1, names, counted)
    counted.update(sizes)
    return rows
