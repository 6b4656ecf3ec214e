"""`Module`: a callable that owns parameters, buffers and other modules."""

from __future__ import annotations

import inspect
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from reprlib import recursive_repr
from types import FrameType, MemberDescriptorType
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, Protocol, Self, TypeVar

import gradten as gt
from gradten._annotations.checked import record_sizes
from gradten._core.boundary import public, trim
from gradten._core.interception import AnnouncedCall, any_interceptor
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import DeviceLike
from gradten._ops.training import gradients, state, state_dicts
from gradten._spec.absent import IN_MODULE
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, DeviceError, DTypeError, GradientError, TensorError
from gradten.nn._absent import Absent
from gradten.nn._checked_methods import check_methods
from gradten.nn._printing import show_arguments, show_module

_P = ParamSpec("_P")
_R = TypeVar("_R", covariant=True)


_NN_FOLDER = os.path.dirname(sys._getframe().f_code.co_filename)


class _Forward(Protocol[_P, _R]):
    def forward(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...


class Module:
    """The base of models and layers. Calling one calls its `forward`.

    Its state is whatever its attributes hold, in lists, tuples, deques and dicts too. Each method
    with shapes in its signature is checked, as by `@gt.checked`.

    >>> class Pool(gt.nn.Module):
    ...     def forward(self, x: gt.Float[gt.Tensor, "n seq"]) -> gt.Float[gt.Tensor, "n"]:
    ...         return x.mean("seq")
    >>> Pool()(gt.zeros(batch=2, time=3)).names
    ('batch',)
    """

    training: bool = True
    """Whether layers such as `Dropout` act as in training. `train` and `eval` set it."""

    # The nearest class in the hierarchy that the library defines, such as `Linear`.
    _library_class: ClassVar[type] = object
    # The locals around the class statement, kept while an annotation cannot be evaluated yet.
    _unread_scope: ClassVar[dict[str, object] | None] = None
    # The class itself once `_finish_class` has run. A flag would be inherited by subclasses.
    _finished_class: ClassVar[type | None] = None

    def __init__(self) -> None:
        """There is nothing to set up, so a subclass need not call this."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        frame = _class_statement_frame(sys._getframe(1))
        if os.path.dirname(frame.f_code.co_filename) == _NN_FOLDER:
            cls._library_class = cls._finished_class = cls
            return
        scope = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
        cls._unread_scope = None if check_methods(cls, scope) else scope
        _wrap_constructor(cls)

    if not TYPE_CHECKING:
        # A type checker that saw `__setattr__` would allow assignments to any misspelt name.

        def __new__(cls, *args, **kwargs):
            if cls._finished_class is not cls:
                _finish_class(cls)
            return super().__new__(cls)

        def __setattr__(self, name, value):
            if is_tensor(value) and is_tensor(old := vars(self).get(name)):
                value = _replacement_for(old, value, f"{type(self).__name__}.{name}")
            super().__setattr__(name, value)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the module computes. A subclass gives it any signature."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward method")

    def __call__(self: _Forward[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            if any_interceptor:
                with AnnouncedCall(self, {**dict(enumerate(args)), **kwargs}) as call:
                    return call.set_result(self.forward(*args, **kwargs))
            return self.forward(*args, **kwargs)
        except TensorError as error:
            trim(error)
            raise

    def _own_attributes(self) -> Iterator[tuple[str, object]]:
        """Each slot and instance attribute with its value: where the state is searched for."""
        for cls in reversed(type(self).__mro__):
            if "__slots__" in vars(cls):
                for name, slot in vars(cls).items():
                    if isinstance(slot, MemberDescriptorType):
                        with suppress(AttributeError):
                            yield name, getattr(self, name)
        yield from list(vars(self).items())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each trainable tensor once, under its dotted path, in the order of definition.

        Tensors made with `requires_grad=True` are included, and so are frozen parameters.

        >>> [name for name, _ in gt.nn.Sequential(gt.nn.Linear(2, 3)).named_parameters()]
        ['0.weight', '0.bias']
        """
        return _distinct_tensors(self, state.is_trainable, prefix, recurse)

    def parameters(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each trainable tensor once. Without `recurse`, those of submodules are left out."""
        return (x for _, x in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each tensor from `gt.buffer` once, under its dotted path."""
        return _distinct_tensors(self, state.is_buffer, prefix, recurse)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each tensor from `gt.buffer` once."""
        return (x for _, x in self.named_buffers(recurse=recurse))

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The current values of the parameters and buffers, under each of their dotted paths.

        Later training does not change the result: a tensor is copied just before it is overwritten.

        >>> list(gt.nn.Linear(2, 3).state_dict())
        ['weight', 'bias']
        """
        return state_dicts.snapshot(_state_dict_entries(self, "", ()))

    @public
    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True
    ) -> state_dicts.IncompatibleKeys:
        """Copy these values into the parameters and buffers.

        If any entries do not fit, the error lists them all, and nothing changes. Tensors keep their
        identity, device and dtype. With `strict=False`, missing and unexpected keys are returned
        instead of refused.

        >>> gt.nn.Linear(2, 3).load_state_dict({"bias": gt.zeros(3)}, strict=False)
        IncompatibleKeys(missing_keys=['weight'], unexpected_keys=[])
        """
        targets = dict(_state_dict_entries(self, "", ()))
        return state_dicts.load_into(type(self).__name__, targets, state_dict, strict=strict)

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module, then each one below it once, under its dotted path."""
        return ((path, m) for path, m in _descendants(self, prefix, set()) if isinstance(m, Module))

    def modules(self) -> Iterator[Module]:
        """This module, then each one below it once."""
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each module that this one holds itself, once, with its name."""
        found: dict[int, tuple[str, Module]] = {}
        for name, member in _members(self):
            if isinstance(member, Module):
                found.setdefault(id(member), (name, member))
        return iter(found.values())

    def children(self) -> Iterator[Module]:
        """Each module that this one holds itself, once."""
        return (module for _, module in self.named_children())

    def get_submodule(self, target: str) -> Any:
        """The module under a dotted path, as `named_modules` spells it."""
        module = self
        rest = target
        while rest:
            # A member's name may contain dots, as `blocks.0` does for an item of a plain list.
            for label, member in _members(module):
                if isinstance(member, Module) and f"{rest}.".startswith(f"{label}."):
                    module, rest = member, rest[len(label) + 1 :]
                    break
            else:
                raise AttributeError(f"{type(self).__name__} has no submodule {target!r}")
        return module

    @public
    def add_module(self, name: str, module: Module) -> None:
        """Hold `module` under `name`, in place of any that had the name."""
        check_key(name, "add_module")
        require_module(module, "add_module")
        if hasattr(Module, name):
            raise ArgumentError(f"every module has {name!r} already").during("add_module")
        setattr(self, name, module)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` once on each module, children before their parent, as to initialise them."""
        seen: set[int] = set()

        def visit(module: Module) -> None:
            if id(module) not in seen:
                seen.add(id(module))
                for child in module.children():
                    visit(child)
                fn(module)

        visit(self)
        return self

    @public
    def train(self, mode: bool = True) -> Self:
        """Set `training` here and below. A subclass may override this to keep a part in `eval`."""
        if not isinstance(mode, bool):
            raise ArgumentError(f"mode must be True or False, got {mode!r}").during("train")
        attributes = vars(self)
        # `_switching` ends the recursion when a child refers back to its parent.
        if "_switching" not in attributes:
            attributes.update(training=mode, _switching=True)
            try:
                for child in self.children():
                    child.train(mode)
            finally:
                del attributes["_switching"]
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop each parameter's `.grad`, or with `set_to_none=False` fill it with zeros."""
        for x in self.parameters():
            gradients.clear_grad(x, set_to_none)

    @public
    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Start or stop recording gradients for each parameter. Each `.grad` stays as it is."""
        for x in self.parameters():
            x.requires_grad_(requires_grad)
        return self

    def freeze(self) -> Self:
        """`requires_grad_(False)`, which also drops each `.grad`.

        Gradients still pass through the module to its inputs.

        >>> layer, x = gt.nn.Linear(2, 1).freeze(), gt.ones(2, requires_grad=True)
        >>> layer(x).sum().backward()
        >>> layer.weight.grad is None, x.grad is None
        (True, False)
        """
        Module.zero_grad(self)
        return self.requires_grad_(False)

    def unfreeze(self) -> Self:
        """Undo `freeze`."""
        return self.requires_grad_(True)

    @public
    def to(
        self,
        *targets: gt.DType | DeviceLike,
        dtype: gt.DType | None = None,
        device: DeviceLike | None = None,
    ) -> Self:
        """Move the parameters and buffers to a device, or convert the floats among them, in place.

        If one conversion fails, no tensor changes. It is an error if the module holds a plain
        tensor (no parameter or buffer) that would be left behind on the old device or dtype.

        >>> gt.nn.Linear(2, 3).to(gt.float64).weight.dtype
        gradten.float64
        """
        dtype, device = _parse_destination(targets, dtype, device)
        changes: list[tuple[Tensor, dict[str, Any]]] = []
        for path, x in tensors_by_path(self):
            moves = device is not None and x.device != device
            converts = dtype is not None and x.dtype.is_floating_point and x.dtype is not dtype
            if not (moves or converts):
                continue
            if state.is_marked(x):
                changes.append((x, {"device": device, "dtype": dtype if converts else None}))
            elif state.is_trainable(x) or not x._meta.requires_grad:
                raise _unconverted_error(path, x, moves)
        state.convert_in_place(changes)
        return self

    def cpu(self) -> Self:
        """`to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: int | None = None) -> Self:
        """`to("cuda")`, or to the GPU with this index."""
        return self.to("cuda" if device is None else f"cuda:{device}")

    def extra_repr(self) -> str:
        """What `repr` shows before the submodules: for a layer, the arguments that it was given."""
        return show_arguments(self)

    @recursive_repr("...")
    def __repr__(self) -> str:
        return show_module(self, _members(self))


for _name in IN_MODULE:
    setattr(Module, _name, Absent(_name))

# The helpers below are functions, since methods could clash with a subclass's private attributes.

_SEARCHED_TYPES = (Module, Tensor, list, tuple, dict, deque, set, frozenset)


def require_module(value: object, operation: str) -> None:
    if not isinstance(value, Module):
        raise ArgumentError(f"expected a module, got {type(value).__name__}").during(operation)


def check_key(key: object, operation: str) -> None:
    """Refuse what cannot be one step of a dotted path."""
    if not isinstance(key, str) or not key or "." in key:
        reason = f"a key must be a non-empty string without a dot, got {key!r}"
        raise ArgumentError(reason).during(operation)


def _members(module: Module) -> Iterator[tuple[str, Module | Tensor]]:
    """The modules and tensors that `module` holds itself."""
    for name, value in module._own_attributes():
        if isinstance(value, _SEARCHED_TYPES):
            yield from _find_members(name, value, ())


def _descendants(
    module: Module, prefix: str, seen: set[int]
) -> Iterator[tuple[str, Module | Tensor]]:
    """Walk the modules and tensors depth first. A module whose id is in `seen` is skipped."""
    seen.add(id(module))
    yield prefix, module
    for name, member in _members(module):
        path = f"{prefix}.{name}" if prefix else name
        if not isinstance(member, Module):
            yield path, member
        elif id(member) not in seen:
            yield from _descendants(member, path, seen)


def tensors_by_path(
    module: Module, prefix: str = "", recurse: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """Each tensor under each of its paths."""
    skipped = set() if recurse else {id(child) for child in module.children()}
    return ((path, x) for path, x in _descendants(module, prefix, skipped) if is_tensor(x))


def _distinct_tensors(
    module: Module, wanted: Callable[[Tensor], bool], prefix: str, recurse: bool
) -> Iterator[tuple[str, Tensor]]:
    """Each `wanted` tensor once, under its first path, which is recorded for messages."""
    found: dict[int, tuple[str, Tensor]] = {}
    for path, x in tensors_by_path(module, prefix, recurse):
        if wanted(x):
            state.note_path(x, found.setdefault(state.identity(x), (path, x))[0])
    return iter(found.values())


def _state_dict_entries(
    module: Module, prefix: str, above: tuple[int, ...]
) -> Iterator[tuple[str, Tensor]]:
    """What a state dict holds. A module that is held twice comes twice, as in PyTorch."""
    above = (*above, id(module))
    for name, member in _members(module):
        if not isinstance(member, Module):
            if state.is_persistent(member):
                yield prefix + name, member
        elif id(member) not in above:
            yield from _state_dict_entries(member, f"{prefix}{name}.", above)


def _find_members(
    path: str, value: Any, within: tuple[int, ...]
) -> Iterator[tuple[str, Module | Tensor]]:
    """Search an attribute's value. `within` has the ids of the containers around it."""
    if isinstance(value, Module | Tensor):
        yield path, value
    elif isinstance(value, set | frozenset):
        if any(isinstance(x, Module) or (is_tensor(x) and state.is_marked(x)) for x in value):
            raise ArgumentError(
                f"{path} holds a layer or a parameter in a set, whose order differs between runs",
                remedy="use a list or a dict, so that the state can be saved and loaded",
            )
    elif id(value) not in within:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if isinstance(item, _SEARCHED_TYPES):
                yield from _find_members(f"{path}.{key}", item, (*within, id(value)))


def _parse_destination(
    targets: tuple[gt.DType | DeviceLike, ...], dtype: gt.DType | None, device: DeviceLike | None
) -> tuple[gt.DType | None, DeviceLike | None]:
    """The dtype and the device that are asked for, as `Tensor.to` reads them."""
    probe = gt.zeros(0, dtype=gt.bool).to(*targets, dtype=dtype, device=device)
    dtype_given = dtype is not None or any(isinstance(target, type) for target in targets)
    device_given = device is not None or any(not isinstance(target, type) for target in targets)
    if dtype_given and not probe.dtype.is_floating_point:
        raise DTypeError(f"a module takes a float dtype, got {probe.dtype.__name__}").during("to")
    return probe.dtype if dtype_given else None, probe.device if device_given else None


def _unconverted_error(path: str, x: Tensor, moves: bool) -> TensorError:
    error, place = (DeviceError, f"on {x.device}") if moves else (DTypeError, x.dtype.__name__)
    return error(
        f"{path} is neither a parameter nor a buffer, and would stay {place}",
        remedy=f"wrap it in gt.{'parameter' if x._meta.requires_grad else 'buffer'}(...)",
    ).during("to", [(path, x._describe())])


def _replacement_for(old: Tensor, new: Tensor, label: str) -> Tensor:
    """What an attribute that holds `old` stores when assigned `new`. A buffer stays a buffer."""
    if not state.is_marked(old) or state.is_marked(new) or state.is_trainable(new):
        return new
    if state.is_buffer(old):
        return state.as_buffer(new, old)
    raise GradientError(
        "a parameter would be replaced by a tensor that is not trained",
        remedy="write the values with .assign(...) or .data, or wrap them in gt.parameter(...)",
    ).during(label)


def _class_statement_frame(frame: FrameType) -> FrameType:
    """Go up from a frame that is creating a class to the frame with its `class` statement."""
    while frame.f_code.co_name in ("__init_subclass__", "__new__") and frame.f_back:
        frame = frame.f_back
    return frame


def _finish_class(cls: type[Module]) -> None:
    """Repeat the work of `__init_subclass__` just before the first instance is made.

    By now `@dataclass` has added its `__init__`, and the names in annotations are defined.
    """
    for base in cls.__mro__:
        if issubclass(base, Module) and base is not Module and base._finished_class is not base:
            if base._unread_scope is not None:
                check_methods(base, base._unread_scope)
            _wrap_constructor(base)
            base._unread_scope, base._finished_class = None, base


def _wrap_constructor(cls: type[Module]) -> None:
    """Make `__init__` record its `Size` arguments, and refuse a tensor that would not train."""
    constructor = vars(cls).get("__init__")
    if constructor is None or hasattr(constructor, "_gradten_wrapped"):
        return
    recording = record_sizes(constructor)

    @public
    @wraps(constructor)
    def construct(self: Module, /, *arguments: object, **keywords: object) -> None:
        start = state.moment()
        recording(self, *arguments, **keywords)
        if inspect.getattr_static(type(self), "__init__") is construct:
            _refuse_unheld_leaves(self, start)

    vars(construct)["_gradten_wrapped"] = True
    type.__setattr__(cls, "__init__", construct)


def _refuse_unheld_leaves(module: Module, start: int) -> None:
    """Catch `self.w = 0.1 * gt.randn(3, requires_grad=True)`, whose leaf nobody holds."""
    for name, x in _members(module):
        if not is_tensor(x) or not x.requires_grad or state.is_trainable(x):
            continue
        if state.has_stray_leaf(x, start, [*module.parameters()]):
            raise GradientError(
                f"{name} is computed from a tensor that the module does not hold, "
                "so neither would be trained",
                remedy="call gt.parameter last, as in gt.parameter(0.1 * gt.randn(3))",
            ).during(type(module).__name__)
