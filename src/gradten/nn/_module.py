"""`Module`: a callable that owns parameters, buffers and other modules."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from reprlib import recursive_repr
from types import MappingProxyType, MemberDescriptorType
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, Protocol, Self, TypeVar

import gradten as gt
from gradten._core.boundary import during, public, trim
from gradten._core.dispatch import require_tensor
from gradten._core.interception import AnnouncedCall, any_interceptor
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import DeviceLike
from gradten._ops.training import gradients, state, state_dicts
from gradten._rules.common.values import as_flag
from gradten._rules.training.state import AS_BUFFER, after_conversion
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, DeviceError, DTypeError, GradientError, TensorError
from gradten.nn._checked_methods import check_methods
from gradten.nn._hooks import HookMethods, call_with_hooks
from gradten.nn._members import MembersByName, MemberView, replace_member
from gradten.nn._printing import show_arguments, show_module
from gradten.nn._searching import (
    after_load_hooks,
    descendants,
    distinct_tensors,
    is_buffer,
    is_module,
    is_parameter,
    locate_member,
    members_of,
    own_members,
    state_dict_entries,
    tensors_by_path,
)
from gradten.nn._subclassing import class_statement_frame, finish_class, wrap_constructor

_P = ParamSpec("_P")
_R = TypeVar("_R", covariant=True)


_NN_FOLDER = os.path.dirname(sys._getframe().f_code.co_filename)


class _Forward(Protocol[_P, _R]):
    def forward(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...


class Module(HookMethods):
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
    # The class itself once `finish_class` has run. A flag would be inherited by subclasses.
    _finished_class: ClassVar[type | None] = None
    # The names of buffers that are `None` at present, and whether each is persistent.
    _empty_buffers: Mapping[str, bool] = MappingProxyType({})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        frame = class_statement_frame(sys._getframe(1))
        if os.path.dirname(frame.f_code.co_filename) == _NN_FOLDER:
            cls._library_class = cls._finished_class = cls
            return
        scope = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
        cls._unread_scope = None if check_methods(cls, scope) else scope
        wrap_constructor(cls)

    if TYPE_CHECKING:
        # Code calls a `type[Module]`, such as `norm_layer`, with the arguments of some subclass.
        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

        # mypy and pyright cannot see the names from `register_buffer`. The checker can, and it
        # refuses a misspelt attribute.
        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...

    else:

        def __init__(self) -> None:
            """There is nothing to set up, so a subclass need not call this."""

        def __new__(cls, *args, **kwargs):
            if cls._finished_class is not cls:
                finish_class(cls, Module)
            return super().__new__(cls)

        def __setattr__(self, name, value):
            if value is None or is_tensor(value):
                value = _replacement_for(self, name, value)
            super().__setattr__(name, value)

        def __delattr__(self, name):
            super().__delattr__(name)
            _note_empty_buffer(self, name, None)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the module computes. A subclass gives it any signature."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward method")

    def __call__(self: _Forward[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        module: Any = self
        forward: Callable[..., _R]
        forward = partial(call_with_hooks, self) if module._registered_hooks else self.forward
        try:
            if any_interceptor:
                with AnnouncedCall(self, {**dict(enumerate(args)), **kwargs}) as call:
                    return call.set_result(forward(*args, **kwargs))
            return forward(*args, **kwargs)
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
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each trainable tensor once, under its dotted path, in the order of definition.

        Tensors made with `requires_grad=True` are included, and so are frozen parameters. With
        `remove_duplicate=False`, a tied tensor comes under each of its paths.

        >>> [name for name, _ in gt.nn.Sequential(gt.nn.Linear(2, 3)).named_parameters()]
        ['0.weight', '0.bias']
        """
        return distinct_tensors(self, state.is_trainable, prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each trainable tensor once. Without `recurse`, those of submodules are left out."""
        return (x for _, x in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, under its dotted path."""
        return distinct_tensors(self, state.is_buffer, prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (x for _, x in self.named_buffers(recurse=recurse))

    @public
    def state_dict(
        self,
        *,
        destination: dict[str, Tensor] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Tensor]:
        """The current values of the parameters and buffers, under each of their dotted paths.

        Later training does not change the result: a tensor is copied just before it is overwritten.
        With `keep_vars`, the entries are the module's own tensors. They are added to `destination`.

        >>> list(gt.nn.Linear(2, 3).state_dict())
        ['weight', 'bias']
        """
        entries = state_dict_entries(self, prefix, ())
        result = {} if destination is None else destination
        result.update(entries if keep_vars else state_dicts.snapshot(entries))
        return result

    @public
    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True, assign: bool = False
    ) -> state_dicts.IncompatibleKeys:
        """Copy these values into the parameters and buffers.

        If any entries do not fit, the error lists them all, and nothing changes. Tensors keep their
        identity, device and dtype. With `strict=False`, missing and unexpected keys are returned
        instead of refused. With `assign=True`, each tensor takes the device and dtype of its entry.

        >>> gt.nn.Linear(2, 3).load_state_dict({"bias": gt.zeros(3)}, strict=False)
        IncompatibleKeys(missing_keys=['weight'], unexpected_keys=[])
        """
        state_dict = after_load_hooks(self, state_dict, strict)
        targets = dict(state_dict_entries(self, "", ()))
        owner = type(self).__name__
        return state_dicts.load_into(owner, targets, state_dict, strict=strict, assign=assign)

    def named_modules(
        self, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module, then each one below it once, under its dotted path."""
        found = descendants(self, prefix, set(), remove_duplicate)
        return ((path, m) for path, m in found if isinstance(m, Module))

    def modules(self) -> Iterator[Module]:
        """This module, then each one below it once."""
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each module that this one holds itself, once, with its name."""
        found: dict[int, tuple[str, Module]] = {}
        for name, member in members_of(self):
            if isinstance(member, Module):
                found.setdefault(id(member), (name, member))
        return iter(found.values())

    def children(self) -> Iterator[Module]:
        """Each module that this one holds itself, once."""
        return (module for _, module in self.named_children())

    def get_submodule(self, target: str) -> Any:
        """The module under a dotted path, as `named_modules` spells it."""
        return locate_member(self, target, "submodule", is_module)[2] if target else self

    @public
    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` under a dotted path. With `strict`, another module must be there already."""
        require_module(module, "set_submodule")
        try:
            parent, label, _ = locate_member(self, target, "submodule", is_module)
        except AttributeError:
            above, _, label = target.rpartition(".")
            parent = self.get_submodule(above)
            if strict or getattr(parent, label, None) is not None:
                raise
            parent.add_module(label, module)
        else:
            with during("set_submodule"):
                replace_member(parent, label, module)

    def get_parameter(self, target: str) -> Tensor:
        """The parameter under a dotted path, as `named_parameters` spells it."""
        found: Tensor = locate_member(self, target, "parameter", is_parameter)[2]
        return found

    def get_buffer(self, target: str) -> Tensor:
        """The buffer under a dotted path, as `named_buffers` spells it."""
        found: Tensor = locate_member(self, target, "buffer", is_buffer)[2]
        return found

    @public
    def add_module(self, name: str, module: Module | None) -> None:
        """Hold `module` under `name`, in place of any that had the name."""
        _check_name(name, "add_module")
        if module is not None:
            require_module(module, "add_module")
        setattr(self, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """`add_module` under another name."""
        self.add_module(name, module)

    @public
    def register_parameter(self, name: str, param: Tensor | None) -> None:
        """Hold a parameter, or `None`, under `name`. Assigning the attribute does the same."""
        _check_name(name, "register_parameter")
        if param is not None and not is_parameter(param):
            kind = "a tensor that is not trained" if is_tensor(param) else type(param).__name__
            raise ArgumentError(
                f"expected a parameter, got {kind}", remedy="wrap a tensor in nn.Parameter(...)"
            ).during("register_parameter")
        setattr(self, name, param)

    @public
    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Hold the values of `tensor` under `name`, as state that is moved but not trained.

        A tensor that is assigned to the attribute later is a buffer too, even after `None`. With
        `persistent=False`, the buffer is left out of `state_dict`.

        >>> layer = gt.nn.ReLU()
        >>> layer.register_buffer("steps", gt.zeros(()))
        >>> list(layer.state_dict())
        ['steps']
        """
        _check_name(name, "register_buffer")
        with during("register_buffer"):
            as_flag("persistent", persistent)
            if is_parameter(old := vars(self).get(name)) or isinstance(old, Module):
                raise ArgumentError(f"{name!r} is in use", remedy="delete that attribute first")
            if tensor is not None:
                require_tensor(tensor, "tensor")
        # A buffer of another module stays tied to it.
        if tensor is not None and not (
            state.is_buffer(tensor) and state.is_persistent(tensor) == persistent
        ):
            tensor = state.as_buffer(tensor, persistent)
        setattr(self, name, tensor)
        _note_empty_buffer(self, name, persistent if tensor is None else None)

    _modules = MemberView(lambda self: MembersByName(self, partial(own_members, self, is_module)))
    _parameters = MemberView(
        lambda self: MembersByName(self, partial(own_members, self, is_parameter))
    )
    _buffers = MemberView(
        lambda self: MembersByName(self, partial(own_members, self, is_buffer), _store_buffer)
    )

    def _get_name(self) -> str:
        return type(self).__name__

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
        *targets: gt.DType | DeviceLike | Tensor,
        dtype: gt.DType | None = None,
        device: DeviceLike | None = None,
        non_blocking: bool = False,
    ) -> Self:
        """Move the parameters and buffers to a device, or convert the floats among them, in place.

        A complex tensor stays complex, in double precision for float64 and else in single.

        If one conversion fails, no tensor changes. It is an error if the module holds a plain
        tensor (no parameter or buffer) that would be left behind on the old device or dtype.

        >>> gt.nn.Linear(2, 3).to(gt.float64).weight.dtype
        gradten.float64
        """
        dtype, device = _parse_destination(targets, dtype, device)
        changes: list[tuple[Tensor, dict[str, Any]]] = []
        for path, x in tensors_by_path(self):
            moves = device is not None and x.device != device
            wanted = x.dtype if dtype is None else after_conversion(x.dtype, dtype)
            converts = wanted is not x.dtype
            if not (moves or converts):
                continue
            if state.is_marked(x):
                changes.append((x, {"device": device, "dtype": wanted if converts else None}))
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

    def float(self) -> Self:
        """`to(gt.float32)`."""
        return self.to(gt.float32)

    def double(self) -> Self:
        """`to(gt.float64)`."""
        return self.to(gt.float64)

    def bfloat16(self) -> Self:
        """`to(gt.bfloat16)`."""
        return self.to(gt.bfloat16)

    if not TYPE_CHECKING:
        # Modules often have attributes of these names, which a type checker would then refuse.

        def half(self) -> Self:
            """`to(gt.float16)`."""
            return self.to(gt.float16)

        def type(self, dst_type: gt.DType) -> Self:
            """`to(dst_type)`. Buffers of integers and bools stay as they are."""
            return self.to(dtype=dst_type)

    def extra_repr(self) -> str:
        """What `repr` shows before the submodules: for a layer, the arguments that it was given."""
        return show_arguments(self)

    @recursive_repr("...")
    def __repr__(self) -> str:
        return show_module(self, members_of(self))


# The helpers below are functions, since methods could clash with a subclass's private attributes.


def require_module(value: object, operation: str) -> None:
    if not isinstance(value, Module):
        raise ArgumentError(f"expected a module, got {type(value).__name__}").during(operation)


def check_key(key: object, operation: str) -> None:
    """Refuse what cannot be one step of a dotted path."""
    if not isinstance(key, str) or not key or "." in key:
        reason = f"a key must be a non-empty string without a dot, got {key!r}"
        raise ArgumentError(reason).during(operation)


def _check_name(name: str, operation: str) -> None:
    """Refuse a name for a member that would hide a method."""
    check_key(name, operation)
    if hasattr(Module, name):
        raise ArgumentError(f"every module has {name!r} already").during(operation)


def _store_buffer(module: Module, name: str, tensor: Tensor | None) -> None:
    if is_buffer(vars(module).get(name)) or name in module._empty_buffers:
        setattr(module, name, tensor)
    else:
        module.register_buffer(name, tensor)


def _parse_destination(
    targets: tuple[gt.DType | DeviceLike | Tensor, ...],
    dtype: gt.DType | None,
    device: DeviceLike | None,
) -> tuple[gt.DType | None, DeviceLike | None]:
    """The dtype and the device that are asked for, as `Tensor.to` reads them."""
    probe = gt.zeros(0, dtype=gt.bool).to(*targets, dtype=dtype, device=device)
    dtype_given = dtype is not None or any(isinstance(target, type | Tensor) for target in targets)
    device_given = device is not None or any(not isinstance(target, type) for target in targets)
    if dtype_given and not probe.dtype.is_inexact:
        raise DTypeError(f"a module takes a float dtype, got {probe.dtype.__name__}").during("to")
    return probe.dtype if dtype_given else None, probe.device if device_given else None


def _unconverted_error(path: str, x: Tensor, moves: bool) -> TensorError:
    error, place = (DeviceError, f"on {x.device}") if moves else (DTypeError, x.dtype.__name__)
    return error(
        f"{path} is neither a parameter nor a buffer, and would stay {place}",
        remedy="wrap it in gt.parameter(...)" if x._meta.requires_grad else AS_BUFFER,
    ).during("to", [(path, x._describe())])


def _replacement_for(module: Module, name: str, new: Tensor | None) -> Tensor | None:
    """What an attribute stores when it is assigned `new`. A buffer stays a buffer."""
    old = vars(module).get(name)
    persistent = module._empty_buffers.get(name)
    if is_tensor(old) and state.is_buffer(old):
        persistent = state.is_persistent(old)
    _note_empty_buffer(module, name, persistent if new is None else None)
    if new is None or state.is_marked(new) or state.is_trainable(new):
        return new
    if persistent is not None:
        return state.as_buffer(new, persistent)
    if is_tensor(old) and state.is_marked(old):
        raise GradientError(
            "a parameter would be replaced by a tensor that is not trained",
            remedy="write the values with .assign(...) or .data, or wrap them in gt.parameter(...)",
        ).during(f"{type(module).__name__}.{name}")
    return new


def _note_empty_buffer(module: Module, name: str, persistent: bool | None) -> None:
    """Remember that `name` is a buffer without a tensor, or with `None` that it is not."""
    if module._empty_buffers.get(name) != persistent:
        # The dict is replaced, since a shallow copy of the module shares it.
        merged = {**module._empty_buffers, name: persistent}
        vars(module)["_empty_buffers"] = {key: x for key, x in merged.items() if x is not None}
