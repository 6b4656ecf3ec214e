"""Recording the recipe of one call: from its arguments, through its kernels, to its results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gradten._backend import membership
from gradten._core.aliases import View, ancestry, counts_as_packed
from gradten._core.autograd import leaf, recording
from gradten._core.dispatch import wrap
from gradten._core.interception import intercept
from gradten._core.packing import packing_after
from gradten._core.storage import Value, is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.recipes.folding import FoldedGraph
from gradten._ops.recipes.program import RecipeSource
from gradten._ops.recipes.recorder import Placeholder, RecipeRecorder, owner_of, require

_MOST_OPERANDS = 64

_LARGEST_FOLDED = 1 << 16
"""From this size on, the usual backward pass is quicker, since it sums gradients in place."""


def record(
    operation: str, function: Callable[..., object], values: Sequence[object]
) -> tuple[Callable[..., Any], int]:
    """The recipe of `function(*values)`, and the bytes that it keeps."""
    parameters = [f"p{index}" for index in range(len(values))]
    operands: dict[str, Tensor] = {}
    arguments = [_stand_in(x, path, operands) for x, path in zip(values, parameters, strict=True)]
    with intercept(recorder := RecipeRecorder()):
        returned = function(*arguments)
    own = {id(x): path for path, x in operands.items()}
    results = [y for y in _tensors_in(returned) if id(y) not in own]
    require(returned is not None and len({id(y._value) for y in results}) == len(results))
    tracked = [y for y in results if y._value.node is not None]
    require(len(tracked) <= 1)

    source, given = RecipeSource(parameters), list(operands.values())
    if recorder.draws:
        # In a distributed job, each rank draws from a stream of its own.
        source.add(f"if {source.name(membership)}.rank is not None: return")
    tracks = recording.get() and any(x._meta.requires_grad for x in given)
    reads = []
    for index, (path, x) in enumerate(operands.items()):
        source.add(f"v{index} = {path}._value")
        reads.append(f"{source.define(x._value.data)} = v{index}.data")
        if tracks:
            # A frozen parameter has a gradient in its type, but no node.
            test = "is" if x._value.node else "is not"
            source.add(f"if (n{index} := v{index}.node) {test} None: return")
    graph = None
    if tracked:
        made = [y for step in recorder.steps for y in step.results]
        require(all(x.meta.size < _LARGEST_FOLDED for x in [*made, *_arrays(given)]))
        graph = FoldedGraph(operation, tracked[0], given)
        graph.take_claims(source)
    kept = [*_arrays(results), *(graph.arrays if graph else ())]
    source.run_steps(reads, recorder.steps, kept, failed="None")

    lenders = {id(data): f"v{index}" for index, data in enumerate(_arrays(given))}
    users = Counter(id(owner_of(data)) for data in kept)
    shared = {owner for owner, count in users.items() if count > 1}
    for y in results:
        own[id(y)] = source.make_tensor(y, _is_packed_result(y, given), lenders, shared)
        if graph and y is tracked[0]:
            source.add(f"value.node = {graph.node_source(source)}")
    source.add(f"return {_arrangement(returned, own, source)}")
    return source.function(), source.bytes_held + (graph.bytes_held if graph else 0)


def _arrays(tensors: Sequence[Tensor]) -> list[Any]:
    return [x._value.data for x in tensors]


def _stand_in(value: Any, path: str, operands: dict[str, Tensor]) -> Any:
    """`value` with a tensor without values for each tensor, which `operands` gets by its source."""
    if is_tensor(value):
        require(len(operands) < _MOST_OPERANDS)
        x = operands[path] = wrap(value._meta, Placeholder(value._meta))
        x._value.node = None if value._value.node is None else leaf()
        return x
    if type(value) is dict:
        require(not list(_tensors_in([*value.values()], strict=False)))
    elif isinstance(value, tuple | list) and list(_tensors_in(value, strict=False)):
        require(type(value) in (tuple, list))
        return type(value)(_stand_in(x, f"{path}[{i}]", operands) for i, x in enumerate(value))
    return value


def _tensors_in(value: object, strict: bool = True) -> Iterator[Tensor]:
    """The tensors in nested sequences. If `strict`, anything else must be a number or `None`."""
    if is_tensor(value):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors_in(item, strict)
    elif strict:
        require(value is None or isinstance(value, int | float))


def _arrangement(value: Any, tensors: dict[int, str], source: RecipeSource) -> str:
    """The source of a result, which may be a tuple, a named tuple or a list."""
    if not isinstance(value, tuple | list):
        return tensors[id(value)] if is_tensor(value) else source.name(value)
    items = "".join(f"{_arrangement(item, tensors, source)}, " for item in value)
    if type(value) in (tuple, list):
        return f"({items})" if type(value) is tuple else f"[{items}]"
    require(hasattr(value, "_fields"))
    return f"{source.name(tuple.__new__)}({source.name(type(value))}, ({items}))"


def _is_packed_result(result: Tensor, operands: Sequence[Tensor]) -> bool:
    """Whether the result counts as packed. The result must be a tensor of its own.

    A view of a tensor that only the operation knows is as good as a tensor of its own.
    """
    root, steps = ancestry(result)
    value = root._value
    require(type(value) is Value and type(result._value) in (Value, View))
    require(all(value is not x._value for x in operands))
    require(not (value.origin or value.leaf or value.twin or value.is_parameter))
    if not steps:
        return value.counts_as_packed
    # An expanded view refuses writes.
    sizes = [*(step.meta.size for step in steps), result._meta.size]
    require(sizes == sorted(sizes, reverse=True))
    if counts_as_packed(result._value):
        return True
    require(not value.counts_as_packed or packing_after(steps).is_contiguous)
    return value.counts_as_packed
