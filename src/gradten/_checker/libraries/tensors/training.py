"""Batches, optimisers and the switches of a training run."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gradten._checker import calls, containers, expressions, functions, integers, sequences
from gradten._checker.classes import Class, Instance
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries.arrays import Array
from gradten._checker.libraries.contextlib_ import Body, Manager
from gradten._checker.libraries.table import model
from gradten._checker.libraries.tensors import (
    api,
    declared,
    gradients,
    kinds,
    modules,
    operations,
    writes,
)
from gradten._checker.libraries.tensors.applying import Application, Literally, spec_of_array
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, Opaque, silenced
from gradten._rules import data
from gradten._rules.common.values import Repeated
from gradten._rules.training.autocast import autocast
from gradten._rules.training.gradients import autograd_grad, gradient_of
from gradten._spec.sizes import Size, variable
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError

_PARAMETERS = "<parameters>"


class Loader(containers.View):
    """What `gt.data.batches` gives."""

    type_names = ("gradten.data.Batches", "collections.abc.Iterable")
    is_modelled = is_library_value = True
    is_sequence = False

    def attribute(self, run: Run, name: str) -> object:
        dotted = f"gradten.data.Batches.{name}"
        if api.is_property(dotted):
            return Opaque(int)
        return functions.Method(declared.member(dotted), self) if api.exists(dotted) else MISSING

    def subscript(self, run: Run, key: object) -> object:
        return NotImplemented

    def items(self, run: Run) -> Items:
        return tuple(map(sequences.another, super().items(run)))

    def forget(self, run: Run) -> Items:
        return ()


@model("gradten.data.batches", takes_unknowns=True)
def _batches(run: Run, /, *given: object, **named: object) -> object:
    if api.bind(run, "gradten.data.batches", given, named) is None:
        return silenced()
    sources = tuple(as_tensor(run, each, "batches") for each in given)
    last = integers.opaque_variable(run, 1, name="batch")
    values = {
        **named,
        "tensors": sources[0] if len(sources) == 1 else sources,
        "fresh": Literally(variable(last)),
    }
    call = Application(run, data.batches, values, {"batch_size": "int"})
    accepted = call.result()
    if accepted is None or not sequences.is_exact(sources):
        return silenced() if accepted is None else Loader("Batches", sequences.unknown_items(run))

    result = accepted.result
    assert isinstance(result, Repeated)

    def batch(rows: Size) -> object:
        specs = refusals.map_sizes(
            result.item, lambda size: integers.substitute(size, {last: rows})
        )
        made = tuple(
            batch_of(run, source, spec, "batches")
            for source, spec in zip(
                sources, specs if isinstance(specs, tuple) else (specs,), strict=True
            )
        )
        return made if len(made) > 1 else made[0]

    totals = [operations.size_along(run, each, named.get("dim", 0)) for each in sources]
    total = next((each for each in totals if isinstance(each, int)), None)
    size, drops = integers.as_size(run, named["batch_size"]), named.get("drop_last", False)
    if (
        isinstance(total, int)
        and isinstance(size, int)
        and isinstance(drops, bool)
        and not named.get("shard")
    ):
        full, rest = divmod(total, size)
        items = (
            *([Many(batch(size), full)] if full else []),
            *([batch(rest)] if rest and not drops else []),
        )
    elif drops is True or named.get("shard"):
        items = (Many(batch(variable(last)), integers.some_int(run, 1)),)
    else:
        items = (Many(batch(size), integers.some_int(run)), batch(variable(last)))
    return Loader("Batches", items)


def as_tensor(run: Run, source: object, operation: str) -> object:
    """The tensor that an array becomes. Any other value stays as it is."""
    if not isinstance(source, Array):
        return source
    made = Tensor(spec_of_array(source), "its array's shape is not known")
    made.span, made.site, made.operation = source.span(run), run.site, operation
    return made


def batch_of(run: Run, source: object, spec: Spec, operation: str) -> Tensor:
    """A tensor of type `spec` that is made of parts of `source`."""
    if not isinstance(source, Tensor):
        return Tensor(spec, getattr(source, "why", ""))
    own = source.now(run)
    made = Tensor(spec, own.why)
    made.recorded, made.possible_parents, made.has_unknown_parents = (
        own.recorded and None,
        (own,),
        False,
    )
    made.operation, made.site, made.operands = operation, run.site, (own,)
    # Every row is in some batch.
    made.span = own.span
    return made


class _Switch(Manager):
    """`no_grad()` or `enable_grad()`."""

    def __init__(self, is_on: bool | None) -> None:
        super().__init__(self._run_block)
        self._is_on = is_on

    def _run_block(self, run: Run, body: Body) -> None:
        with run.in_mode(gradients.RECORDING, self._is_on):
            body(None)

    def forget(self, run: Run) -> Items:
        for mode in (False, True) if self._is_on is None else (self._is_on,):
            run.heap.set(run.state(gradients.loose_switches), mode, True)
        return ()


def _switch(is_on: bool, run: Run, function: object = None) -> object:
    manager = _Switch(is_on)
    return manager if function is None else manager.call(run, (function,), {})


model("gradten.no_grad")(partial(_switch, False))
model("gradten.enable_grad")(partial(_switch, True))


@model("gradten.inference_mode", takes_unknowns=True)
def _inference_mode(run: Run, mode: object = True) -> object:
    if isinstance(mode, functions.Function):
        return _switch(False, run, mode)
    return _Switch(not mode if isinstance(mode, bool) else None)


@model("gradten.set_grad_enabled", takes_unknowns=True)
def _set_grad_enabled(run: Run, mode: object) -> object:
    """The call alone sets the mode, so the mode is no longer certain where the mode was another."""
    switch = _Switch(mode if isinstance(mode, bool) else None)
    switch.forget(run)
    return switch


def _autocast(name: str, run: Run, /, *given: object, **named: object) -> object:
    if found := api.bind(run, name, given, named):
        Application(run, autocast, {"enabled": found[1].get("enabled", True)}).result()
    return _plain_block(run)


for _name in ("gradten.autocast", "gradten.cuda.amp.autocast"):
    model(_name, takes_unknowns=True)(partial(_autocast, _name))
model("gradten.is_autocast_enabled", "gradten.jit.is_scripting", "gradten.jit.is_tracing")(
    lambda run, device_type=None: False
)
model(*(f"gradten.jit.{name}" for name in ("export", "ignore", "script", "unused")))(
    lambda run, obj: obj
)
model("gradten.jit.annotate", takes_unknowns=True)(lambda run, the_type, the_value: the_value)


@model("gradten.is_grad_enabled")
def _is_grad_enabled(run: Run) -> object:
    mode = gradients.is_recording(run)
    return kinds.undecided() if mode is None else mode


@model("gradten.dry_run", "gradten.detect_anomaly", "gradten.nn.skip_init")
def _plain_block(run: Run, enabled: object = True) -> object:
    return Manager(lambda run, body: body(None))


@model("gradten.autograd.grad", takes_unknowns=True)
def _autograd_grad(run: Run, /, *given: object, **named: object) -> object:
    found = api.bind(run, "gradten.autograd.grad", given, named)
    if found is None:
        return silenced()
    if found[1].get("is_grads_batched") not in (None, False):
        return Opaque(why=None)
    result = operations.grad(Application(run, autograd_grad, found[1]))
    return result if found[1].get("allow_unused") in (None, False) else Opaque(why=None)


@model("gradten.autograd.backward", takes_unknowns=True)
def _autograd_backward(run: Run, /, *given: object, **named: object) -> None:
    if found := api.bind(run, "gradten.autograd.backward", given, named):
        for each in sequences.leaves(_as_items(run, found[1]["tensors"])):
            if isinstance(each, Tensor):
                gradients.run_backward(run, each, None, "autograd.backward")
            else:
                gradients.note_unknown_pass(run)


def _as_items(run: Run, value: object) -> Items:
    return (value,) if isinstance(value, Tensor | Opaque) else expressions.items_of(run, value)


@model("gradten.vjp")
def _vjp(run: Run, func: object, inputs: object, v: object = None) -> object:
    given = (inputs,) if isinstance(inputs, Tensor) else expressions.items_of(run, inputs)
    specs = [each.spec(run) for each in given if isinstance(each, Tensor)]
    if len(specs) < len(given):
        return NotImplemented
    with run.in_mode(gradients.RECORDING, True):
        result = calls.call(
            run, func, tuple(Tensor(replace(spec, gradient=True)) for spec in specs)
        )
    slopes = tuple(Tensor(gradient_of(spec, False)) for spec in specs)
    value = (
        Tensor(replace(result.spec(run), gradient=False)) if isinstance(result, Tensor) else result
    )
    return value, slopes[0] if isinstance(inputs, Tensor) else slopes


@model("gradten.summary", takes_unknowns=True)
def _summary(
    run: Run, model: object, /, *inputs: object, depth: object = None, **named: object
) -> object:
    with run.heap.trial():
        calls.call(run, model, inputs, named)
    return Opaque()


def _parameters_in(run: Run, name: str, value: object) -> list[Tensor]:
    """The tensors that an optimiser is given, in a list, by name or in groups."""
    if isinstance(value, containers.Dict):
        value = containers.sure(value.lookup(run, "params"))
    if isinstance(value, Tensor | Opaque | str):
        return [value] if isinstance(value, Tensor) else []
    is_method = isinstance(value, functions.Method)
    if is_method or (
        isinstance(value, Instance) and modules.is_module(value) and not value.cls.dotted_name
    ):
        kind = "method" if is_method else expressions.describe(run, value)
        error = ArgumentError(
            f"expected parameters, got a {kind}", remedy="pass model.parameters()"
        )
        refusals.report(run, error.during(name))
        return []
    if not isinstance(value, tuple | containers.List | containers.Iterator | containers.View):
        return []
    items = expressions.items_of(run, value)
    return [x for item in sequences.leaves(items) for x in _parameters_in(run, name, item)]


def _new_optimizer(name: str, run: Run, own: object, /, *given: object, **named: object) -> object:
    declared.construct(name, run, own, *given, **named)
    source = given[0] if given else named.get("params")
    parameters = _parameters_in(run, name.rpartition(".")[2], source)
    if isinstance(own, Instance):
        run.heap.set(own, _PARAMETERS, tuple(parameters))
    return None


def _step(run: Run, own: object, /, closure: object = None, *, max_norm: object = None) -> object:
    parameters = run.heap.get(own, _PARAMETERS) if isinstance(own, Instance) else ()
    if run.strict and not run.proof and isinstance(own, Instance):
        for each in sequences.leaves(parameters):
            if isinstance(each, Tensor) and each.now(run).leaf:
                run.state(gradients.Trainables).optimised.setdefault(each, own.site)
    return None if closure is None else calls.call(run, closure)


def _parameter_groups(run: Run, own: object) -> object:
    """The program may unfreeze a parameter that it finds in a group."""
    parameters = run.heap.get(own, _PARAMETERS) if isinstance(own, Instance) else ()
    for each in sequences.leaves(parameters):
        if isinstance(each, Tensor) and each.now(run).recorded is False:
            writes.switch_recording(run, each, None)
    return Opaque()


def make_optimizer_class(run: Run, name: str) -> Class:
    groups = functions.Descriptor("property", functions.Native(name, _parameter_groups))
    return declared.make_class(
        run,
        name,
        {"__init__": partial(_new_optimizer, name), "step": _step, "param_groups": groups},
    )
