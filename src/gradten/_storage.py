"""The two halves of a tensor: its `Meta`, shared by all of its type, and its `Value`."""

from __future__ import annotations

import math
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NoReturn
from weakref import WeakValueDictionary

from gradten._spec.kinds import CUDA, Device, Sparse
from gradten._spec.spec import Axis, Spec
from gradten.backend.protocol import Array, ArrayType, Backend
from gradten.errors import DryRunError, ShapeError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from gradten._autograd import Node, Watch
    from gradten._tensor import Tensor

_MOST_DIMS = 64
"""NumPy's and CuPy's limit."""


def backend_of(device: Device) -> Backend:
    if isinstance(device, CUDA):
        from gradten.backend import cuda

        return cuda.backend(cuda.current_device() if device.index is None else device.index)
    from gradten.backend import cpu

    return cpu.BACKEND


def pin_device(device: object) -> object:
    """Give a bare "cuda" its index now, so that no cache outlives the current device."""
    if isinstance(device, str | CUDA) and device == "cuda":
        from gradten.backend import cuda

        # Without a GPU, the operation itself goes on to say why there is none.
        return CUDA(cuda.current_device() if cuda.device_count() else 0)
    return device


class Meta:
    """A fully known spec, unpacked. There is one per spec, so caches can key on identity."""

    def __init__(self, spec: Spec) -> None:
        axes = [item for item in spec.shape if isinstance(item, Axis)]
        self.spec = spec
        self.shape = tuple(axis.size for axis in axes if isinstance(axis.size, int))
        self.names = tuple(axis.name if isinstance(axis.name, str) else None for axis in axes)
        if len(self.shape) != len(spec.shape) or spec.device is None:
            raise AssertionError(f"a rule left a run-time spec unchecked: {spec}")
        if len(axes) > _MOST_DIMS:
            raise ShapeError(f"a tensor has at most {_MOST_DIMS} dims, got {len(axes)}")
        (self.dtype,) = spec.dtype
        self.device: Device = spec.device
        self.sparse = spec.layout is Sparse
        self.requires_grad = bool(spec.gradient)
        self.array_type = ArrayType(self.shape, self.dtype.__name__)
        self.size = math.prod(self.shape)

    @cached_property
    def backend(self) -> Backend:
        """Found on first use, since a dry run's device need not be there."""
        return backend_of(self.device)

    def without_backend(self) -> Meta:
        """A copy from which a plan can be made on any machine, but never run."""
        twin = copy(self)
        vars(twin)["backend"] = _Nothing()
        return twin

    @cached_property
    def plain(self) -> Meta:
        """Without names or a gradient, as tensors are during the backward pass."""
        return meta_of(replace(self.spec, gradient=False, shape=unnamed_axes(self.shape)))

    @cached_property
    def with_gradient(self) -> Meta:
        return meta_of(replace(self.spec, gradient=True))


class _Nothing:
    """A back end, and everything that one would be asked for."""

    def __getattr__(self, name: str) -> _Nothing:
        return self

    def __call__(self, *arguments: object, **keywords: object) -> _Nothing:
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
    """In the place of the data of a tensor that was made in a dry run. Any use of it fails."""

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise no_data()

    __getattr__ = __getitem__ = __array__ = __array_ufunc__ = __array_function__ = _refuse


_METAS: WeakValueDictionary[Spec, Meta] = WeakValueDictionary()


def meta_of(spec: Spec) -> Meta:
    return _METAS.get(spec) or _METAS.setdefault(spec, Meta(spec))


def unnamed_axes(shape: tuple[int, ...]) -> tuple[Axis, ...]:
    return tuple(Axis(None, size) for size in shape)


class Value:
    """A tensor's data and its place in the graph. Tensors that differ only in names share one.

    The defaults live on the class, since most values keep them and creation is on the hot path.
    """

    data: Array

    node: Node | None = None
    """Where gradients go. A result made under `no_grad` has none."""

    leaf: Node | None = None
    """The node that holds `.grad`."""

    shared: bool = False
    """Whether another value or an array may use the memory. Then a write takes new memory."""

    watch: Watch | None = None
    is_parameter: bool = False

    label: str = ""
    """The longest path under which a module has listed it, for messages."""

    def is_writable(self) -> bool:
        """Whether a write may use the memory of `data`."""
        return not self.shared and not (self.watch and self.watch.pinned)

    def overwritten_by(self, writer: str) -> None:
        """Tell the nodes that saved this value that it is gone."""
        if self.watch is not None:
            self.watch.writer = writer
            self.watch = None


class Handle:
    """What a tensor holds. `Tensor` is built from the operations, so they know it by this base."""

    __slots__ = ("__weakref__", "_meta", "_value")
    _meta: Meta
    _value: Value

    _concrete: ClassVar[type[Tensor]]


def is_tensor(value: object) -> TypeIs[Tensor]:
    return isinstance(value, Handle)
