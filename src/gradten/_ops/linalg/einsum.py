"""`einsum`, as diagonals, sums and a chain of batched matrix products."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import combinations
from typing import TypeAlias

from gradten._core.aliases import mark_as_copy, view
from gradten._core.arguments import foreign, freeze
from gradten._core.dispatch import check
from gradten._core.handles import handle_as
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import conform, widen
from gradten._ops.recipes import pure
from gradten._ops.shape.einops import REGROUP, Regrouping, plan_regrouping, regroup
from gradten._ops.shape.primitives import Ints, to_shape
from gradten._rules.common.notation import ELLIPSIS, Term, parse_equation
from gradten._rules.linalg import einsum as rules

__all__ = ["einsum"]

Labels: TypeAlias = tuple[str, ...]

# Each product is chosen among the pairs of this many operands, which bounds the planning time.
_CANDIDATES = 16


def _expand_ellipsis(term: Term, rank: int) -> Labels:
    """A label for each dim. Those under `...` are numbered from the right, as they broadcast."""
    if ELLIPSIS not in term:
        return term
    at = term.index(ELLIPSIS)
    return (*term[:at], *map(str, range(rank - len(term) + 1, 0, -1)), *term[at + 1 :])


def _product(a: Tensor, b: Tensor, *, left: Regrouping, right: Regrouping, inner: bool) -> Tensor:
    a, b = regroup(a, left), regroup(b, right)
    return a @ b if inner else a * b


def _diagonal(x: Tensor, *, shape: Ints, dims: Ints) -> Tensor:
    return to_shape(x, shape).diagonal(0, *dims)


def _sum_dims(x: Tensor, *, shape: Ints, dims: Ints) -> Tensor:
    return to_shape(x, shape).sum(dims).to(x.dtype)


class _Program:
    """The steps of one equation on given shapes. Each takes some values and appends its result.

    A value holds its elements in the order of its labels, in whatever shape. Dims of size 1 get
    no label, which is all that broadcasting needs.
    """

    def __init__(self, text: str, shapes: tuple[Ints, ...], result: Ints) -> None:
        equation = parse_equation(text)
        self._sizes: dict[str, int] = {}
        self._live = {
            index: self._labelled(term, shape)
            for index, (term, shape) in enumerate(zip(equation.inputs, shapes, strict=True))
        }
        self._values = len(shapes)
        self.steps: list[tuple[partial[Tensor], Ints]] = []
        output = self._labelled(equation.output, result)
        self._uses = Counter(x for labels in (*self._live.values(), output) for x in set(labels))
        for index in range(len(shapes)):
            self._sum_own_labels(self._take_diagonals(index))
        while len(self._live) > 1:
            self._multiply(*min(combinations(list(self._live)[-_CANDIDATES:], 2), key=self._cost))
        (labels,) = self._live.values()
        self.finish = self._moved(labels, [output])._replace(shape=result)

    def _labelled(self, term: Term, shape: Ints) -> Labels:
        dims = [
            dim
            for dim in zip(_expand_ellipsis(term, len(shape)), shape, strict=True)
            if dim[1] != 1
        ]
        self._sizes.update(dims)
        return tuple(label for label, _ in dims)

    def _shape(self, labels: Iterable[str]) -> Ints:
        return tuple(self._sizes[label] for label in labels)

    def _elements(self, labels: Iterable[str]) -> int:
        return math.prod(self._shape(labels))

    def _moved(self, labels: Labels, groups: Sequence[Labels]) -> Regrouping:
        """How to turn a value whose dims are `labels` into one with a dim for each of `groups`."""
        order = tuple(labels.index(label) for group in groups for label in group)
        return plan_regrouping(self._shape(labels), order, tuple(map(self._elements, groups)))

    def _add(self, step: partial[Tensor], taken: Ints, labels: Labels) -> int:
        for index in taken:
            del self._live[index]
        self.steps.append((step, taken))
        self._live[self._values] = labels
        self._values += 1
        return self._values - 1

    def _take_diagonals(self, index: int) -> int:
        while len(set(labels := self._live[index])) < len(labels):
            twice = max(labels, key=labels.count)
            dims = tuple(dim for dim, label in enumerate(labels) if label == twice)[:2]
            others = [label for dim, label in enumerate(labels) if dim not in dims]
            step = partial(_diagonal, shape=self._shape(labels), dims=dims)
            index = self._add(step, (index,), (*others, twice))
        return index

    def _sum_own_labels(self, index: int) -> None:
        labels = self._live[index]
        if dims := tuple(dim for dim, label in enumerate(labels) if self._uses[label] == 1):
            step = partial(_sum_dims, shape=self._shape(labels), dims=dims)
            self._add(step, (index,), tuple(label for label in labels if self._uses[label] > 1))

    def _cost(self, pair: Ints) -> tuple[bool, int]:
        """The sort key of a product: outer products last, and else the least work and memory."""
        a, b = (set(self._live[index]) for index in pair)
        kept = [label for label in a | b if self._uses[label] > (label in a) + (label in b)]
        return not a & b, self._elements(a | b) + self._elements(kept)

    def _multiply(self, first: int, second: int) -> None:
        a, b = self._live[first], self._live[second]
        shared = [label for label in a if label in b]
        inner = tuple(label for label in shared if self._uses[label] == 2)
        batch = [(label,) for label in shared if label not in inner]
        rows, columns = (tuple(label for label in x if label not in shared) for x in (a, b))
        self._uses.subtract(shared)
        step = partial(
            _product,
            left=self._moved(a, [*batch, rows, inner]),
            right=self._moved(b, [*batch, inner, columns]),
            inner=bool(inner),
        )
        self._add(step, (first, second), (*(label for (label,) in batch), *rows, *columns))


_program = lru_cache(1024)(_Program)


@pure
def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Multiply the operands along equal labels, and sum over the labels that the output lacks.

    Labels are letters, or words if some term has a space. One label's dims must agree in size and,
    across operands, in name; only the dims under `...` broadcast. Without `->`, the output is `...`
    and the letters that occur once, sorted. The operands may come as one list.

    >>> q, k = gt.ones(query=2, feature=3), gt.ones(key=4, feature=3)
    >>> gt.einsum("query feature, key feature -> query key", q, k).names
    ('query', 'key')
    >>> gt.einsum("ii", gt.tensor([[1, 2], [3, 4]])).item()
    5
    """
    given: Sequence[object] = operands
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        given = operands[0]
    tensors = [x for x in given if is_tensor(x)]
    text = equation if type(equation) is str else _as_text(equation)
    if len(tensors) < len(given):
        rules.einsum(text, tuple(x._meta.spec if is_tensor(x) else foreign(x) for x in given))
    result: Meta = check(rules.einsum, (), text, tuple([x._meta for x in tensors]))
    program = _program(text, tuple([x._meta.shape for x in tensors]), result.shape)
    if len(tensors) == 1 and not program.steps and tensors[0].ndim == len(result.shape):
        # As in PyTorch, an equation that only reorders dims gives a view.
        return handle_as(result, view(REGROUP, (tensors[0],), (program.finish,), may_copy=False))
    if len(tensors) == 1 and {step.func for step, _ in program.steps} == {_diagonal}:
        again = partial(_run, program, result)
        return mark_as_copy(again(tensors[0]).clone(), tensors[0], "einsum", again)
    return _run(program, result, *tensors)


def _run(program: _Program, result: Meta, *tensors: Tensor) -> Tensor:
    # One step rounds 16-bit floats once by itself.
    values = dict(enumerate(map(widen, tensors) if len(program.steps) > 1 else tensors))
    for index, (step, taken) in enumerate(program.steps, len(tensors)):
        values[index] = step(*map(values.pop, taken))
    (last,) = values.values()
    return conform(regroup(last, program.finish), result)


def _as_text(equation: object) -> object:
    return freeze(equation) if isinstance(equation, str) else foreign(equation)
