"""Uses of distributions that run without an error, and train the wrong thing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gradten._checker.classes import Instance
from gradten._checker.libraries.tensors import gradients
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run, Site
from gradten._checker.values import Items
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.spec import Axis
from gradten.errors import ShapeError, TensorError

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors.applying import Application

MARKED = ("sample", "log_prob", "entropy", "kl_divergence")

_ARITHMETIC = ("add", "sub", "mul", "div", "minimum", "maximum")
_ELEMENTWISE = ("expand", "to", "float", "double", "neg", "exp", "log", "sqrt", "abs", "detach")
_RESHAPING = ("unsqueeze", "indexing", "view", "reshape")
_PASSING = ("add", "sub", "neg", "sum", "mean", "squeeze", "flatten", *_RESHAPING)
_SELECTING = ("min", "minimum", "maximum", "clamp", "clamp_min")
_KEEPING_DENSITY = (*_ARITHMETIC, "neg", "exp", "sum", "mean", "clamp", "detach", "indexing")


class Use(NamedTuple):
    """A call of one of the `MARKED` functions."""

    method: str
    distribution: Instance
    site: Site
    is_at_own_draw: bool = False


def _tensors_in(run: Run, value: object, depth: int = 4) -> Iterator[Tensor]:
    """The parameters of a distribution, and of those that it wraps."""
    if isinstance(value, Tensor):
        yield value.now(run)
    elif isinstance(value, Instance) and depth:
        for each in value.attributes(run).values():
            yield from _tensors_in(run, each, depth - 1)


def marked(run: Run, method: str, arguments: Items, result: object) -> object:
    """The result of a call, which remembers the distribution that it comes from."""
    owner = arguments[0] if arguments else None
    if not isinstance(result, Tensor) or not isinstance(owner, Instance):
        return result
    own = result.now(run)
    made = own.copy(own.made_spec)
    if method == "sample":
        has_path = owner.attribute(run, "has_rsample") is True and gradients.is_recording(run)
        if has_path and any(each.recorded for each in _tensors_in(run, owner)):
            made.draws = own.draws | {Use(method, owner, run.site)}
        return made
    given = [x.now(run) for x in arguments[1:] if isinstance(x, Tensor)]
    is_at_own_draw = any(draw.distribution is owner for x in given for draw in x.draws)
    made.use = made.density = Use(method, owner, run.site, is_at_own_draw)
    made.draws = frozenset(draw for draw in own.draws if draw.distribution is not owner)
    made.operation = method
    return made


def inherit(call: Application, made: Tensor) -> None:
    """Pass on from the operands which samples they depend on, and that they are densities."""
    if call.unknowns:
        made.has_unknown_factor = True
    for operand in made.operands:
        if operand.draws and call.name != "detach" and gradients.is_recording(call.run):
            made.draws |= operand.draws if made.made_spec.dtype & dtypes.FLOATS else frozenset()
        if operand.density and call.name in _KEEPING_DENSITY:
            made.density = operand.density


def notes(call: Application, error: TensorError) -> tuple[str, ...]:
    """Explain a refusal that is likely to come from a density which was not summed."""
    operands = [each.now(call.run) for each in call.tensors]
    ranks = [each.made_spec.rank or 0 for each in operands]
    for x, rank in zip(operands, ranks, strict=True):
        if x.density and isinstance(error, ShapeError) and rank > min(ranks):
            return (
                f"{x.density.method} at {x.density.site} gives a value for each entry of the batch "
                "shape: sum over the last dim, or wrap the distribution in Independent",
            )
    return ()


def _is_column_and_row(column: Items, row: Items) -> bool:
    """Whether these sizes are `[..., n, 1]` and `[..., n]`, which broadcast to all pairs."""
    return bool(row) and column == (*row, 1) and row[-1] not in (1, None)


def _sizes(x: Tensor) -> Items:
    return tuple(item.size if isinstance(item, Axis) else None for item in x.made_spec.shape)


def _is_unsqueezed(x: Tensor) -> bool:
    """Whether the program has just added the last dim, and so may be asking for all pairs."""
    while x.operation in (*_ARITHMETIC, *_ELEMENTWISE) and x.operands:
        x = max(x.operands, key=lambda each: len(each.made_spec.shape))
    if x.operation not in _RESHAPING or not x.operands:
        return False
    return len(_sizes(x.operands[0])) < len(_sizes(x))


def check_arithmetic(call: Application) -> None:
    """Refuse `[n, 1]` against `[n]`, where one of the two is a density."""
    if call.name not in _ARITHMETIC or len(call.tensors) != 2 or call.run.frame.source.is_library:
        return
    first, second = (each.now(call.run) for each in call.tensors)
    if not (density := first.density or second.density):
        return
    for column, row in ((first, second), (second, first)):
        is_meant = call.name != "mul" and _is_unsqueezed(column)
        if _is_column_and_row(_sizes(column), _sizes(row)) and not is_meant:
            shapes = " and ".join(show_shape(x.made_spec.shape) for x in (first, second))
            call.run.refuse(
                "tensor-shape",
                f"{call.name}: {shapes} broadcast, so each {density.method} meets every example\n"
                "  sum or squeeze the last dim; for all pairs, index the other operand with [None]",
                notes=(f"it comes from {density.method} at {density.site}",),
            )


def check_pairing(
    run: Run, operation: str, owner: Instance, value: Tensor, batch: object, event: object
) -> None:
    """Refuse values `[n]` under a batch `[n, 1]`, and the reverse."""
    if not isinstance(batch, tuple) or not isinstance(event, tuple):
        return
    own = value.now(run)
    sizes = _sizes(own)[: len(_sizes(own)) - len(event)]
    if _is_column_and_row(sizes, batch):
        is_meant = bool(event) or _is_unsqueezed(own)
    elif _is_column_and_row(batch, sizes):
        is_meant = bool(event) or any(map(_is_unsqueezed, _tensors_in(run, owner)))
    else:
        return
    if not is_meant:
        shown = show_shape(own.made_spec.shape)
        run.refuse(
            "tensor-shape",
            f"{operation}: the value {shown} and the batch shape {list(batch)} broadcast, so each "
            "distribution meets every value\n"
            "  squeeze the dim of size 1; for all pairs, index the other with [None]",
        )


def _terms(loss: Tensor) -> dict[Tensor, bool]:
    """What the loss is a weighted sum of. `True` marks a term whose weight could be a reward."""
    terms: dict[Tensor, bool] = {}
    pending, seen = [(loss, False)], set()
    while pending:
        if (state := pending.pop()) in seen or not state[0].recorded:
            continue
        seen.add(state)
        node, is_weighted = state
        factors = [x for x in node.operands if x.made_spec.shape != ()] or list(node.parents)
        if node.operation in (*_PASSING, *_SELECTING):
            pending += [(each, is_weighted) for each in node.operands]
        elif node.operation in ("mul", "div") and len(factors) == 1:
            is_weighted |= len(node.operands) > 1 or node.has_unknown_factor
            pending.append((factors[0], is_weighted))
        else:
            terms[node] = terms.get(node, False) or is_weighted
    return terms


def _may_use_score(terms: list[Tensor], distribution: Instance) -> bool:
    """Whether any of these terms may depend on a `log_prob` of the distribution."""
    pending, seen = list(terms), set(terms)
    while pending:
        node = pending.pop()
        is_score = node.use and node.use[:2] == ("log_prob", distribution)
        # A density that is written out subtracts the mean from the sample.
        is_written_out = node.operation == "sub" and any(
            x.recorded is False and x.draws for x in node.operands
        )
        if is_score or is_written_out or node.has_unknown_parents:
            return True
        for each in (*node.operands, *node.parents, *node.possible_parents):
            if each not in seen and each.recorded is not False:
                seen.add(each)
                pending.append(each)
    return False


def check_draws(run: Run, loss: Tensor) -> None:
    """Refuse a loss that regularises a distribution, but cannot teach it what its samples earn.

    That is so if a term rests on a `sample()`, and no reward weights the `log_prob` of the sample.
    """
    terms = _terms(loss) if loss.draws else {}
    for draw in sorted(loss.draws, key=lambda each: each.site.line):
        owner = draw.distribution
        own = {x: x.use for x in terms if x.use and x.use.distribution is owner}
        others = [x for x in terms if x not in own]
        fed = [x for x in others if draw in x.draws]
        scores = [x for x, use in own.items() if use.method == "log_prob"]
        if not own or not fed or not all(own[x].is_at_own_draw for x in scores):
            continue
        # Beside a critic's raw output, a scalar weight is a temperature, and not a reward.
        has_critic = any(x.operation in ("nn.Linear", "linear") for x in fed)
        if (any(terms[x] for x in scores) and not has_critic) or _may_use_score(others, owner):
            continue
        run.refuse(
            "tensor-gradient",
            "sample: the loss rests on this sample, but no gradient flows through it to the "
            f"parameters of the {owner.cls.name}\n"
            "  use rsample(), or write sample().detach() if that is meant",
            notes=(f"the loss is differentiated at {run.site}",),
            site=draw.site,
        )
