"""`embedding`, which looks up the rows of a table."""

from __future__ import annotations

from dataclasses import replace

from gradten._core.aliases import is_computed
from gradten._core.arguments import freeze, number
from gradten._core.batching import composed, is_batched
from gradten._core.dispatch import Derivative, Op, Plan, apply, check, operation
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._ops import batch_rules
from gradten._ops.compose import widen
from gradten._ops.index.primitives import Lookup
from gradten._ops.recipes import pure
from gradten._rules.common.table import Rule
from gradten._rules.index import embedding as rules
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.spec import Spec

__all__ = ["embedding"]

_LOOKUP = Lookup("embedding")


def _lower_embedding(
    result: Meta,
    weight: Meta,
    indices: Meta,
    padding_idx: int | None,
    scale_by_freq: bool,
    sparse_grad: bool,
) -> Plan:
    row = None if padding_idx is None else padding_idx % weight.shape[0]
    options = (weight.shape, sparse_grad or weight.sparse, row, scale_by_freq)

    def of_weight(gradient: Tensor, indices: Tensor) -> Tensor:
        # A batched tensor cannot be sparse.
        is_dense = is_batched(gradient) and not weight.sparse
        given = (weight.shape, False, *options[2:]) if is_dense else options
        return apply(_BACKWARD, (gradient, indices), given)

    derivative = Derivative(of_weight, (1,))
    if weight.sparse:
        return Plan(weight.backend.sparse.embedding, derivative)
    kernel = weight.backend.embedding(weight.array_type, indices.array_type)
    return Plan(kernel, derivative, batch=composed(lambda table, i: _LOOKUP.take(table, [i], 0)))


_EMBEDDING = Op(rules.embedding, _lower_embedding)


def embedding_op(name: str) -> Op:
    """The primitive of `embedding`, which reports a bad index under `name`."""
    return Op(Rule(name, rules.embedding.function), _lower_embedding)


def _table(gradient: Spec, indices: Spec, shape: tuple[int, ...], sparse: bool, *_: object) -> Spec:
    return replace(gradient, layout=Sparse if sparse else Dense, shape=unnamed_axes(shape))


@operation(Rule("backward", _table))
def _BACKWARD(
    table: Meta,
    gradient: Meta,
    indices: Meta,
    shape: tuple[int, ...],
    sparse: bool,
    row: int | None,
    scale_by_freq: bool,
) -> Plan:
    backend = table.backend

    def derivative(upstream: Tensor, indices: Tensor) -> Tensor:
        rows = embedding(upstream, indices)
        if scale_by_freq:
            options = (shape, sparse, None, False)
            rows = rows / embedding(
                apply(_BACKWARD, (rows.new_ones(rows.shape), indices), options), indices
            )
        return rows if row is None else rows.masked_fill(indices.eq(row).unsqueeze(-1), 0)

    if sparse:
        return Plan(
            lambda g, i: backend.sparse.embedding_backward(g, i, shape[0], row, scale_by_freq),
            Derivative(derivative, (1,)),
        )
    return Plan(
        backend.embedding_backward(table.array_type, indices.array_type, row, scale_by_freq),
        Derivative(derivative, (1,)),
        batch=batch_rules.embedding_gradient,
    )


@pure
def embedding(
    weight: Tensor,
    indices: Tensor,
    *,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
    sparse_grad: bool = False,
    max_norm: float | None = None,
    norm_type: float = 2.0,
) -> Tensor:
    """Rows of the matrix `weight`: the result has the dims of `indices`, then the weight's last.

    Row `padding_idx` is returned as stored, but gets no gradient. `scale_grad_by_freq` divides a
    row's gradient by its number of lookups. With `sparse_grad`, or a sparse `weight`, the
    gradient is sparse, and its cost follows the rows looked up. With `max_norm`, the rows to look
    up are first scaled down to at most that norm, in the weight itself and outside the graph.

    >>> gt.embedding(gt.randn(vocab=10, feature=4), gt.randint(0, 10, batch=2, seq=3)).names
    ('batch', 'seq', 'feature')
    """
    options = (freeze(padding_idx), scale_grad_by_freq, sparse_grad)
    if max_norm is not None:
        check(rules.embedding, (weight, indices), *options, number(max_norm), number(norm_type))
        limit_norms(weight, indices, max_norm, norm_type)
    return apply(_EMBEDDING, (weight, indices), options)


def limit_norms(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    """Scale the rows at `indices` down to `max_norm`, in place."""
    if is_computed(weight._value) and weight._value.root is None:
        weight._value.origin = None  # The rows are scaled again at each lookup, so nothing is lost.
    table, chosen = weight.data.unnamed(), indices.unnamed().reshape(-1)
    rows = widen(embedding(table, chosen))
    norms = rows.norm(norm_type, 1, keepdim=True)
    factors = (max_norm / (norms + 1e-7)).masked_fill(~(norms > max_norm), 1)
    table.index_copy_(0, chosen, (rows * factors).to(table.dtype))
