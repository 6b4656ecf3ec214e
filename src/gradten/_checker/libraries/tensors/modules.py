"""`nn.Module`: calling one, finding its parts, and moving, converting or freezing all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from gradten._checker import (
    attributes,
    calls,
    containers,
    functions,
    integers,
    sequences,
)
from gradten._checker.classes import OPEN, Class, Instance
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import api, gradients, kinds, operations, strictness, writes
from gradten._checker.libraries.tensors.tensor import Role, Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, OneOf, Opaque
from gradten._spec import absent, dtypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.spec import UNCHECKED, Spec, join
from gradten._spec.unify import devices_clash
from gradten.errors import DeviceError, DTypeError, GradientError

NAME = "gradten.nn.Module"
PARTS = "<parts>"
"""The field of a container that holds its modules, in a list or a dict."""

HIDDEN = "<hidden>"
"""The field of a library's layer that stands for those of its parameters which have no rule."""

_MAX_LISTED = 64


def is_module(value: object) -> bool:
    return isinstance(value, Instance) and value.cls.derives_from(NAME)


class Walk:
    """The modules and tensors below a module, each once, with their dotted paths."""

    def __init__(self, run: Run, root: Instance, recurse: bool = True) -> None:
        self.run, self._recurse = run, recurse
        self.found: list[tuple[str | None, Instance | Tensor]] = [("", root)]
        """A path is `None` if it is not known, or if the entry stands for several."""
        self.is_complete = True
        self._seen = {id(root)}
        self._visit(root, "")

    def _visit(self, module: Instance, prefix: str | None) -> None:
        heap = self.run.heap
        self.is_complete &= not module.cls.is_open and heap.get(module, OPEN) is MISSING
        self._hold(heap.get(module, PARTS), prefix)
        for name, value in module.attributes(self.run).items():
            self._hold(value, _path(prefix, name))
        self._hold(heap.get(module, HIDDEN), None)

    def _hold(self, value: object, path: str | None) -> None:
        run = self.run
        if isinstance(value, Tensor | Instance | containers.List | containers.Dict):
            if id(value) in self._seen:
                return
            self._seen.add(id(value))
        if isinstance(value, Tensor) or (isinstance(value, Instance) and is_module(value)):
            self.found.append((path, value))
            if isinstance(value, Instance) and self._recurse:
                self._visit(value, path)
        elif isinstance(value, tuple | containers.List):
            for index, item in enumerate(value if isinstance(value, tuple) else value.get(run)):
                path = None if isinstance(item, Many) else path
                self._hold(item.item if isinstance(item, Many) else item, _path(path, index))
        elif isinstance(value, containers.Dict):
            for key, item in value.pairs(run).items():
                self._hold(item, _path(path, key))
            self._hold(value.rest(run), None)
        elif isinstance(value, OneOf):
            for option in value.options:
                self._hold(option, None)
        elif isinstance(value, Opaque) and value.kind is None:
            self.is_complete = False

    def modules(self) -> Iterator[Instance]:
        return (each for _, each in self.found if isinstance(each, Instance))

    def tensors(self) -> Iterator[tuple[str | None, Tensor]]:
        return ((path, each) for path, each in self.found if isinstance(each, Tensor))


def _path(prefix: str | None, key: object) -> str | None:
    return None if prefix is None else f"{prefix}.{key}" if prefix else str(key)


def role_of(run: Run, tensor: Tensor) -> Role | None:
    own = tensor.now(run)
    return own.role or ("parameter" if own.leaf else None)


def _listing(
    run: Run, walk: Walk, chosen: list[tuple[str | None, object]], is_named: bool
) -> object:
    items: list[object] = []
    for path, value in chosen:
        item = (Opaque(str) if path is None else path, value) if is_named else value
        items.append(Many(item, integers.some_int(run, 1)) if path is None else item)
    if not walk.is_complete:
        is_tensor = not any(isinstance(value, Instance) for _, value in chosen)
        unknown = Tensor(UNCHECKED) if is_tensor and chosen else Opaque(why=None)
        items += sequences.unknown_items(run, (Opaque(str), unknown) if is_named else unknown)
    return containers.Iterator(run, tuple(items))


def _state(
    role: Role, is_named: bool, run: Run, module: Instance, /, *given: object, **named: object
) -> object:
    recurse = named.get("recurse", given[-1] if given and not isinstance(given[-1], str) else True)
    walk = Walk(run, module, recurse is not False)
    prefix = named.get("prefix", given[0] if given and is_named else "")
    chosen: list[tuple[str | None, object]] = [
        (_path(prefix if isinstance(prefix, str) else None, path) if path else None, each)
        for path, each in walk.tensors()
        if role_of(run, each) == role
    ]
    if not chosen and not walk.is_complete:
        unknown = Tensor(UNCHECKED)
        return containers.Iterator(
            run, sequences.unknown_items(run, (Opaque(str), unknown) if is_named else unknown)
        )
    return _listing(run, walk, chosen, is_named)


def _submodules(
    recurse: bool, is_named: bool, run: Run, module: Instance, prefix: object = ""
) -> object:
    walk = Walk(run, module, recurse)
    chosen: list[tuple[str | None, object]] = [
        (path if prefix == "" else None, each)
        for path, each in walk.found[not recurse :]
        if isinstance(each, Instance)
    ]
    return _listing(run, walk, chosen, is_named)


def _call(run: Run, module: Instance, /, *given: object, **named: object) -> object:
    return calls.call(run, attributes.load(run, module, "forward"), given, named)


def _forward(run: Run, module: Instance, /, *given: object, **named: object) -> object:
    if not module.is_open(run):
        message = f"{module.cls.name} defines no forward method"
        run.refuse_if_certain("attr-defined", message, "NotImplementedError", "RuntimeError")
    return calls.call_unknown(
        run, given, named, f"the forward method of this {module.cls.name} is not known"
    )


def _train(run: Run, module: Instance, mode: object = True) -> object:
    walk = Walk(run, module)
    flag = mode if isinstance(mode, bool) else kinds.undecided()
    overrides = [
        each
        for each in list(walk.modules())[1:]
        if isinstance(each.cls.lookup(run, "train"), functions.Function)
    ]
    for each in walk.modules():
        # Only a class of the project reads the flag.
        if not each.cls.dotted_name or each is module:
            is_sure = not overrides and containers.OTHERS not in module.fields
            run.heap.set(each, "training", flag if is_sure else kinds.undecided())
    return module


def _set_recording(run: Run, module: Instance, requires_grad: object = True) -> object:
    for _, each in Walk(run, module).tensors():
        if role_of(run, each) == "parameter":
            writes.switch_recording(
                run, each, requires_grad if isinstance(requires_grad, bool) else None
            )
    return module


def _to(run: Run, module: Instance, /, *targets: object, **named: object) -> object:
    """As the run time does, ask a tensor of bools what the arguments would make of it."""
    probe = Tensor(Spec(False, Dense, None, dtypes.BOOLS, ()))
    if any(type(each) is OneOf for each in (*targets, *named.values())):
        return calls.call(run, functions.Native(NAME, _to), (module, *targets), named)
    converted = operations.call(run, "gradten.Tensor.to", (probe, *targets), named)
    spec = converted.made_spec if isinstance(converted, Tensor) else UNCHECKED
    moves = "device" in named or any(not isinstance(each, kinds.DTypeValue) for each in targets)
    for path, each in Walk(run, module).tensors():
        own = each.now(run)
        new = replace(own.made_spec, device=spec.device) if moves else own.made_spec
        if spec.dtype != dtypes.BOOLS and own.made_spec.dtype & dtypes.FLOATS:
            new = replace(
                new,
                dtype=spec.dtype & dtypes.FLOATS | own.made_spec.dtype - dtypes.FLOATS
                or dtypes.FLOATS,
            )
        if own.role:
            if new != own.made_spec:
                new = join([new, own.made_spec]) if containers.OTHERS in module.fields else new
                each.become(run, own.copy(new))
        elif path and own.recorded is False and not own.is_joined and not own.has_unknown_parents:
            _refuse_left_behind(run, path, own.made_spec, new)
    return module


def _refuse_left_behind(run: Run, path: str, old: Spec, new: Spec) -> None:
    moves = devices_clash(old.device, new.device)
    if moves or not old.dtype & new.dtype:
        place = f"on {old.device}" if moves else next(iter(old.dtype)).__name__
        error = (DeviceError if moves else DTypeError)(
            f"{path} is neither a parameter nor a buffer, and would stay {place}",
            remedy="wrap it in gt.buffer(...)",
        )
        refusals.report(run, error.during("to"))


def _apply(run: Run, module: Instance, fn: object) -> object:
    for each in reversed(list(Walk(run, module).modules())):
        calls.call(run, fn, (each,))
    return module


def _state_dict(run: Run, module: Instance) -> object:
    walk = Walk(run, module)
    pairs: dict[object, object] = {
        path: Tensor(replace(each.spec(run), gradient=False))
        for path, each in walk.tensors()
        if path and role_of(run, each) == "parameter"
    }
    return containers.Dict(run, pairs if len(pairs) <= _MAX_LISTED else {}, Tensor(UNCHECKED))


def _get_submodule(run: Run, module: Instance, target: object) -> object:
    found = [
        each
        for path, each in Walk(run, module).found
        if path == target and isinstance(each, Instance)
    ]
    return found[0] if found else NotImplemented


def store(run: Run, module: Instance, name: str, value: object) -> object:
    """What an attribute gets when it is assigned. A parameter or a buffer keeps its role."""
    old = run.heap.get(module, name)
    role = old.now(run).role if isinstance(old, Tensor) else None
    if not isinstance(value, Tensor) or role is None or role_of(run, value):
        return value
    own = value.now(run)
    if role == "buffer":
        kept = own.copy(replace(own.made_spec, gradient=False))
        kept.role, kept.recorded, kept.parents, kept.possible_parents = role, False, (), ()
        return kept
    if not (own.is_joined or own.has_unknown_parents or own.memory):
        error = GradientError(
            "a parameter would be replaced by a tensor that is not trained",
            remedy="write the values with .assign(...) or .data, or wrap them in gt.parameter(...)",
        )
        refusals.report(run, error.during(f"{module.cls.name}.{name}"))
    return value


def _constructed(run: Run, module: Instance) -> None:
    for name, value in module.attributes(run).items() if run.strict else ():
        own = value.now(run) if isinstance(value, Tensor) else None
        if (
            own
            and own.made_spec.dtype <= dtypes.FLOATS
            and own.site
            and not (own.role or own.leaf or own.parents)
            # An attribute that other methods assign holds what a call leaves for the next.
            and not run.project.is_assigned(name)
        ):
            message = (
                f"{module.cls.name}.{name} is neither a parameter nor a buffer, so it is not "
                "trained, moved or saved\n  wrap it in gt.parameter(...) or gt.buffer(...)"
            )
            strictness.report(run, message, own.site, "tensor-gradient")


def loosen(run: Run, module: Instance) -> Items:
    """Forget what `to`, `train` and `freeze` could have changed, and give the module's parts."""
    run.heap.set(module, "training", kinds.undecided())
    for _, each in Walk(run, module, recurse=False).tensors():
        own = each.now(run)
        if own.role:
            floats = dtypes.FLOATS if own.made_spec.dtype & dtypes.FLOATS else frozenset()
            new = own.after_write(may_gain_gradient=False)
            new.made_spec = replace(own.made_spec, device=None, dtype=own.made_spec.dtype | floats)
            new.recorded = None if own.role == "parameter" else False
            if (new.made_spec, new.recorded) != (own.made_spec, own.recorded) or own.knows_values:
                each.become(run, new)
    return (run.heap.get(module, PARTS),)


def _forget(run: Run, module: Instance) -> Items:
    """Unknown code may call the module's methods, but is taken to replace none of its layers."""
    if run.recorder and not run.proof:
        run.recorder.handed_out.update(module.cls.mro)
    gradients.note_unknown_pass(run)
    loosen(run, module)
    held: list[object] = list(Walk(run, module, recurse=False).modules())
    for name, value in module.attributes(run).items():
        is_changed = run.project.is_changed(name) and not isinstance(value, Tensor)
        is_own = name != "training" and not module.cls.dotted_name and not holds_model(run, value)
        if is_own and (is_changed or run.project.is_assigned(name)):
            held.append(value)
            run.heap.set(module, name, Opaque(label=name, why="unknown code may have changed it"))
    return tuple(held)


def holds_model(run: Run, value: object, depth: int = 0) -> bool:
    """Whether a value is, or holds, a module or a parameter."""
    if isinstance(value, containers.List | containers.Dict):
        value = value.get(run) if isinstance(value, containers.List) else value.column(run, 1)
    if isinstance(value, tuple | OneOf | Many):
        parts = (
            (value.item,)
            if isinstance(value, Many)
            else value
            if isinstance(value, tuple)
            else value.options
        )
        return depth < 4 and any(holds_model(run, part, depth + 1) for part in parts)
    return is_module(value) or (isinstance(value, Tensor) and value.role == "parameter")


def _checked(name: str, model: Callable[..., object]) -> Callable[..., object]:
    """A model that is called only if the arguments fit the method's signature."""

    def call(run: Run, module: object, /, *given: object, **named: object) -> object:
        if not isinstance(module, Instance):
            return NotImplemented
        return (
            model(run, module, *given, **named)
            if api.bind(run, f"{NAME}.{name}", given, named)
            else module
        )

    return call


def make_class(run: Run) -> Class:
    methods: dict[str, Callable[..., object]] = {
        "parameters": partial(_state, "parameter", False),
        "named_parameters": partial(_state, "parameter", True),
        "buffers": partial(_state, "buffer", False),
        "named_buffers": partial(_state, "buffer", True),
        "modules": partial(_submodules, True, False),
        "named_modules": partial(_submodules, True, True),
        "children": partial(_submodules, False, False),
        "named_children": partial(_submodules, False, True),
        "train": _train,
        "eval": lambda run, own: calls.call(run, own.attribute(run, "train"), (False,)),
        "requires_grad_": _set_recording,
        "freeze": lambda run, own: _set_recording(run, own, False),
        "unfreeze": _set_recording,
        "to": _to,
        "cpu": lambda run, own: _to(run, own, kinds.DeviceValue(CPU())),
        "cuda": lambda run, own, device=None: _to(run, own, "cuda"),
        "apply": _apply,
        "zero_grad": lambda run, own, set_to_none=True: None,
        "state_dict": _state_dict,
        "load_state_dict": lambda run, own, state_dict, strict=True: Opaque(),
        "get_submodule": _get_submodule,
        "add_module": lambda run, own, name, module: calls.call(
            run, table.lookup(run, "builtins.setattr"), (own, name, module)
        ),
        "extra_repr": lambda run, own: Opaque(str),
    }
    members: dict[str, object] = {name: _checked(name, model) for name, model in methods.items()}
    cls = table.library_class(NAME, members)
    hooks = {
        "<store>": store,
        "<remedy>": lambda run, own, name: absent.IN_MODULE.get(name),
        "<listed>": lambda run, own: own.cls.name,
        "<constructed>": _constructed,
        "<forget>": _forget,
        "<loosen>": loosen,
    }
    calling = {"__call__": _call, "forward": _forward, "__init__": lambda run, own: None}
    cls.fields |= table.library_class(NAME, {**hooks, **calling}, takes_unknowns=True).fields
    cls.fields["training"] = True
    cls.checks_methods = True
    return cls
