"""`autograd.Function`. A call follows `forward`, and holds `backward` to the arguments."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from gradten._checker import attributes, calls, escaping, expressions, functions, sequences
from gradten._checker.classes import Class, Instance
from gradten._checker.containers import List
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import gradients, hooks, kinds
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Guard, Run, Stop
from gradten._checker.values import Items, Many, OneOf, Opaque, Value, options_of
from gradten._rules.custom import fits_argument, wrong_gradient_count
from gradten._spec import dtypes
from gradten._spec.printing import show
from gradten.errors import TensorError

_FUNCTION = "gradten.autograd.Function"
_CONTEXT = "gradten.autograd.function.FunctionCtx"
_CONSTANTS = "<constants>"


def _storing(field: str) -> object:
    return lambda run, ctx, *tensors: run.heap.set(ctx, field, tensors)


def _make_context_class(run: Run) -> Class:
    members = {
        "save_for_backward": _storing("saved_tensors"),
        "mark_non_differentiable": _storing(_CONSTANTS),
        "mark_dirty": lambda run, ctx, *tensors: escaping.escape(run, tensors),
        "set_materialize_grads": lambda run, ctx, value: None,
        "__getattr__": lambda run, ctx, name: Opaque(label=name),
    }
    return table.library_class(_CONTEXT, members, takes_unknowns=True)


def _apply(run: Run, cls: object, /, *given: object, **named: object) -> object:
    forward = attributes.load(run, cls, "forward") if isinstance(cls, Class) else None
    context = table.lookup(run, _CONTEXT)
    if not (isinstance(cls, Class) and isinstance(context, Class)):
        return NotImplemented
    if not isinstance(forward, functions.Function):
        return calls.call_unknown(run, given, named, f"{cls.name}.forward is not followed")
    ctx = Instance(run, context)
    run.heap.set(ctx, "saved_tensors", ())
    setup = cls.lookup(run, "setup_context")
    inputs = _by_position(run, forward, setup is MISSING, given, named)
    needs = tuple(map(partial(_needs_gradient, run), inputs))
    run.heap.set(ctx, "needs_input_grad", needs)
    with run.in_mode(gradients.RECORDING, False):
        returned = calls.call(run, forward, (ctx,) * (setup is MISSING) + given, named)
        if setup is not MISSING:
            calls.call(run, attributes.load(run, cls, "setup_context"), (ctx, inputs, returned))
    # `backward` may run a pass of its own through a function or a module that it was given.
    if any(isinstance(x, Value) and not isinstance(x, Tensor | Opaque) for x in inputs):
        gradients.note_unknown_pass(run)
    backward = attributes.load(run, cls, "backward")
    if isinstance(backward, functions.Function):
        if any(need is not False for need in needs) and not isinstance(returned, Opaque | OneOf):
            _check_backward(run, cls, backward, ctx, inputs, returned)
        escaping.escape(run, backward)
    return _in_graph(run, cls, returned, inputs, run.heap.get(ctx, _CONSTANTS))


def _by_position(
    run: Run, forward: functions.Function, takes_ctx: bool, given: Items, named: dict[str, object]
) -> Items:
    """The arguments for which `backward` gives gradients."""
    if takes_ctx and not named:
        return given
    rest = [each.arg for each in forward.node.args.args][takes_ctx + len(given) :]
    values = {**forward.defaults, **named}
    if sequences.is_exact(given) and all(name in values for name in rest):
        return (*given, *(values[name] for name in rest))
    return (*given, *sequences.unknown_items(run))


def _needs_gradient(run: Run, value: object) -> object:
    if isinstance(value, Many):
        return replace(value, item=kinds.undecided())
    if isinstance(value, Tensor) and value.now(run).recorded is not None:
        return value.now(run).recorded
    is_plain = not isinstance(value, Tensor | OneOf | Opaque) or getattr(value, "kind", None)
    return False if is_plain else kinds.undecided()


def _in_graph(run: Run, cls: Class, result: object, inputs: Items, constants: object) -> object:
    """A result of `forward` as `apply` gives it."""
    if isinstance(result, tuple):
        return tuple(_in_graph(run, cls, each, inputs, constants) for each in result)
    if isinstance(result, Many):
        return replace(result, item=_in_graph(run, cls, result.item, inputs, constants))
    if isinstance(result, OneOf):
        return OneOf(tuple(_in_graph(run, cls, x, inputs, constants) for x in result.options))
    if isinstance(result, Instance):
        return calls.call_unknown(run, (result,), {}, f"{cls.name} returns it in a record")
    if not isinstance(result, Tensor):
        return result
    own = result.now(run)
    given = [x for item in inputs for x in options_of(getattr(item, "item", item))]
    tensors = tuple(x.now(run) for x in given if isinstance(x, Tensor))
    has_unknowns = any(isinstance(x, Opaque) and x.kind is None for x in given)
    marked = [x for each in options_of(constants) if isinstance(each, tuple) for x in each]
    is_constant = any(x is result for x in marked) or not own.made_spec.dtype & dtypes.INEXACT
    is_unsure = isinstance(constants, OneOf) or not sequences.is_exact(inputs)

    def combined(flags: list[bool | None]) -> bool | None:
        flag = True if True in flags else None if None in flags or has_unknowns else False
        return None if is_unsure else False if is_constant else flag

    made = Tensor(
        replace(own.made_spec, gradient=combined([x.made_spec.gradient for x in tensors])), own.why
    )
    mode, recorded = gradients.is_recording(run), combined([x.recorded for x in tensors])
    made.recorded = recorded if mode or recorded is False else mode
    made.operation, made.site, made.operands = cls.name, run.site, (own,)
    made.possible_parents, made.has_unknown_parents = tensors, has_unknowns
    made.is_waived = own.is_waived
    return made


def _check_backward(
    run: Run, cls: Class, backward: object, ctx: Instance, inputs: Items, returned: object
) -> None:
    results = returned if isinstance(returned, tuple) else (returned,)
    given = (ctx, *(hooks.gradient_like(run, each) for each in results))
    with (
        run.heap.trial(),
        run.guarded(Guard.UNDECIDED),
        run.in_mode(gradients.RECORDING, False),
        suppress(Stop),
    ):
        found = calls.call(run, backward, given)
        if isinstance(found, Tensor | tuple | List):
            shares = (found,) if isinstance(found, Tensor) else expressions.items_of(run, found)
            if sequences.is_exact(shares) and sequences.is_exact(inputs):
                _check_shares(run, cls.name, shares, inputs)


def _check_shares(run: Run, name: str, shares: Items, inputs: Items) -> None:
    if len(shares) < len(inputs) or any(isinstance(x, Tensor) for x in shares[len(inputs) :]):
        refusals.report(run, wrong_gradient_count(len(shares), len(inputs)).during(name))
        return
    for place, (share, x) in enumerate(zip(shares, inputs, strict=False)):
        if isinstance(share, Tensor) and isinstance(x, Tensor) and x.now(run).recorded is not False:
            wanted, found = (refusals.without_unnamed(each.spec(run)) for each in (x, share))
            try:
                fits_argument(wanted, found, f"argument {place}")
            except TensorError as error:
                shown = [(f"argument {place}", wanted), ("gradient", found)]
                operands = [(key, show(replace(spec, gradient=False))) for key, spec in shown]
                refusals.report(run, error.during(name, operands))


def _make_function_class(run: Run) -> Class:
    apply = functions.Native(f"{_FUNCTION}.apply", _apply, takes_options=True, takes_unknowns=True)
    members: dict[str, object] = dict.fromkeys(("forward", "backward"), Opaque())
    return table.library_class(
        _FUNCTION, members | {"apply": functions.Descriptor("classmethod", apply)}
    )


table.enter_per_run(_FUNCTION, _make_function_class)
table.enter_per_run("gradten.autograd.function.Function", lambda run: table.lookup(run, _FUNCTION))
table.enter_per_run(_CONTEXT, _make_context_class)
table.model("gradten.autograd.function.once_differentiable")(lambda run, fn: fn)
