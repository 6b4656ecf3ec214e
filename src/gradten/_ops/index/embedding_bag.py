"""`embedding_bag`, which looks up rows of a table and reduces each bag of them to one."""

from __future__ import annotations

from gradten._core.arguments import freeze, number
from gradten._core.batching import composed
from gradten._core.dispatch import Derivative, Plan, apply, check, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.interception import validate
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import drop_names, ensure_shape, finish, prepare, widen
from gradten._ops.create.primitives import positions_along, repeat_number
from gradten._ops.index.embedding import embedding, embedding_op, limit_norms
from gradten._ops.index.scatter import index_add
from gradten._ops.index.scatter_reduce import index_reduce
from gradten._ops.recipes import pure
from gradten._ops.reduce.searching import searchsorted
from gradten._ops.shape.primitives import sized_spec, sizes_of, stretch
from gradten._rules.common.operands import combine
from gradten._rules.common.table import Rule
from gradten._rules.index import embedding_bag as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError

__all__ = ["embedding_bag"]


_LOOK_UP = embedding_op("embedding_bag")


def _sums_spec(table: Spec, weights: Spec, rows: Spec, targets: Spec, bags: int) -> Spec:
    return sized_spec(combine(table, weights), (bags, sizes_of(table)[1]))


@operation(Rule("embedding_bag", _sums_spec))
def _SUM_LOOKUPS(result: Meta, table: Meta, weights: Meta, *_: object) -> Plan:
    """The sums of weighted rows, without the rows themselves in memory."""
    is_empty = not (result.size and table.size and weights.size)
    fused, (bags, size) = table.backend.fused, (result.shape[0], table.shape[0])
    kernel = None if is_empty else fused.sum_lookups(table.array_type, weights.size, bags)
    if kernel is None:
        return declined_plan()

    def of_table(gradient: Tensor, weights: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        return apply(_SUM_LOOKUPS, (gradient, weights, targets, rows), (size,))

    def of_weights(gradient: Tensor, table: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        return (embedding(gradient, targets) * embedding(table, rows)).sum(1)

    def one_example(table: Tensor, weights: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        terms = embedding(table, rows) * weights[:, None]
        return index_add(repeat_number(terms, result.shape, 0), 0, targets, terms)

    derivatives = Derivative(of_table, (1, 2, 3)), Derivative(of_weights, (0, 2, 3))
    return Plan(kernel, *derivatives, batch=composed(one_example))


def _bag_numbers(input: Tensor, offsets: Tensor | None) -> Tensor:
    """The bag of each index, as a vector."""
    positions, count = positions_along(input._meta, input.shape, 0), input._meta.size
    if offsets is None:
        return ensure_shape(stretch(positions, input.shape), (count,))

    def refuse_disorder(starts: Tensor) -> None:
        falls = starts[..., 1:] < starts[..., :-1]
        if (starts[..., :1] != 0).any() or falls.any() or (starts > count).any():
            reason = f"offsets must start at 0 and rise to at most {count}, the number of indices"
            raise ArgumentError(reason).during("embedding_bag")

    starts = drop_names(offsets).to(dtypes.int64)
    validate(refuse_disorder, starts)
    return searchsorted(starts[1:], positions, right=True)


@pure
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the rows of `weight` that each bag of indices looks up.

    The bags are the rows of a matrix `input`, or the parts of a vector that start at `offsets`.
    With `include_last_offset`, the last offset is the end of the last bag. An empty bag gives
    zeros, and `padding_idx` belongs to no bag. The other options are those of `embedding`.

    >>> table = gt.tensor([[1.0], [2.0], [6.0]])
    >>> gt.embedding_bag(gt.tensor([0, 1, 2]), table, gt.tensor([0, 1, 1])).tolist()
    [[1.0], [0.0], [4.0]]
    """
    options = *map(number, (max_norm, norm_type, scale_grad_by_freq)), freeze(mode)
    options += (number(sparse), number(include_last_offset), freeze(padding_idx))
    result = check(rules.embedding_bag, (input, weight, offsets, per_sample_weights), *options)
    (bags, width), targets = result.shape, _bag_numbers(input, offsets)
    rows = ensure_shape(input, targets.shape)
    if max_norm is not None:
        limit_norms(weight, rows, max_norm, norm_type)
    # One further bag takes the padding and what follows the last offset, and is then dropped.
    if padding_idx is not None:
        targets = targets.masked_fill(rows == padding_idx % len(weight), bags)
    slots = bags + (padding_idx is not None or bool(include_last_offset) or not bags)
    table, zeros = drop_names(weight), prepare(weight.new_zeros(())).expand(slots, width)
    weights = repeat_number(zeros, rows.shape, 1)
    if per_sample_weights is not None:
        weights = ensure_shape(widen(per_sample_weights), rows.shape)
    operands = table, weights, rows, targets
    is_plain = not (sparse or scale_grad_by_freq or mode == "max" or table._meta.sparse)
    if is_plain and table.dtype is zeros.dtype and is_offered(_SUM_LOOKUPS, operands, (slots,)):
        reduced: Tensor = apply(_SUM_LOOKUPS, operands, (slots,))
    else:
        lookup_options = freeze(padding_idx), scale_grad_by_freq, sparse
        found = widen(apply(_LOOK_UP, (table, rows), lookup_options))
        if mode == "max":
            reduced = index_reduce(zeros, 0, targets, found, "amax", include_self=False)
        else:
            terms = found if per_sample_weights is None else found * weights[:, None]
            reduced = index_add(zeros, 0, targets, terms)
    if mode == "mean" and offsets is None and padding_idx is None:
        reduced = reduced / max(input.shape[-1], 1)
    elif mode == "mean":
        counts = index_add(repeat_number(zeros, (slots,), 0), 0, targets, weights)
        reduced = reduced / counts.clamp(min=1)[:, None]
    return finish(reduced if slots == bags else reduced[:bags].clone(), result)
