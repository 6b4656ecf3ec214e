"""Following the range of an integer tensor's values, and refusing an index that is too large."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from gradten._checker import containers, integers
from gradten._checker.contracts import refusals
from gradten._checker.libraries.arrays import Array
from gradten._checker.libraries.spans import Span, span_after, span_of_parts, span_of_sum
from gradten._checker.libraries.tensors import origins
from gradten._checker.run import Run
from gradten._checker.values import Many, Slice
from gradten._rules.common.selection import Undecided, axis_at, position
from gradten._spec import dtypes
from gradten._spec.printing import show
from gradten._spec.sizes import Poly, Size
from gradten._spec.spec import UNCHECKED, Spec
from gradten.errors import OutOfRangeError, TensorError

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors.applying import Application
    from gradten._checker.libraries.tensors.tensor import Tensor

# The result of each of these has all the values of the first operand, and no others.
_KEEPING = frozenset(
    [
        "T",
        "mT",
        "t",
        "view",
        "view_as",
        "reshape",
        "reshape_as",
        "flatten",
        "unflatten",
        "squeeze",
        "unsqueeze",
        "transpose",
        "swapaxes",
        "permute",
        "movedim",
        "expand",
        "expand_as",
        "broadcast_to",
        "rearrange",
        "replicate",
        "contiguous",
        "named",
        "rename",
        "unnamed",
        "checked",
        "to",
        "cpu",
        "cuda",
        "long",
        "clone",
        "detach",
        "flip",
        "roll",
        "repeat",
        "repeat_interleave",
        "tile",
        "buffer",
    ]
)
_CUTTING = ("iter", "chunk", "split", "tensor_split", "unbind", "narrow", "select")
_OPERATORS = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "remainder": "mod",
    "floor_divide": "floordiv",
}
_ALONG_A_DIM = (
    "gather",
    "index_select",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "index_add",
    "index_reduce",
    "index_copy",
    "index_fill",
)
_SOURCES = ("rand", "randn", "randint", "randperm", "arange", "zeros", "ones", "full")
_MAX_SOURCES = 100
_CLASSIFYING = ("cross_entropy", "nll_loss", "nn.CrossEntropyLoss", "nn.NLLLoss")


def span_of(call: Application, made: Tensor) -> Span | None:
    """The range of the values of an operation's result."""
    name, values, run = call.name, call.values, call.run
    first = made.operands[0].span if made.operands and (call.first or name in _OPERATORS) else None
    if made.made_spec.dtype == dtypes.BOOLS or not made.made_spec.dtype & dtypes.INDICES:
        return None
    if name in _KEEPING:
        return first
    if name in _CUTTING:
        return first and first.of_part()
    if name in ("cat", "stack"):
        return None if call.unknowns else span_of_parts([each.span for each in made.operands])
    if name in ("indexing", "index_select", "gather") and call.first:
        return _span_of_selection(call, made)
    if name in _OPERATORS and len(made.operands) == 1 and not call.unknowns:
        left, right = (values.get(parameter) for parameter in call.rule.parameters[:2])
        is_reflected = left is not call.tensors[0]
        if "alpha" not in values:
            return span_after(
                first, _OPERATORS[name], left if is_reflected else right, is_reflected
            )
    if name in ("add", "sub", "where") and "alpha" not in values:
        return _span_of_pair(name, made)
    if name in ("argmax", "argmin", "multinomial", "argsort") and call.first:
        size = size_along(
            made.operands[0].made_spec, -1 if name == "multinomial" else values.get("dim")
        )
        return Span(0, size - 1, "none") if isinstance(size, int) else None
    if name in ("tensor", "as_tensor", "from_numpy"):
        return _span_of_data(run, values.get(call.rule.parameters[0]))
    return _span_of_new(name, values)


def _span_of_pair(name: str, made: Tensor) -> Span | None:
    """The span of a sum, a difference or a choice between two tensors."""
    if len(made.operands) != 2 + (name == "where"):
        return None
    *condition, first, second = made.operands
    if first.span is None or second.span is None:
        return None
    if name == "where":
        is_blind = all(_are_independent(condition[0], each) for each in (first, second))
        is_drawn = first.span.reach == second.span.reach == "each"
        span = span_of_parts([first.span, second.span])
        return span if is_blind and is_drawn else span and span.as_bound()
    term = second.span if name == "add" else span_after(second.span, "sub", 0, reflected=True)
    return term and span_of_sum(first.span, term, _are_independent(first, second))


def _are_independent(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors are known to be computed from different sources."""
    found: list[set[int]] = []
    for root in (a, b):
        pending, seen = [root], {id(root)}
        while pending:
            each = pending.pop()
            is_traced = each.operation in _SOURCES or (each.operation and each.operands)
            if len(seen) > _MAX_SOURCES or not is_traced or each.fields:
                return False
            seen |= {id(each), id(each.site and each.site.node)}
            pending += [operand for operand in each.operands if id(operand) not in seen]
        found.append(seen)
    return found[0].isdisjoint(found[1])


def _span_of_selection(call: Application, made: Tensor) -> Span | None:
    whole, *indices = made.operands
    if whole.span is None:
        return None
    # An index that was computed from the values may avoid the largest ones.
    is_blind = not call.unknowns and all(
        each.span and each.span.reach != "none" for each in indices
    )
    key = call.values.get("key")
    parts = key if isinstance(key, tuple) else (key,)
    is_whole = call.name == "indexing" and all(
        part is None or part is ... or (isinstance(part, Slice) and part.parts == (None,) * 3)
        for part in parts
    )
    return whole.span if is_whole else whole.span.of_part() if is_blind else whole.span.as_bound()


def _span_of_new(name: str, values: Mapping[str, object]) -> Span | None:
    if name in ("randint", "randint_like"):
        low, high = values.get("low"), values.get("high")
        low, high = (low, high) if isinstance(high, int | Poly) else (0, low)
        is_plain = isinstance(values.get("high"), int | tuple | containers.List | None)
        if isinstance(low, int) and isinstance(high, int) and is_plain:
            return Span(low, high - 1, "each", True)
    if name == "randperm" and isinstance(count := values.get("n"), int):
        return Span(0, count - 1, "each", True)
    if name == "arange":
        start, end, step = values.get("start"), values.get("end"), values.get("step", 1)
        start, end = (0, start) if end is None else (start, end)
        bounds = [each for each in (start, end, step) if isinstance(each, int)]
        if len(bounds) == 3 and step and (numbers := range(*bounds)):
            low, high = sorted((numbers[0], numbers[-1]))
            return Span(low, high, "some", is_gapless=abs(numbers.step) == 1)
    fill = {"zeros": 0, "ones": 1}.get(name, values.get("fill_value"))
    return Span(fill, fill, "each") if isinstance(fill, int) else None


def _span_of_data(run: Run, data: object) -> Span | None:
    if isinstance(data, Array):
        return data.span(run)
    if isinstance(data, int):
        return Span(int(data), int(data), "each")
    if isinstance(data, Poly):
        low, high = map(integers.as_bound, integers.interval(run, data))
        return None if low is None or high is None else Span(low, high, "none")
    if isinstance(data, Many):
        return None if data.index else _span_of_data(run, data.item)
    if isinstance(data, tuple | containers.List):
        items = data if isinstance(data, tuple) else data.get(run)
        return span_of_parts([_span_of_data(run, item) for item in items])
    return None


def size_along(spec: Spec, dim: object) -> Size:
    with suppress(Undecided, TensorError):
        if isinstance(dim, int | str):
            return axis_at(spec.shape, position(spec.shape, dim)).size
    return None


def _uses(call: Application) -> Iterator[tuple[object, object]]:
    """Each tensor of indices in a call, with the size of the dim that it indexes."""
    name, values = call.name, call.values
    first = call.first.spec(call.run) if call.first else UNCHECKED
    if name == "embedding":
        yield values.get("indices"), size_along(first, 0)
    elif name == "embedding_bag":
        table = next((x for x in call.tensors if x is values.get("weight")), None)
        yield values.get("input"), size_along(table.spec(call.run) if table else UNCHECKED, 0)
    elif name in ("nn.Embedding", "nn.EmbeddingBag", "one_hot"):
        yield values.get("input"), values.get("num_embeddings", values.get("num_classes"))
    elif name in _ALONG_A_DIM:
        yield values.get("index"), size_along(first, values.get("dim"))
    elif name in _CLASSIFYING and isinstance(ignored := values.get("ignore_index", -1), int):
        size = size_along(first, values.get("dim"))
        if isinstance(size, int) and ignored < size:
            yield values.get("target"), size
    elif name == "indexing":
        key = values.get("key")
        for dim, part in enumerate(key if isinstance(key, tuple) else (key,)):
            is_index = any(part is each and each.now(call.run).span for each in call.tensors)
            if is_index:
                yield part, size_along(first, dim)
            elif not isinstance(part, Slice | int | Poly):
                break


def check(call: Application) -> bool:
    """Refuse an index whose values are sure, or all but sure, to reach beyond their dim."""
    run = call.run
    if not any(each.now(run).span for each in call.tensors):
        return True
    for index, size in _uses(call):
        own = next((each.now(run) for each in call.tensors if each is index), None)
        wrong = own and own.span and _outside(own.span, size, call.name in _CLASSIFYING)
        # A single index may have been tested.
        if own and wrong is not None and (own.made_spec.rank != 0 or not run.present_guard()):
            error = OutOfRangeError(f"index {wrong} is out of range for size {size}")
            name = {"nn.Embedding": "embedding", "nn.EmbeddingBag": "embedding_bag"}.get(
                call.name, call.name
            )
            notes = _notes(call, own, error)
            shown = call.shown_operands()
            if call.name == "nn.EmbeddingBag" and call.state:
                # The layer passes its table to the function, whose error lists all its operands.
                shown.insert(1, ("weight", show(call.state.spec(run))))
            refusals.report(run, error.during(name, shown), notes)
            return False
    return True


def _outside(span: Span, size: object, may_be_ignored: bool) -> int | None:
    """An index that is reached, and that lies outside a dim of this size."""
    if span.reach == "none" or not isinstance(size, int) or size < 0:
        return None
    if span.high >= size:
        return span.high
    return span.low if span.low < 0 and span.is_gapless and not may_be_ignored else None


def _notes(call: Application, index: Tensor, error: TensorError) -> tuple[str, ...]:
    assert index.span
    first = index
    while earlier := next(
        (x for x in first.operands if x.span and x.span.high == index.span.high), None
    ):
        first = earlier
    low, high = index.span[:2]
    made = f"the indices go from {low} to {high}, by {first.operation} at {first.site}"
    return made, *([origins.of_layer(call.layer, error)] if call.layer else [])
