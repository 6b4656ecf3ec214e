"""The two halves of a tensor: its type, a `Meta`, and its data and graph node, a `Value`."""

from __future__ import annotations

import math
from copy import copy
from dataclasses import replace
from functools import lru_cache
from itertools import count, repeat
from typing import TYPE_CHECKING, ClassVar, NoReturn
from weakref import WeakValueDictionary, ref

import numpy as np

from gradten._backend.protocol import Array, ArrayType, Backend
from gradten._core.autograd import Loan, MemoryClaim, Node
from gradten._lazy import lazy_attribute
from gradten._spec.kinds import CUDA, Device, Sparse
from gradten._spec.spec import Axis, Name, Spec
from gradten.errors import DryRunError, ShapeError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from gradten._core.aliases import Origin
    from gradten._tensor import Tensor

_MOST_DIMS = 64
"""NumPy's and CuPy's limit."""


def backend_of(device: Device) -> Backend:
    if isinstance(device, CUDA):
        from gradten._backend import cuda

        return cuda.backend(cuda.current_device() if device.index is None else device.index)
    from gradten._backend.cpu import BACKEND

    return BACKEND


def pin_device(device: object) -> object:
    """Give a bare "cuda" the current GPU's index, so that caches tell the GPUs apart."""
    if device is not None and isinstance(device, (str, CUDA)) and device == "cuda":
        from gradten._backend import cuda

        # Without a GPU, index 0 lets the operation go on to explain why there is none.
        return CUDA(cuda.current_device() if cuda.device_count() else 0)
    return device


class Form:
    """All of a type but its sizes. As with `Meta`, equal forms are one object."""

    def __init__(self, kinds: Spec, names: tuple[Name, ...]) -> None:
        if kinds.device is None:
            raise AssertionError(f"a rule left a run-time spec unchecked: {kinds}")
        if len(names) > _MOST_DIMS:
            raise ShapeError(f"a tensor has at most {_MOST_DIMS} dims, got {len(names)}")
        self.kinds = kinds.shaped(())
        self.spec_names = names
        self.names = tuple([str(name) if isinstance(name, str) else None for name in names])
        (self.dtype,) = kinds.dtype
        self.device: Device = kinds.device

    def with_shape(self, shape: tuple[int, ...]) -> Meta:
        key = self, shape
        return _METAS.get(key) or _METAS.setdefault(key, Meta(self, shape))

    @lazy_attribute
    def plain(self) -> Form:
        return _form_of(replace(self.kinds, gradient=False), (None,) * len(self.names))

    @lazy_attribute
    def with_gradient(self) -> Form:
        return _form_of(replace(self.kinds, gradient=True), self.spec_names)

    @lazy_attribute
    def without_gradient(self) -> Form:
        return _form_of(replace(self.kinds, gradient=False), self.spec_names)


class Meta:
    """A tensor's type at run time: a fully known `Spec`, with its parts ready for use.

    `meta_of` keeps one `Meta` for each spec, so caches can compare them by identity.
    """

    def __init__(self, form: Form, shape: tuple[int, ...]) -> None:
        self.form = form
        self.shape = shape
        self.names = form.names
        self.dtype = form.dtype
        self.device = form.device
        self.sparse = form.kinds.layout is Sparse
        self.requires_grad = bool(form.kinds.gradient)
        self.array_type = tuple.__new__(ArrayType, (shape, self.dtype.__name__))
        self.size = math.prod(shape)
        self.can_gain_gradient = self.dtype.is_inexact and not self.requires_grad

    @lazy_attribute
    def spec(self) -> Spec:
        return self.form.kinds.shaped(map(_axis, self.form.spec_names, self.shape))

    @lazy_attribute
    def backend(self) -> Backend:
        """The back end is looked up on first use, since a dry run's device need not exist."""
        return backend_of(self.device)

    def without_backend(self) -> Meta:
        """A copy from which a plan can be made on any machine, but never run."""
        twin = copy(self)
        vars(twin)["backend"] = _NullBackend()
        return twin

    @lazy_attribute
    def plain(self) -> Meta:
        """The type without names or a gradient, which tensors have in the backward pass."""
        return self.form.plain.with_shape(self.shape)

    @lazy_attribute
    def with_gradient(self) -> Meta:
        return self.form.with_gradient.with_shape(self.shape)

    @lazy_attribute
    def without_gradient(self) -> Meta:
        return self.form.without_gradient.with_shape(self.shape)


class _NullBackend:
    """A dry run's back end. Each attribute and each call gives the same object again."""

    def __getattr__(self, name: str) -> _NullBackend:
        return self

    def __call__(self, *arguments: object, **keywords: object) -> _NullBackend:
        return self


def no_data(sizing: bool = False) -> DryRunError:
    if sizing:
        return DryRunError(
            "the result's shape depends on values, and a dry run has none",
            remedy="use a form of fixed shape here, such as a mask with gt.where",
        )
    return DryRunError(
        "a tensor from gt.dry_run() has no values",
        remedy="only its type can be read; to get values, make it outside the block",
    )


class NoData:
    """The data of a tensor that was made in a dry run. Any use of it raises `DryRunError`."""

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise no_data()

    __getattr__ = __getitem__ = __array__ = __array_ufunc__ = __array_function__ = _refuse


_FORMS: WeakValueDictionary[tuple[object, ...], Form] = WeakValueDictionary()
_METAS: WeakValueDictionary[tuple[Form, tuple[int, ...]], Meta] = WeakValueDictionary()

_INTEGERS = int, np.integer
_axis = lru_cache(4096, typed=True)(Axis)


def _form_of(kinds: Spec, names: tuple[Name, ...]) -> Form:
    # The key has only built-in types, which are quick to hash. A sliced name equals a plain one.
    key = kinds.gradient, kinds.layout, str(kinds.device), kinds.dtype, names, *map(type, names)
    return _FORMS.get(key) or _FORMS.setdefault(key, Form(kinds, names))


def meta_of(spec: Spec) -> Meta:
    shape, names = [], []
    for item in spec.shape:
        # A step within an operation may have worked a size out from one of NumPy's integers.
        if not isinstance(item, Axis) or not isinstance(item.size, _INTEGERS):
            raise AssertionError(f"a rule left a run-time spec unchecked: {spec}")
        shape.append(int(item.size))
        names.append(item.name)
    return _form_of(spec, tuple(names)).with_shape(tuple(shape))


def unnamed_axes(shape: tuple[int, ...]) -> tuple[Axis, ...]:
    return tuple(map(_axis, repeat(None), shape))


next_version = count(1).__next__


class Value:
    """A tensor's data and its node in the graph. Tensors that differ only in names share one.

    A write uses the memory of `data` if nothing needs the old elements. Otherwise the value moves
    to new memory, and leaves the old to its other users: snapshots, NumPy arrays and graph nodes.

    The defaults are class attributes, since most values keep them and creation must be quick.
    """

    data: Array

    node: Node | None = None
    """Where gradients go. A result made under `no_grad` has none, nor has a frozen parameter."""

    leaf: Node | None = None
    """The node that holds `.grad`, if the tensor was created with a gradient."""

    retained: Node | None = None
    """The node that holds `.grad` after `retain_grad()`."""

    shared: bool = False
    """Whether a write must move to new memory even if no claim is held. See `share`."""

    graph_claim: MemoryClaim | None = None
    """The claim held by the graph nodes that have saved this value."""

    pin: MemoryClaim | None = None
    """The claim held by other values that use this memory, and must keep their elements."""

    borrowed: bool = False
    """Whether the memory is another value's. Both claims are then that value's `pin`."""

    counts_as_packed: bool = False
    """Whether a reshape is a view at any strides, since PyTorch's tensor would be contiguous."""

    had_gaps: bool = False
    """Whether this is a snapshot of a strided part, for which `contiguous()` gives a copy."""

    version: int = 0
    """A number that each write replaces. A view compares it to learn that it is stale."""

    root: Value | None = None
    """For a view, the value whose elements it shows."""

    origin: Origin | None = None
    """For a detached value or a `Copy`, the part of the tensor that it came from."""

    is_outdated: bool = False
    """Whether this was indexed from a snapshot whose origin had been written to by then."""

    twin: Value | None = None
    """The value behind `x.data`: it has no node, and always has this value's memory."""

    handles: dict[int, ref[Tensor]] | None = None
    """The tensors on this value or on its views, by address. See the module `handles`."""

    is_parameter: bool = False
    is_buffer: ClassVar[bool] = False

    stands_in: bool = False
    """Whether this is a parameter or a buffer only within a `functional_call`. No copy is one."""

    is_dropped: ClassVar[bool] = False
    """Whether this was saved under `checkpoint`, so that reading `data` computes it again."""

    label: str = ""
    """The longest path under which a module has listed this value, for messages."""

    def ensure_pin(self) -> MemoryClaim:
        """Return `pin`, made if need be. While it is held, writes leave this memory as it is."""
        # No call lies between the test and the assignment, so no other thread can run there.
        fresh = MemoryClaim()
        pin = self.pin = self.pin or fresh
        return pin

    def share(self) -> None:
        """Make every later write leave the present memory as it is."""
        self.shared = True
        if self.pin is not None:
            self.pin.pinned = True

    def lend(self, place: object = None) -> None:
        """Note that another library has the memory, which no other value may be using."""
        self.pin = self.graph_claim = Loan(place)
        self.shared = self.borrowed = False
        self.note_change()

    def is_writable(self, keep_saved: bool = False) -> bool:
        """Whether a write may use the memory of `data`.

        A write to a leaf may destroy elements that the graph has saved, unless `keep_saved` is set.
        """
        if isinstance(self.pin, Loan):
            return self.pin.writable
        if self.shared or (self.twin is not None and not self.twin.is_writable()):
            return False
        if self.pin is not None and self._is_claimed("pin"):
            return False
        if self.graph_claim is None:
            return True
        if self.leaf is not None and not keep_saved:
            return not self.graph_claim.pinned
        return not self._is_claimed("graph_claim")

    def _is_claimed(self, attribute: str) -> bool:
        """Whether anything besides this value holds the claim in that attribute."""
        if getattr(self, attribute).pinned:
            return True
        claim = ref(getattr(self, attribute))
        setattr(self, attribute, None)
        setattr(self, attribute, claim())
        return claim() is not None

    def finish_write(self, writer: str) -> None:
        """Update the claims and the version, once `data` and `shared` are the new ones."""
        claim, pin = self.graph_claim, self.pin
        if claim is None and pin is None and self.twin is None:
            self.version, self.borrowed = next_version(), False
            return
        if claim is not None and claim is not pin and self.leaf is not None:
            claim.writer = writer
        if not (isinstance(pin, Loan) and pin.writable):
            self.graph_claim = self.pin = None
            self.borrowed = False
        self.note_change()

    def note_change(self, version: int | None = None) -> None:
        """Tell the views and the twin that `data` or `node` has changed."""
        self.version = next_version() if version is None else version
        if (twin := self.twin) is not None:
            if self.borrowed:
                self.share()  # The twin may outlive this value, and with it the claim.
            twin.data, twin.shared, twin.version = self.data, False, self.version
            twin.counts_as_packed = self.counts_as_packed
            twin.graph_claim = twin.pin = self.pin if isinstance(self.pin, Loan) else None

    def set_node(self, node: Node | None) -> None:
        """Give the value another node. A `.grad` from `retain_grad()` moves to that node."""
        if (old := self.retained) is not None and node is not None and node is not old:
            node.keeps_grad, node.grad, old.keeps_grad = old.keeps_grad, old.grad, False
            self.retained = node
        self.node = node


def role_of(value: Value) -> type[Value]:
    """The class for a copy of `value`: a buffer stays one, and a view does not."""
    return type(value) if value.is_buffer and not value.stands_in else Value


class Handle:
    """The base class of `Tensor`. Operations use it, since `Tensor` itself imports them."""

    __slots__ = ("__weakref__", "_meta", "_value")
    _meta: Meta
    _value: Value

    _concrete: ClassVar[type[Tensor]]
    """`Tensor`, once that class exists."""


def is_tensor(value: object) -> TypeIs[Tensor]:
    return isinstance(value, Handle)
