"""Hooks of modules and of tensors.

A module has a few *slots* for its forward hooks, which each call follows. A slot that is filled on
some paths only holds a hook that may run. The hooks of a backward pass always count as such.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gradten._checker import (
    attributes,
    calls,
    containers,
    escaping,
    expressions,
    functions,
    joining,
    loops,
    paths,
)
from gradten._checker.classes import Class, Instance
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import gradients
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.sources import may_return_true
from gradten._checker.values import (
    MORE_KEYWORDS,
    Items,
    Keywords,
    Many,
    Opaque,
    Value,
    options_of,
)
from gradten._rules.training import hooks as rules
from gradten.errors import TensorError

_MOMENTS = {"before", "after", "before backward", "after backward"}
_HAS_HOOKS = "<has hooks>"
_SLOTS = tuple(f"<hook {place}>" for place in range(8))
_OVERFLOW = "<further hooks>"
"""The field that holds the hooks for which there is no slot, which are not followed."""

_HANDLE = "gradten.utils.hooks.RemovableHandle"
_PLACE = "<place>"
_WHY = "a hook that is not followed may have replaced it"


class _Place(Value):
    """Where a handle's hook is. Once the checker loses track of it, the hook may be removed."""

    def __init__(self, module: Instance, slot: str, entry: object) -> None:
        self.module, self.slot, self.entry = module, slot, entry

    def forget(self, run: Run) -> Items:
        held = run.heap.get(self.module, self.slot)
        run.heap.set(self.module, self.slot, joining.join_all(run, [held, MISSING]))
        return ()

    def join(self, other: object, joiner: joining.Joiner) -> object:
        is_same = isinstance(other, _Place) and other.module is self.module
        return self if is_same and getattr(other, "slot", None) == self.slot else NotImplemented


def _remove(run: Run, handle: Instance, *_: object) -> None:
    place = run.heap.get(handle, _PLACE)
    if (
        isinstance(place, _Place)
        and containers.OTHERS not in handle.fields
        and run.heap.get(place.module, place.slot) is place.entry
    ):
        place.module.change(run, place.slot, MISSING)
    else:
        escaping.escape(run, place)


def _make_handle_class(run: Run) -> Class:
    members: dict[str, object] = {
        "__init__": lambda run, own, hooks_dict: calls.call_unknown(run, (hooks_dict,), {}),
        "id": Opaque(int),
        "remove": _remove,
        "__enter__": lambda run, own: own,
        "__exit__": _remove,
        "<forget>": lambda run, own: (run.heap.get(own, _PLACE),),
    }
    return table.library_class(_HANDLE, members)


table.enter_per_run(_HANDLE, _make_handle_class)


def _new_handle(run: Run, place: _Place | None = None) -> Instance:
    cls = table.lookup(run, _HANDLE)
    assert isinstance(cls, Class)
    handle = Instance(run, cls)
    run.heap.set(handle, _PLACE, place)
    return handle


def register(
    moment: str,
    run: Run,
    module: Instance,
    hook: object,
    prepend: object = False,
    with_kwargs: object = False,
    always_call: object = False,
) -> object:
    used = [i for i, slot in enumerate(_SLOTS) if run.heap.get(module, slot) is not MISSING]
    free, entry = max(used, default=-1) + 1, (moment, with_kwargs, hook)
    run.heap.set(module, _HAS_HOOKS, True)
    if free == len(_SLOTS) or (used and prepend is not False):
        held = run.heap.get(module, _OVERFLOW)
        module.change(run, _OVERFLOW, joining.join_all(run, [held, hook]))
        return _new_handle(run)
    module.change(run, _SLOTS[free], entry)
    return _new_handle(run, _Place(module, _SLOTS[free], entry))


def _register_load_hook(run: Run, module: Instance, hook: object) -> object:
    escaping.escape(run, hook)
    return _new_handle(run)


METHODS: dict[str, Callable[..., object]] = {
    "register_forward_pre_hook": partial(register, "before"),
    "register_forward_hook": partial(register, "after"),
    "register_full_backward_pre_hook": partial(register, "before backward"),
    "register_full_backward_hook": partial(register, "after backward"),
    "register_backward_hook": partial(register, "after backward"),
    "register_load_state_dict_pre_hook": _register_load_hook,
}
VIEWS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def held_by(run: Run, module: Instance) -> Items:
    """The module's hooks, which code that calls the module runs too."""
    if run.heap.get(module, _HAS_HOOKS) is MISSING:
        return ()
    return tuple(run.heap.get(module, slot) for slot in (*_SLOTS, _OVERFLOW))


def view(run: Run, module: Instance, *_: object) -> object:
    """`_forward_hooks` or the like, through which the program may remove any hook."""
    escaping.escape(run, tuple(_Place(module, slot, None) for slot in _SLOTS))
    return Opaque()


def _may_replace(hook: object) -> bool:
    inner = getattr(hook, "function", hook)
    if not isinstance(inner, functions.Function):
        return True
    return not isinstance(inner.node.body, list) or may_return_true(inner.node)


def _perhaps(run: Run, follow: Callable[[], object], otherwise: object) -> object:
    """Follow a hook that may not run. It need not fit the calls during which it is removed."""
    with run.quietly():
        return paths.branch(run, [follow, lambda: otherwise])


def _through(
    run: Run, module: Instance, moment: str, value: object, step: Callable[..., object]
) -> object:
    """What the hooks of one moment make of `value`, each by `step(value, with_kwargs, hook)`."""
    for slot in _SLOTS:
        options = options_of(run.heap.get(module, slot))
        for entry in options:
            if entry is MISSING or (isinstance(entry, tuple) and entry[0] in _MOMENTS - {moment}):
                continue
            if not (isinstance(entry, tuple) and entry[0] == moment and type(entry[1]) is bool):
                value = _unfollowed(run, entry, value)
            elif len(options) == 1:
                value = step(value, *entry[1:])
            else:
                value = _perhaps(run, partial(step, value, *entry[1:]), value)
    for hook in options_of(run.heap.get(module, _OVERFLOW)):
        value = value if hook is MISSING else _unfollowed(run, hook, value)
    return value


def _unfollowed(run: Run, hook: object, value: object) -> object:
    escaping.escape(run, (hook, value))
    return Opaque(why=_WHY) if _may_replace(hook) else value


def _unless_none(run: Run, result: object, default: object) -> object:
    options = options_of(paths.narrowed(run, result))
    return joining.join_all(run, [default if each is None else each for each in options])


def call(run: Run, module: Instance, given: Items, named: Keywords) -> object:
    """Call a module, with its hooks."""
    _forget_stray(run)
    if run.heap.get(module, _HAS_HOOKS) is MISSING:
        return calls.call(run, attributes.load(run, module, "forward"), given, named)
    keywords = functions.keywords_to_dict(run, dict(named))

    def before(pair: object, with_kwargs: bool, hook: object) -> object:
        args, kwargs = pair if isinstance(pair, tuple) and len(pair) == 2 else (Opaque(), Opaque())
        if with_kwargs:
            return _unless_none(run, calls.call(run, hook, (module, args, kwargs)), pair)
        results = options_of(_unless_none(run, calls.call(run, hook, (module, args)), args))
        packed = [x if isinstance(x, tuple | Opaque) else (x,) for x in results]
        return joining.join_all(run, packed), kwargs

    pair = _through(run, module, "before", (given, keywords), before)
    args, kwargs = pair if isinstance(pair, tuple) and len(pair) == 2 else (pair, pair)
    given = args if isinstance(args, tuple) else expressions.items_of(run, args)
    result = calls.call(run, attributes.load(run, module, "forward"), given, _keywords(run, kwargs))

    def after(output: object, with_kwargs: bool, hook: object) -> object:
        arguments = (module, given, *[kwargs] * with_kwargs, output)
        return _unless_none(run, calls.call(run, hook, arguments), output)

    result = _through(run, module, "after", result, after)
    if gradients.is_recording(run) is not False:
        _await_module_pass(run, module, given, result if isinstance(result, tuple) else (result,))
    return result


def _keywords(run: Run, kwargs: object) -> Keywords:
    if not isinstance(kwargs, containers.Dict):
        return {MORE_KEYWORDS: Opaque(why=_WHY)}
    named = {str(key): containers.sure(value) for key, value in kwargs.pairs(run).items()}
    return named if kwargs.rest(run) is MISSING else {**named, MORE_KEYWORDS: kwargs.rest(run)}


def _lasting_list(run: Run) -> containers.List:
    with run.heap.permanent():
        made = containers.List(run, ())
    made.born = 0
    return made


def _make_waiting(run: Run) -> tuple[containers.List, containers.List]:
    """The calls that a backward pass may make: those for leaves, and those for one graph."""
    return _lasting_list(run), _lasting_list(run)


def note_unknown_call(run: Run, method: str, arguments: Items) -> None:
    """A hook that is put on an unknown module or tensor may run at any later call or pass."""
    if method in METHODS or method == "register_hook":
        for hook in arguments[:1]:
            run.state(_lasting_list).append(run, hook)
    else:
        _forget_stray(run)


def _forget_stray(run: Run) -> None:
    if stray := run.state(_lasting_list).get(run):
        escaping.escape(run, stray)


def gradient_like(run: Run, value: object) -> object:
    """The gradient that a backward pass has for a value."""
    if isinstance(value, Many):
        return replace(value, item=gradient_like(run, value.item))
    if isinstance(value, Tensor):
        return Tensor(replace(value.spec(run), gradient=False), value.now(run).why)
    return Opaque(why=getattr(value, "why", None))


def _await_module_pass(run: Run, module: Instance, inputs: Items, outputs: Items) -> None:
    grad_input, grad_output = (tuple(gradient_like(run, x) for x in xs) for xs in (inputs, outputs))
    for slot in _SLOTS:
        for entry in options_of(run.heap.get(module, slot)):
            if isinstance(entry, tuple) and entry[0] in ("before backward", "after backward"):
                given = (grad_input,) * (entry[0] == "after backward") + (grad_output,)
                run.state(_make_waiting)[1].append(run, (entry[2], (module, *given)))


def add_to_tensor(name: str, run: Run, own: Tensor, hook: object) -> object:
    if own.now(run).recorded is False:
        refusals.report(run, rules.no_gradient().during(name, [("tensor", own.describe(run))]))
    given = gradient_like(run, own) if name == "register_hook" else own
    if isinstance(given, Tensor) and given is not own:
        with run.heap.trial():
            _check_replacement(run, given, hook)
    run.state(_make_waiting)[own.now(run).leaf is None].append(run, (hook, (given,)))
    return _new_handle(run)


def _check_replacement(run: Run, gradient: Tensor, hook: object) -> None:
    """The hook runs later, and may read what is not there yet. So only its result is judged."""
    result = _perhaps(run, lambda: calls.call(run, hook, (gradient,)), None)
    for returned in [each for each in options_of(result) if isinstance(each, Tensor)]:
        wanted, found = (refusals.without_unnamed(x.spec(run)) for x in (gradient, returned))
        try:
            rules.require_like(wanted, found, "the hook returned")
        except TensorError as error:
            shown = [("gradient", gradient.describe(run)), ("returned", returned.describe(run))]
            refusals.report(run, error.during("register_hook", shown))


def run_pass(run: Run, retains: bool | None) -> None:
    """Follow the hooks that a backward pass may call."""

    def follow(waiting: object) -> None:
        hook, given = waiting if isinstance(waiting, tuple) else (waiting, None)
        if isinstance(given, tuple):
            _perhaps(run, lambda: calls.call(run, hook, given), None)
        else:
            escaping.escape(run, hook)

    _forget_stray(run)
    on_leaves, on_graph = run.state(_make_waiting)
    if waiting := on_graph.get(run) + on_leaves.get(run):
        if retains is False:
            on_graph.set(run, ())
        with run.in_mode(gradients.RECORDING, False):
            loops.for_each(run, waiting, follow)


def note_unknown_pass(run: Run) -> None:
    """Code that is not followed may have called any hook of a backward pass."""
    waiting = [item for each in run.state(_make_waiting) for item in each.get(run)]
    if waiting and not run.modes.get(_HAS_HOOKS):
        items = [item.item if isinstance(item, Many) else item for item in waiting]
        with run.in_mode(_HAS_HOOKS, True):
            escaping.escape(run, tuple(x[0] if isinstance(x, tuple) else x for x in items))
