"""`functional_call` and `stack_module_state`."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace

from gradten._checker import calls, containers, expressions, sequences
from gradten._checker.classes import Instance
from gradten._checker.heap import MISSING
from gradten._checker.libraries.table import model
from gradten._checker.libraries.tensors import layers, modules, nests, strictness
from gradten._checker.libraries.tensors.mapping import attempt, derived, guarded
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import MORE_KEYWORDS, Items, Keywords, Many, Opaque, Stored
from gradten._rules import transforms as rules
from gradten._rules.common.shapes import one_group
from gradten._spec import dtypes
from gradten._spec.spec import Axis, Spec, join

# The checker knows every attribute of these layers.
_WHOLLY_KNOWN = ("gradten.nn.Linear", "gradten.nn.Conv", "gradten.nn.LayerNorm")


def _given_state(run: Run, dicts: object) -> tuple[dict[object, object], list[object]]:
    """The tensors by path, and those whose paths are not known."""
    pairs: dict[object, object] = {}
    others: list[object] = []
    several = isinstance(dicts, tuple | containers.List)
    for each in expressions.items_of(run, dicts) if several else (dicts,):
        for entry in containers.entries_of(run, each):
            if isinstance(entry, tuple) and isinstance(entry[0], str):
                pairs[entry[0]] = entry[1]
            else:
                pair = entry.item if isinstance(entry, Many) else entry
                others.append(pair[1] if isinstance(pair, tuple) else Opaque())
    return pairs, others


def _lacks(run: Run, walk: modules.Walk, path: str) -> bool:
    """Whether the module is sure to hold nothing under `path`."""
    known = {name: each for name, each in walk.found if name is not None}
    if not walk.is_complete or walk.has_repeats or path in known:
        return False
    above = max((name for name in known if not name or path.startswith(f"{name}.")), key=len)
    owner, step = known[above], path[len(above) :].lstrip(".").partition(".")[0]
    if not isinstance(owner, Instance):
        return False
    if run.heap.get(owner, modules.PARTS) is not MISSING:
        return len(known) == len(walk.found)
    bases = [cls.dotted_name for cls in owner.cls.mro if cls.dotted_name not in ("", modules.NAME)]
    is_known = not bases or bases[0].startswith(_WHOLLY_KNOWN)
    return is_known and run.heap.get(owner, step) is MISSING


def _set_for_now(run: Run, undo: ExitStack, holder: Stored, key: str) -> None:
    undo.callback(run.heap.set, holder, key, run.heap.get(holder, key))


def _stand_in(run: Run, held: Tensor, sources: list[object], is_sure: bool) -> Tensor:
    """What `held` is during the call, in which it is one of the `sources`, or else itself."""
    own = held.now(run)
    tensors = [x.now(run) for x in sources if isinstance(x, Tensor)]
    specs = [x.made_spec for x in tensors] + ([] if is_sure else [own.made_spec])
    is_open = len(tensors) < len(sources)
    spec = join([*specs, *[Spec()] * is_open])
    if not is_sure or strictness.is_loose(spec):
        spec = spec.shaped(own.made_spec.shape)
    if own.made_spec.dtype <= dtypes.INEXACT and spec.dtype & dtypes.INEXACT:
        spec = replace(spec, dtype=spec.dtype & dtypes.INEXACT)
    if modules.role_of(run, held) == "parameter" and spec.dtype & dtypes.INEXACT:
        spec = replace(spec, gradient=True if spec.dtype <= dtypes.INEXACT else None)
    made = own.copy(spec)
    made.leaf, made.role, made.span, made.meaning = None, modules.role_of(run, held), None, None
    made.recorded = tensors[0].recorded if is_sure and not is_open else None
    made.parents, made.has_unknown_parents = (), is_open
    made.possible_parents = (*tensors, *([] if is_sure else [own]))
    return made


def _install(run: Run, undo: ExitStack, module: Instance, dicts: object, is_tied: bool) -> None:
    walk, (pairs, others) = modules.Walk(run, module), _given_state(run, dicts)
    paths = [path for path, _ in walk.tensors() if path]
    for path, x in pairs.items():
        if isinstance(path, str) and _lacks(run, walk, path):
            raise rules.unknown_path(module.cls.name, path, paths)
        if path not in paths:
            others.append(x)
    stand_ins = []
    for path, held in walk.tensors():
        if path in pairs:
            is_sure = is_tied or not walk.has_repeats
            stand_ins.append((path, held, _stand_in(run, held, [pairs[path]], is_sure)))
        elif others and modules.role_of(run, held):
            stand_ins.append((path, held, _stand_in(run, held, others, False)))
    for path, held, made in stand_ins:
        layer, old = held.layer, held.spec(run)
        if layer and path and made.made_spec.shape != old.shape:
            if layer.cls.dotted_name:
                name = layer.cls.name
                attempt(
                    run, "functional_call", rules.check_stand_in, path, made.made_spec, name, old
                )
            if not (_has_same_sizes(made.made_spec, old) or path.endswith("bias")):
                _set_for_now(run, undo, layer, layers.SETTINGS)
                layer.call_hook(run, "<store>", path.rpartition(".")[2], made)
        undo.callback(held.become, run, held.now(run))
        held.become(run, made)


def _has_same_sizes(a: Spec, b: Spec) -> bool:
    return [getattr(x, "size", x) for x in a.shape] == [getattr(x, "size", x) for x in b.shape]


def _arguments(run: Run, args: object, kwargs: object) -> tuple[Items, Keywords]:
    given = () if args is None else args if isinstance(args, tuple) else (args,)
    if isinstance(args, Opaque) and args.kind is None:
        given = sequences.unknown_items(run, args)
    named: Keywords = {}
    for entry in () if kwargs is None else containers.entries_of(run, kwargs):
        if isinstance(entry, tuple) and isinstance(entry[0], str):
            named[entry[0]] = entry[1]
        else:
            named[MORE_KEYWORDS] = Opaque()
    return given, named


@model("gradten.func.functional_call")
def _functional_call(
    run: Run,
    module: object,
    parameter_and_buffer_dicts: object,
    args: object = None,
    kwargs: object = None,
    *,
    tie_weights: object = True,
    strict: object = False,
) -> object:
    if not isinstance(module, Instance) or not modules.is_module(module):
        return NotImplemented

    def follow() -> object:
        with ExitStack() as undo:
            _install(run, undo, module, parameter_and_buffer_dicts, tie_weights is True)
            return calls.call(run, module, *_arguments(run, args, kwargs))

    return guarded(run, "functional_call", follow)


@model("gradten.func.stack_module_state")
def _stack_module_state(run: Run, models: object) -> object:
    items = expressions.items_of(run, models)
    first = sequences.at(run, items, 0) if items else None
    if not isinstance(first, Instance) or not modules.is_module(first):
        return NotImplemented
    axis = Axis(None, sequences.length(items))

    def stacked(x: Tensor) -> Tensor:
        spec = x.spec(run)
        made = derived(run, x, spec.shaped(one_group((axis, *spec.shape))))
        made.possible_parents = ()
        if made.recorded is not True:
            made.made_spec = replace(made.made_spec, gradient=made.recorded)
        if made.recorded is not False:
            made.leaf, made.role = made, "parameter"
        return made

    def state(method: str) -> object:
        found = containers.Dict(run, {})
        found.absorb(run, calls.call(run, first.attribute(run, method)))
        return nests.map_tensors(run, found, stacked)

    return state("named_parameters"), state("named_buffers")
