"""`nn.utils` and `utils.checkpoint`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gradten._checker import attributes, calls, expressions, integers
from gradten._checker.classes import Instance
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import api, module_containers, modules
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, Opaque, silenced
from gradten._rules.common.selection import Undecided
from gradten._rules.layers import normalized_weights as rules
from gradten._spec import dtypes, sizes
from gradten._spec.kinds import Dense
from gradten._spec.spec import ANY_SHAPE, Axis, Spec, join
from gradten.errors import ArgumentError, TensorError

_UTILS = "gradten.nn.utils"
_CHECKPOINT = "gradten.utils.checkpoint.checkpoint"
_OPTIONS = ("use_reentrant", "preserve_rng_state", "determinism_check", "debug", "early_stop")


@table.model(_CHECKPOINT, takes_options=True, takes_unknowns=True)
def _checkpoint(run: Run, function: object, /, *given: object, **named: object) -> object:
    if isinstance(function, Many):
        return NotImplemented
    return calls.call(run, function, given, {k: x for k, x in named.items() if k not in _OPTIONS})


@table.model(f"{_CHECKPOINT}_sequential")
def _checkpoint_sequential(
    run: Run, functions: object, segments: object, input: object, *_: object, **__: object
) -> object:
    return module_containers.in_turn(run, expressions.items_of(run, functions), input)


@table.model(f"{_UTILS}.skip_init", takes_options=True, takes_unknowns=True)
def _skip_init(run: Run, module_cls: object, /, *given: object, **named: object) -> object:
    return calls.call(run, module_cls, given, named)


def _specs(run: Run, tensors: Items) -> list[Spec] | None:
    specs = [each.spec(run) for each in tensors if isinstance(each, Tensor)]
    return specs if specs and len(specs) == len(tensors) else None


def _total_size(run: Run, specs: list[Spec] | None) -> sizes.Size:
    total: sizes.Size = 0 if specs else None
    for spec in specs or ():
        total = sizes.add(total, sizes.product(getattr(x, "size", None) for x in spec.shape))
    return total


@table.model(f"{_UTILS}.parameters_to_vector")
def _parameters_to_vector(run: Run, parameters: object) -> object:
    items = expressions.items_of(run, parameters)
    specs = _specs(run, items)
    kinds = join([spec.shaped(()) for spec in specs]) if specs else Spec(dtype=dtypes.FLOATS)
    size = integers.as_size(run, integers.known_or_some(run, _total_size(run, specs)))
    return Tensor(replace(kinds, layout=Dense, shape=(Axis(None, size),)))


@table.model(f"{_UTILS}.vector_to_parameters")
def _vector_to_parameters(run: Run, vec: object, parameters: object) -> None:
    total = _total_size(run, _specs(run, expressions.items_of(run, parameters)))
    if isinstance(vec, Tensor) and isinstance(total, int):
        try:
            rules.require_vector_of(vec.spec(run), total)
        except TensorError as error:
            refusals.report(run, error.during("vector_to_parameters"))


def _stand_in(weight: Tensor, spec: Spec) -> Tensor:
    """One of the tensors from which a weight is computed. Passes reach it through the weight."""
    made = Tensor(spec)
    made.role, made.site = "parameter" if spec.gradient else "buffer", weight.site
    return made


def _normalize(dotted: str, run: Run, /, *given: object, **named: object) -> object:
    """The weight keeps its type and its place, and the module gains tensors of other names."""
    if (found := api.bind(run, dotted, given, named)) is None:
        return silenced()
    bound, operation = api.default_values(found[0]) | found[1], dotted.rpartition(".")[2]
    module, name = bound["module"], bound.get("name", bound.get("tensor_name"))
    if not isinstance(module, Instance):
        return module
    run.heap.set(module, modules.COMPUTES, True)
    weight = run.heap.get(module, name)
    if not (dotted.endswith(f"utils.{operation}") and isinstance(name, str)):
        run.heap.set(module, "parametrizations", Opaque(label="parametrizations"))
    try:
        if isinstance(name, str) and attributes.probe(run, module, name) in (MISSING, None):
            raise ArgumentError(f"{module.cls.name} has no parameter or buffer named {name!r}")
        if isinstance(weight, Tensor) and "parametrization" in bound:
            _parametrize(run, module, str(name), weight, bound)
        elif isinstance(weight, Tensor) and "dim" in bound:
            for suffix, spec in _parts(run, module, weight.spec(run), bound).items():
                if run.heap.get(module, "parametrizations") is MISSING:
                    run.heap.set(module, f"{name}_{suffix}", _stand_in(weight, spec))
    except TensorError as error:
        refusals.report(run, error.during(operation))
    return module


def _parts(run: Run, module: Instance, weight: Spec, bound: dict[str, object]) -> dict[str, Spec]:
    dim, is_spectral = bound["dim"], "eps" in bound
    vector = replace(weight, gradient=False, shape=(Axis(None, None),))
    lengths = weight.shaped(ANY_SHAPE)
    try:
        if isinstance(dim, int | str | None) and is_spectral:
            rules.spectral_axis(module.cls.name, weight, bound["n_power_iterations"], dim)
        elif isinstance(dim, int | str | None) and weight.rank is not None:
            lengths = rules.lengths(weight, rules.length_axis(weight, dim))
    except Undecided:
        pass
    return (
        {"orig": weight, "u": vector, "v": vector} if is_spectral else {"g": lengths, "v": weight}
    )


def _parametrize(
    run: Run, module: Instance, name: str, weight: Tensor, bound: dict[str, object]
) -> None:
    step = bound["parametrization"]
    has_inverse = attributes.probe(run, step, "right_inverse") is not MISSING
    result = None if has_inverse else calls.call(run, step, (weight,))
    calls.call_unknown(run, (step,), {})
    if isinstance(result, Tensor) and bound["unsafe"] is False:
        rules.require_same_type(*(refusals.without_unnamed(x.spec(run)) for x in (weight, result)))
    elif isinstance(result, Tensor):
        module.set(run, name, _stand_in(weight, replace(result.spec(run), gradient=True)))


def _restore(dotted: str, run: Run, /, *given: object, **named: object) -> object:
    found = api.bind(run, dotted, given, named)
    return silenced() if found is None else found[1]["module"]


for _name in (
    *("weight_norm", "spectral_norm", "parametrize.register_parametrization"),
    *("parametrizations.weight_norm", "parametrizations.spectral_norm"),
    "parametrizations.orthogonal",
):
    table.model(f"{_UTILS}.{_name}")(partial(_normalize, f"{_UTILS}.{_name}"))
for _name in ("remove_weight_norm", "remove_spectral_norm", "parametrize.remove_parametrizations"):
    table.model(f"{_UTILS}.{_name}")(partial(_restore, f"{_UTILS}.{_name}"))
