"""`nn.Module`: calling one, finding its parts, and moving, converting or freezing all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from gradten._checker import (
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
from gradten._checker.libraries.tensors import (
    api,
    gradients,
    hooks,
    kinds,
    operations,
    strictness,
    writes,
)
from gradten._checker.libraries.tensors.tensor import Role, Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, OneOf, Opaque
from gradten._rules.training import state as state_rules
from gradten._rules.training.state import AS_BUFFER
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.spec import UNCHECKED, Spec, join
from gradten._spec.unify import devices_clash
from gradten.errors import ArgumentError, DeviceError, DTypeError, GradientError

NAME = "gradten.nn.Module"
PARTS = "<parts>"
"""The field of a container that holds its modules, in a list or a dict."""

LABELS = "<labels>"
"""The field of a `Sequential` that maps the names of its modules to their places."""

HIDDEN = "<hidden>"
"""The field of a library's layer that stands for those of its parameters which have no rule."""

COMPUTES = "<computes>"
"""The field of a module whose weight is computed from parameters that are not all listed."""

_MAX_LISTED = 64
_VIEWS: dict[str, Role | None] = {
    "_modules": None,
    "_parameters": "parameter",
    "_buffers": "buffer",
}


def is_module(value: object) -> bool:
    return isinstance(value, Instance) and value.cls.derives_from(NAME)


class Walk:
    """The modules and tensors below a module, each once, with their dotted paths."""

    def __init__(self, run: Run, root: Instance, recurse: bool = True) -> None:
        self.run, self._recurse = run, recurse
        self.found: list[tuple[str | None, Instance | Tensor]] = [("", root)]
        """A path is `None` if it is not known, or if the entry stands for several."""
        self.is_complete = True
        self.has_repeats = False
        self._seen = {id(root)}
        self._visit(root, "")

    def _visit(self, module: Instance, prefix: str | None) -> None:
        heap = self.run.heap
        self.is_complete &= not module.cls.is_open and heap.get(module, OPEN) is MISSING
        self.is_complete &= heap.get(module, COMPUTES) is MISSING
        parts, labels = heap.get(module, PARTS), heap.get(module, LABELS)
        if isinstance(parts, containers.List) and isinstance(labels, dict):
            names = {place: name for name, place in labels.items()}
            is_exact = sequences.is_exact(items := parts.get(self.run))
            for place, item in enumerate(items):
                path = _path(prefix, names.get(place, place)) if is_exact else None
                self._hold(item.item if isinstance(item, Many) else item, path)
        else:
            self._hold(parts, prefix)
        for name, value in module.attributes(self.run).items():
            self._hold(value, _path(prefix, name))
        self._hold(heap.get(module, HIDDEN), None)

    def _hold(self, value: object, path: str | None) -> None:
        run = self.run
        if isinstance(value, Tensor | Instance | containers.List | containers.Dict):
            if id(value) in self._seen:
                self.has_repeats = True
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
    named |= zip(("prefix", "recurse", "remove_duplicate")[not is_named :], given, strict=False)
    walk = Walk(run, module, named.get("recurse") is not False)
    walk.is_complete &= named.get("remove_duplicate", True) is True
    prefix = named.get("prefix", "")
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
    recurse: bool,
    is_named: bool,
    run: Run,
    module: Instance,
    prefix: object = "",
    remove_duplicate: object = True,
) -> object:
    walk = Walk(run, module, recurse)
    walk.is_complete &= remove_duplicate is True
    # The checker does not know the layers within attention and transformers.
    searched = walk.modules() if recurse else [module]
    walk.is_complete &= not any(map(_has_inner_layers, searched))
    chosen: list[tuple[str | None, object]] = [
        (path if prefix == "" else None, each)
        for path, each in walk.found[not recurse :]
        if isinstance(each, Instance)
    ]
    return _listing(run, walk, chosen, is_named)


def _has_inner_layers(module: Instance) -> bool:
    composites = ("gradten.nn.MultiheadAttention", "gradten.nn.Transformer")
    return any(cls.dotted_name.startswith(composites) for cls in module.cls.mro)


def _call(run: Run, module: Instance, /, *given: object, **named: object) -> object:
    return hooks.call(run, module, given, named)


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
    named.pop("non_blocking", None)
    converted = operations.call(run, "gradten.Tensor.to", (probe, *targets), named)
    spec = converted.made_spec if isinstance(converted, Tensor) else UNCHECKED
    moves = "device" in named or any(not isinstance(each, kinds.DTypeValue) for each in targets)
    for path, each in Walk(run, module).tensors():
        own = each.now(run)
        new = replace(own.made_spec, device=spec.device) if moves else own.made_spec
        if spec.dtype != dtypes.BOOLS:
            wanted = spec.dtype & dtypes.INEXACT or dtypes.INEXACT
            new = replace(new, dtype=state_rules.converted(own.made_spec.dtype, wanted))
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
            remedy=AS_BUFFER,
        )
        refusals.report(run, error.during("to"))


def _apply(run: Run, module: Instance, fn: object) -> object:
    for each in reversed(list(Walk(run, module).modules())):
        calls.call(run, fn, (each,))
    return module


def _state_dict(run: Run, module: Instance, **options: object) -> object:
    if options:
        calls.call_unknown(run, (options.get("destination"),), {})
        return containers.Dict(run, {}, Tensor(UNCHECKED))
    walk = Walk(run, module)
    pairs: dict[object, object] = {
        path: Tensor(replace(each.spec(run), gradient=False))
        for path, each in walk.tensors()
        if path and role_of(run, each) == "parameter"
    }
    return containers.Dict(run, pairs if len(pairs) <= _MAX_LISTED else {}, Tensor(UNCHECKED))


def _load_state_dict(
    run: Run, module: Instance, state_dict: object, strict: object = True, assign: object = False
) -> object:
    for each in Walk(run, module).modules() if assign is not False else ():
        mode = run.heap.get(each, "training")
        loosen(run, each)
        run.heap.set(each, "training", mode)
    return Opaque()


def _get_member(run: Run, module: Instance, target: object) -> object:
    found = [each for path, each in Walk(run, module).found if path == target]
    return found[0] if found else NotImplemented


def _set_submodule(
    run: Run, own: Instance, target: object, module: object, strict: object = False
) -> object:
    above, _, name = target.rpartition(".") if isinstance(target, str) else (None, None, None)
    if above is not None and isinstance(parent := _get_member(run, own, above), Instance):
        return calls.call(run, parent.attribute(run, "add_module"), (name, module))
    forget_layers(run, own, module)
    return None


def forget_layers(run: Run, root: Instance, *others: object) -> None:
    """Any module below `root` may have been replaced."""
    for each in list(Walk(run, root).modules()):
        if run.heap.get(each, PARTS) is MISSING:
            others += tuple(each.forget_attributes(run))
    calls.call_unknown(run, (root, *others), {})


def _assign(run: Run, module: Instance, name: object, value: object) -> None:
    calls.call(run, table.lookup(run, "builtins.setattr"), (module, name, value))


def _register_parameter(run: Run, module: Instance, name: object, param: object) -> None:
    own = param.now(run) if isinstance(param, Tensor) else None
    if own and own.site and not (own.role or own.leaf or own.is_joined or own.has_unknown_parents):
        error = ArgumentError(
            "expected a parameter, got a tensor that is not trained",
            remedy="wrap a tensor in nn.Parameter(...)",
        )
        refusals.report(run, error.during("register_parameter"))
    _assign(run, module, name, param)


def _register_buffer(
    run: Run, module: Instance, name: object, tensor: object, persistent: object = True
) -> None:
    if isinstance(tensor, Tensor) and tensor.now(run).recorded is not False:
        tensor = tensor.now(run).copy(tensor.spec(run))
        tensor.role, tensor.leaf = "buffer", None
    elif tensor is not None:
        tensor = operations.call(run, "gradten.buffer", (tensor,), {})
    _assign(run, module, name, tensor)
    if isinstance(name, str):
        run.heap.set(module, f"<buffer {name}>", True)


def _hand_over(run: Run, module: object, /, *given: object, **named: object) -> object:
    return calls.call_unknown(run, given, named)


def _converting(name: str) -> Callable[[Run, Instance], object]:
    return lambda run, own: _to(run, own, kinds.DTYPES[name])


def store(run: Run, module: Instance, name: str, value: object) -> object:
    """What an attribute gets when it is assigned. A parameter or a buffer keeps its role."""
    old = run.heap.get(module, name)
    role = old.now(run).role if isinstance(old, Tensor) else None
    # A buffer stays one while it is `None`.
    if value is None and role == "buffer":
        run.heap.set(module, f"<buffer {name}>", True)
    elif role is None and run.heap.get(module, f"<buffer {name}>") is not MISSING:
        role = "buffer"
    if not isinstance(value, Tensor) or role is None or role_of(run, value):
        return value
    own = value.now(run)
    if role == "buffer":
        kept = own.copy(replace(own.made_spec, gradient=False))
        kept.role, kept.recorded, kept.parents, kept.possible_parents = role, False, (), ()
        return kept
    if run.heap.get(module, COMPUTES) is not MISSING:
        return old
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
            and own.made_spec.dtype <= dtypes.INEXACT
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
            dtype = state_rules.converted(own.made_spec.dtype, dtypes.INEXACT)
            new = own.after_write(may_gain_gradient=False)
            new.made_spec = replace(own.made_spec, device=None, dtype=dtype)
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
    held += hooks.held_by(run, module)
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


class _MembersByName(containers.Dict):
    """`_modules`, `_parameters` or `_buffers`. A write to it is an assignment to the module."""

    def __init__(self, role: Role | None, run: Run, module: Instance) -> None:
        walk = Walk(run, module, recurse=False)
        found = [
            (path, each)
            for path, each in walk.found[1:]
            if (role_of(run, each) == role is not None if isinstance(each, Tensor) else not role)
        ]
        is_whole = walk.is_complete and not walk.has_repeats and all(path for path, _ in found)
        pairs: dict[object, object] = {path: each for path, each in found if path}
        super().__init__(run, pairs, MISSING if is_whole else Opaque())
        self._module, self._role = module, role

    def put(self, run: Run, key: object, value: object) -> None:
        super().put(run, key, value)
        if self._role == "buffer" and value is not MISSING:
            _register_buffer(run, self._module, key, value)
        else:
            _assign(run, self._module, key, value)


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
        "load_state_dict": _load_state_dict,
        **dict.fromkeys(("get_submodule", "get_parameter", "get_buffer"), _get_member),
        "set_submodule": _set_submodule,
        "add_module": lambda run, own, name, module: _assign(run, own, name, module),
        "register_module": lambda run, own, name, module: calls.call(
            run, own.attribute(run, "add_module"), (name, module)
        ),
        "register_parameter": _register_parameter,
        "register_buffer": _register_buffer,
        "float": _converting("float32"),
        "double": _converting("float64"),
        "half": _converting("float16"),
        "bfloat16": _converting("bfloat16"),
        "type": lambda run, own, dst_type: _to(run, own, dtype=dst_type),
        **hooks.METHODS,
        "extra_repr": lambda run, own: Opaque(str),
    }
    members: dict[str, object] = {name: _checked(name, model) for name, model in methods.items()}
    cls = table.library_class(NAME, members)
    moments = {
        "<store>": store,
        "<listed>": lambda run, own: own.cls.name,
        "<constructed>": _constructed,
        "<forget>": _forget,
        "<loosen>": loosen,
    }
    calling = {"__call__": _call, "forward": _forward, "__init__": lambda run, own: None}
    cls.fields |= table.library_class(NAME, {**moments, **calling}, takes_unknowns=True).fields
    for name, kind in _VIEWS.items():
        view = functions.Native(f"{NAME}.{name}", partial(_MembersByName, kind))
        cls.fields[name] = functions.Descriptor("property", view)
    view = functions.Native(NAME, hooks.view)
    cls.fields |= dict.fromkeys(hooks.VIEWS, functions.Descriptor("property", view, view))
    for name in ("_register_load_state_dict_pre_hook", "_load_from_state_dict"):
        cls.fields[name] = functions.Native(name, _hand_over, True, True)
    cls.fields["_get_name"] = functions.Native(NAME, lambda run, own: own.cls.name)
    cls.fields["training"] = True
    cls.checks_methods = True
    return cls
