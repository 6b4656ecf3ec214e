"""Whole Jacobians and Hessians, as one `vmap` over the unit vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

from gradten._core.autograd import recording
from gradten._core.boundary import during, public
from gradten._core.dispatch import handle
from gradten._core.plans import PLANS_PER_OPERATION
from gradten._core.storage import Meta, meta_of
from gradten._core.type_aliases import Tensor
from gradten._ops.create.primitives import positions_along
from gradten._ops.shape.primitives import concatenate, permute_axes, slice_axis, to_shape
from gradten._rules import transforms as rules
from gradten._transforms.derivatives import ArgNums, Recorded, push_forward, tensors_of
from gradten._transforms.nests import map_tensors, with_leaves
from gradten._transforms.vmap import check_chunk_size, require_function, transformed, vmap
from gradten.errors import TransformError


def _counter(like: Tensor, count: int) -> Tensor:
    return positions_along(like._meta, (count,), 0)


def _unit(like: Tensor, index: Tensor) -> Tensor:
    """A tensor that is 1 at this `index` of its flattened elements, if it has that, and else 0."""
    chosen = _counter(like, like._meta.size) == index.to(like.device)
    return to_shape(chosen.to(like.dtype), like._meta.shape)


@lru_cache(PLANS_PER_OPERATION)
def _jacobian_type(output: Meta, input: Meta, forward: bool) -> Meta:
    return meta_of(rules.jacobian(output.spec, input.spec, forward))


def _as_jacobian(matrix: Tensor, output: Tensor, input: Tensor, forward: bool) -> Tensor:
    meta = _jacobian_type(output._meta, input._meta, forward)
    meta = meta.with_gradient if matrix._meta.requires_grad else meta.without_gradient
    block = to_shape(matrix.to(meta.dtype), meta.shape)
    return handle(meta, block._value)


def jacobian_of(run: Recorded, chunk_size: int | None, may_loop: bool = False) -> Any:
    """For each tensor of the result, its Jacobians in the arrangement of the arguments.

    With `may_loop`, a backward pass that `vmap` cannot pass through runs once for each row.
    """
    outputs = run.outputs(real=True).values()
    create = recording.get() and run.reaches_outside([*outputs])

    def row(y: Tensor, index: Tensor) -> list[Tensor]:
        return run.gradients([(y, _unit(y, index))], create)

    def all_rows(y: Tensor) -> list[Tensor]:
        indices = _counter(y, y._meta.size)
        # A backward pass draws only to repeat the draws of the forward pass.
        try:
            return vmap(partial(row, y), randomness="same", chunk_size=chunk_size)(indices)
        except TransformError:
            if not may_loop:
                raise
        each = [[to_shape(g, (1, *g.shape)) for g in row(y, index)] for index in indices]
        return [concatenate(rows, 0) for rows in zip(*each, strict=True)]

    def blocks(y: Tensor) -> Any:
        pairs = zip(all_rows(y), run.inputs.values(), strict=True)
        return with_leaves(run.arguments, [_as_jacobian(rows, y, x, False) for rows, x in pairs])

    return with_leaves(run.result, [blocks(y) for y in outputs])


@public
def jacrev(
    func: Callable[..., object],
    argnums: ArgNums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `func`, row by row, for the arguments at `argnums`.

    A Jacobian has the dims of the result, and then those of the argument. Its cost grows with the
    size of the result. `chunk_size` bounds how many rows are computed at once.

    >>> gt.func.jacrev(lambda x: x * x)(gt.tensor([1.0, 2.0])).tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    with during("jacrev"):
        require_function(func)
        check_chunk_size(chunk_size)
    return _in_reverse("jacrev", func, argnums, has_aux, chunk_size)


def _in_reverse(
    name: str,
    func: Callable[..., object],
    argnums: ArgNums,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    def jacobian(*args: object, **kwargs: object) -> Any:
        run = Recorded(name, partial(func, **kwargs), args, argnums, has_aux, real=True)
        found = jacobian_of(run, chunk_size)
        return (found, run.released(run.aux)) if has_aux else found

    return transformed(func, jacobian)


@public
def jacfwd(
    func: Callable[..., object],
    argnums: ArgNums = 0,
    has_aux: bool = False,
    *,
    randomness: str = "error",
) -> Callable[..., Any]:
    """`jacrev`, column by column, so that the cost grows with the size of the arguments.

    `randomness` is as for `vmap`, whose examples are the columns.

    >>> gt.func.jacfwd(lambda t: t * gt.tensor([1.0, 2.0, 3.0]))(gt.tensor(5.0)).tolist()
    [1.0, 2.0, 3.0]
    """
    with during("jacfwd"):
        require_function(func)
        rules.check_randomness(randomness)

    def jacobian(*args: object, **kwargs: object) -> Any:
        with during("jacfwd"):
            inputs = [
                x
                for position in rules.positions_of(argnums, len(args))
                for x in tensors_of(
                    args[position], f"args[{position}]", rules.NOT_DIFFERENTIATED
                ).values()
            ]
        starts = list(accumulate([x._meta.size for x in inputs], initial=0))
        runs: list[Recorded] = []

        def column(index: Tensor) -> tuple[list[Tensor], list[Any]]:
            run = Recorded("jacfwd", partial(func, **kwargs), args, argnums, has_aux, real=True)
            run.outputs(real=True)
            runs.append(run)
            units = [_unit(x, index - start) for x, start in zip(inputs, starts, strict=False)]
            return push_forward(run, units, "jacfwd"), _tensors_in(run.released(run.aux))

        columns, aux = vmap(column, randomness=randomness)(_counter(inputs[0], starts[-1]))
        (run,) = runs
        blocks = [
            with_leaves(run.arguments, _cut(each, y, inputs, starts))
            for each, y in zip(columns, _tensors_in(run.result), strict=True)
        ]
        found, firsts = with_leaves(run.result, blocks), iter([x[0] for x in aux])
        return (found, map_tensors(lambda _: next(firsts), run.aux)) if has_aux else found

    return transformed(func, jacobian)


def _tensors_in(nest: object) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, nest)
    return found


def _cut(columns: Tensor, y: Tensor, inputs: Sequence[Tensor], starts: list[int]) -> list[Tensor]:
    """The Jacobian of `y` for each input, from all their `columns` along a first dim."""
    matrix = permute_axes(to_shape(columns, (starts[-1], y._meta.size)), (1, 0))
    return [
        _as_jacobian(slice_axis(matrix, 1, range(start, start + x._meta.size)), y, x, True)
        for x, start in zip(inputs, starts, strict=False)
    ]


@public
def hessian(func: Callable[..., object], argnums: ArgNums = 0) -> Callable[..., Any]:
    """A function that gives the second derivatives of `func`: the Jacobian of its Jacobian.

    >>> gt.func.hessian(lambda x: x.prod())(gt.tensor([2.0, 3.0])).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    with during("hessian"):
        require_function(func)
    return _in_reverse("hessian", _in_reverse("hessian", func, argnums), argnums)
