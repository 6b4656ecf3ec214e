"""`vmap`: its arguments, its chunks, and the types of its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from gradten._core.aliases import refuse_writes
from gradten._core.batching import Level
from gradten._core.boundary import during, public
from gradten._core.dispatch import handle
from gradten._core.interception import announce_bypass
from gradten._core.plans import PLANS_PER_OPERATION
from gradten._core.storage import Meta, is_tensor, meta_of
from gradten._core.type_aliases import Tensor
from gradten._ops.batch_rules import moved
from gradten._ops.compose import drop_names
from gradten._ops.shape.primitives import concatenate, slice_axis
from gradten._rules import transforms as rules
from gradten._rules.common.selection import position
from gradten._spec.spec import Axis
from gradten._transforms.crossing import Crossing
from gradten._transforms.mapping import Batcher
from gradten._transforms.nests import aligned, leaves_of, with_leaves
from gradten.errors import ArgumentError, TransformError

if TYPE_CHECKING:
    import numpy as np

_Result = TypeVar("_Result")

DimNest: TypeAlias = int | str | tuple[Any, ...] | list[Any] | dict[Any, Any] | None
"""One dim for all tensors, or a nest of dims that is arranged like the tensors."""


def require_function(func: object) -> None:
    if not callable(func):
        raise ArgumentError(f"func must be a function or a module, got {type(func).__name__}")


def check_chunk_size(chunk_size: object) -> None:
    if chunk_size is not None and (type(chunk_size) is not int or chunk_size < 1):
        raise ArgumentError(f"chunk_size must be None or a positive int, got {chunk_size!r}")


def transformed(
    func: Callable[..., object], call: Callable[..., _Result]
) -> Callable[..., _Result]:
    """`call` as a public function with the name and the docstring of `func`."""
    # A module's attributes are not copied, and `func` is no `__wrapped__`, since its types differ.
    named = wraps(func, ("__name__", "__qualname__", "__doc__"), ())(public(call))
    del named.__wrapped__
    return named


@public
def vmap(
    func: Callable[..., _Result],
    in_dims: DimNest = 0,
    out_dims: DimNest = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., _Result]:
    """`func`, which takes one example, as a function of a batch. Each kernel runs once for all.

    `in_dims` selects by index or by name the dim to map over in each positional argument, where
    `None` passes an argument whole. `out_dims` says where that dim goes in each result; a name puts
    it first under that name. With `randomness` of "different" or "same", `func` may draw random
    numbers. `chunk_size` bounds how many examples are in memory at once.

    >>> x = gt.ones(feature=3, batch=2)
    >>> gt.vmap(lambda row: gt.outer(row, row), in_dims="batch")(x).names
    ('batch', 'feature', 'feature')
    """
    with during("vmap"):
        require_function(func)
        rules.check_randomness(randomness)
        check_chunk_size(chunk_size)

    def mapped(*args: object, **kwargs: object) -> Any:
        with during("vmap"):
            arguments = _Arguments(args, in_dims)
        return _run(
            lambda *each: func(*each, **kwargs), arguments, out_dims, randomness, chunk_size
        )

    return transformed(func, mapped)


class _Mapped(NamedTuple):
    """A tensor that is mapped over along `axis`, with the type of one example."""

    x: Tensor
    axis: int
    example: Meta
    dim: Axis


@lru_cache(PLANS_PER_OPERATION, typed=True)
def _example_of(label: str, x: Meta, dim: object) -> tuple[int, Meta, Axis]:
    example, axis = rules.example(label, x.spec, dim)
    return position(x.spec.shape, dim), meta_of(example), axis


@lru_cache(PLANS_PER_OPERATION, typed=True)
def _stacked(label: str, x: Meta, axis: Axis, dim: int | str) -> Meta:
    return meta_of(rules.stacked(label, x.spec, axis, dim))


class _Arguments:
    """The positional arguments of a call, and those of their tensors that are mapped over."""

    def __init__(self, args: tuple[object, ...], in_dims: DimNest) -> None:
        self.args, self.leaves = args, leaves_of(args, "args")
        self.mapped: dict[str, _Mapped] = {}
        dims = aligned(in_dims, "in_dims", args, "args")
        for (label, x), dim in zip(self.leaves.items(), dims, strict=True):
            if dim is not None:
                if not is_tensor(x):
                    raise rules.no_tensor(label, type(x).__name__, rules.NOT_MAPPED)
                self.mapped[label] = _Mapped(x, *_example_of(label, x._meta, dim))
        self.axis = rules.common_axis({label: each.dim for label, each in self.mapped.items()})
        assert isinstance(self.axis.size, int)
        self.size = self.axis.size


class _SharedDraws:
    """Gives each chunk the random numbers of the first, as `randomness="same"` requires."""

    def __init__(self) -> None:
        self._states: dict[np.random.Generator, Any] = {}
        self.rewound: set[np.random.Generator] = set()

    def __call__(self, generator: np.random.Generator) -> None:
        if generator not in self.rewound:
            announce_bypass("repeats random numbers for each chunk of vmap")
            self.rewound.add(generator)
            source = generator.bit_generator
            source.state = self._states.setdefault(generator, source.state)


def _run(
    func: Callable[..., object],
    arguments: _Arguments,
    out_dims: DimNest,
    randomness: str,
    chunk_size: int | None,
) -> Any:
    size = arguments.size
    step = max(min(chunk_size or size, size), 1)
    draws = _SharedDraws() if step < size else None
    chunks: list[list[Any]] = []
    for start in range(0, max(size, 1), step):
        rows = range(start, min(start + step, size))
        if draws:
            draws.rewound.clear()
        batcher = Batcher(Level(len(rows), randomness, start), on_draw=draws)
        result, crossing, entered = _run_chunk(func, arguments, rows, batcher)
        with during("vmap"):
            outputs = leaves_of(result, "result")
            if isinstance(out_dims, tuple) and len(out_dims) == 1 and is_tensor(result):
                (out_dims,) = out_dims
            dims = aligned(out_dims, "out_dims", result, "result")
            chunks.append(
                [
                    _leave(crossing, *item, dim)
                    for item, dim in zip(outputs.items(), dims, strict=True)
                ]
            )
    with during("vmap"):
        columns = zip(outputs.items(), dims, zip(*chunks, strict=True), strict=True)
        joined = [_join(*item, arguments.axis, dim, parts) for item, dim, parts in columns]
    if len(chunks) == 1:
        # In PyTorch, a view of a mapped argument stays a view when it leaves.
        given = {x._value: arguments.mapped[label].x for label, x in entered.items()}
        for example, whole in zip(outputs.values(), joined, strict=True):
            if is_tensor(example) and is_tensor(whole):
                source = given.get(example._value.root or example._value)
                if source is not None:
                    refuse_writes(whole, source, "vmap")
    return with_leaves(result, joined)


def _run_chunk(
    func: Callable[..., object], arguments: _Arguments, rows: range, batcher: Batcher
) -> tuple[object, Crossing, dict[str, Tensor]]:
    """Call `func` on some of the examples. Its result has yet to leave by the crossing.

    The dict has the mapped arguments as `func` saw them.
    """
    wholes = {}
    for label, (x, axis, _, _) in arguments.mapped.items():
        x = moved(x, axis, 0)
        wholes[label] = x if len(rows) == arguments.size else slice_axis(x, 0, rows)
    crossing = Crossing(batcher)
    entered = {
        label: crossing.enter(whole, arguments.mapped[label].example)
        for label, whole in wholes.items()
    }
    with batcher.opened():
        result = func(*with_leaves(arguments.args, (arguments.leaves | entered).values()))
        written = {label: x for label, x in entered.items() if x._value.version}
        outputs = [x for x in leaves_of(result).values() if is_tensor(x)]
        for x in outputs:
            x._value.data  # noqa: B018  # A stale view can be derived again only within the block.
    crossing.finish([*outputs, *written.values()])
    for label, x in written.items():
        given, axis, _, _ = arguments.mapped[label]
        part = drop_names(given).movedim(axis, 0).narrow(0, rows.start, len(rows))
        new = crossing.leave(x)
        # A write that was not recorded, as to running statistics, must not be recorded here either.
        (part if new._value.node else part.data).copy_(new)
    return result, crossing, entered


def _leave(crossing: Crossing, label: str, x: object, dim: object) -> object:
    if dim is None or x is None:
        if is_tensor(x) and not crossing.is_shared(x):
            raise TransformError(
                f"{label} differs between the examples, but its out_dims is None",
                remedy="give it the index of the new dim",
            )
        return x
    if not is_tensor(x):
        raise rules.no_tensor(label, type(x).__name__, rules.NOT_STACKED)
    if x._meta.sparse:
        rules.stacked(label, x._meta.spec, Axis(None, 1), dim)
    return crossing.leave(x)


def _join(label: str, example: Any, axis: Axis, dim: Any, parts: Sequence[Any]) -> object:
    """One result from its `parts`, which each have some examples along a first dim."""
    if dim is None or example is None:
        return example
    meta = _stacked(label, example._meta, axis, dim)
    whole = concatenate(parts, 0) if len(parts) > 1 else parts[0]
    whole = moved(whole, 0, 0 if isinstance(dim, str) else dim % len(meta.shape))
    return handle(meta, whole._value)
