"""The class `Tensor`. Its attributes are defined here, and `methods.py` gathers its methods."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, Generic, overload

import numpy as np
from typing_extensions import TypeVar

from gradten._core import aliases
from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.dispatch import check
from gradten._core.storage import Handle
from gradten._core.type_aliases import Constant, DeviceLike, DimLike
from gradten._core.view_shortcuts import public_view
from gradten._ops.create.typed import construct
from gradten._ops.pointwise import comparison, complex_numbers
from gradten._ops.shape import size, transpose
from gradten._ops.training import gradients
from gradten._ops.write import assignment, set_data
from gradten._ops.write import requires_grad as tracking
from gradten._rules.convert.to_python import real_number, truth
from gradten._spec.dtypes import DType, float32
from gradten._spec.kinds import CUDA, Dense, Device, Layout, Sparse
from gradten._spec.printing import show
from gradten._tensor.methods import Methods
from gradten.errors import ArgumentError

_Gradient = TypeVar("_Gradient", covariant=True, default=Any)
_Layout = TypeVar("_Layout", covariant=True, default=Any)
_Device = TypeVar("_Device", covariant=True, default=Any)
_DType = TypeVar("_DType", covariant=True, default=Any)
_Shape = TypeVar("_Shape", covariant=True, default=Any)

_COMPARABLE = (Handle, int, float, complex, np.generic, np.ndarray, list)


class Tensor(Handle, Methods, Generic[_Gradient, _Layout, _Device, _DType, _Shape]):
    """An array whose gradient, layout, device, dtype and shape are in its type.

    Each of the five parameters defaults to unchecked. A write, such as `+=` or an item assignment,
    changes a tensor in place, and never changes its shape, dtype or device.

    As in PyTorch, calling the class makes a float32 tensor: zeros if the arguments are sizes, and
    otherwise the values of a list or an array. `gt.zeros` and `gt.tensor` say which is meant.
    """

    __slots__ = ()
    __module__ = "gradten"

    if TYPE_CHECKING:
        # For a type checker, `nn.Parameter` and `nn.Buffer` are this class under other names.
        def __init__(
            self,
            data: object = None,
            *sizes: int,
            requires_grad: bool = True,
            persistent: bool = True,
            device: DeviceLike | None = None,
        ) -> None: ...

    else:

        @public
        def __init__(self, *arguments: object, device: DeviceLike | None = None) -> None:
            made = construct("Tensor", arguments, float32, device)
            self._meta, self._value = made._meta, made._value

        def __class_getitem__(cls, parameters):
            from gradten._annotations.hints import typed_hint

            return typed_hint(super().__class_getitem__(parameters))

    @property
    def shape(self) -> tuple[int, ...]:
        """The dims' sizes."""
        return self._meta.shape

    @property
    def names(self) -> tuple[str | None, ...]:
        """The dims' names; `None` where a dim has none."""
        return self._meta.names

    @property
    def ndim(self) -> int:
        """The number of dims."""
        return len(self._meta.shape)

    @property
    def dtype(self) -> DType:
        return self._meta.dtype

    @property
    def device(self) -> Device:
        return self._meta.device

    @property
    def layout(self) -> Layout:
        return Sparse if self._meta.sparse else Dense

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor. Setting it does what `requires_grad_` does."""
        return aliases.has_gradient(self._value)

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        tracking.requires_grad_(self, requires_grad)

    @property
    def is_leaf(self) -> bool:
        """Whether the tensor is a constant or holds `.grad` itself, unlike a result in a graph."""
        return self._value.node is None or self._value.node is self._value.leaf

    @property
    @public
    def data(self) -> Constant:
        """A view of the whole tensor that has no gradient, so that a write to it is not recorded.

        Setting it moves the tensor to the elements of `values`. An earlier `.data` keeps the old.
        """
        return aliases.data_view(self)

    @data.setter
    @public
    def data(self, values: Tensor) -> None:
        set_data.set_data(self, values)

    @overload
    def size(self, dim: None = None) -> tuple[int, ...]: ...
    @overload
    def size(self, dim: DimLike) -> int: ...
    @public
    def size(self, dim: DimLike | None = None) -> tuple[int, ...] | int:
        """The size of one dim, by name or index, or of all.

        >>> gt.zeros(batch=2, seq=3).size("seq")
        3
        """
        if dim is None:
            return self._meta.shape
        return size.size_of(
            self._meta, dim if type(dim) is int or type(dim) is str else freeze(dim)
        )

    def dim(self) -> int:
        """The number of dims."""
        return len(self._meta.shape)

    def numel(self) -> int:
        """The number of elements."""
        return self._meta.size

    ndimension = dim
    nelement = numel

    @property
    def is_cuda(self) -> bool:
        """Whether the tensor is on a GPU."""
        return isinstance(self._meta.device, CUDA)

    @property
    def is_sparse(self) -> bool:
        """Whether only some elements are stored."""
        return self._meta.sparse

    @property
    @public_view
    def mT(self) -> Tensor:
        """The last two dims swapped."""
        return aliases.view(transpose.MATRIX_TRANSPOSE, (self,))

    @property
    @public_view
    def T(self) -> Tensor:
        """The transpose of a matrix."""
        return aliases.view(transpose.REVERSE_DIMS, (self,))

    @property
    @public_view
    def mH(self) -> Tensor:
        """The conjugate of `mT`."""
        swapped = aliases.view(transpose.MATRIX_TRANSPOSE, (self,))
        return swapped.conj() if self._meta.dtype.is_complex else swapped

    @property
    @public_view
    def H(self) -> Tensor:
        """The conjugate of `T`."""
        swapped = aliases.view(transpose.REVERSE_DIMS, (self,))
        return swapped.conj() if self._meta.dtype.is_complex else swapped

    @property
    @public
    def real(self) -> Tensor:
        """A view of the real parts. Setting it writes to them."""
        return complex_numbers.real(self)

    @real.setter
    @public
    def real(self, values: Tensor | float) -> None:
        assignment.set_part(self.real, values, "real")

    @property
    @public
    def imag(self) -> Tensor:
        """A view of a complex tensor's imaginary parts. Setting it writes to them."""
        return complex_numbers.imag(self)

    @imag.setter
    @public
    def imag(self, values: Tensor | float) -> None:
        assignment.set_part(self.imag, values, "imag")

    # The `Any` stands for `None`: a checker then demands no test before `x.grad.sum()`, and still
    # accepts one.
    @property
    def grad(self) -> Tensor | Any:
        """The sum of the gradients from each `backward()`, or `None` before the first.

        Set it to `None` to start afresh. It has a gradient only after `create_graph=True`.
        """
        value = self._value
        if value.leaf is None and value.node is not None and value.retained is None:
            warnings.warn(
                "the result of an operation holds a .grad only after retain_grad(); or use gt.grad",
                stacklevel=2,
            )
        return gradients.get_grad(self)

    @grad.setter
    @public
    def grad(self, gradient: Tensor | None) -> None:
        gradients.set_grad(self, gradient)

    @public
    def __eq__(self, other: Tensor | complex) -> Tensor:  # type: ignore[override]
        return comparison.eq(self, other) if isinstance(other, _COMPARABLE) else NotImplemented

    @public
    def __ne__(self, other: Tensor | complex) -> Tensor:  # type: ignore[override]
        return comparison.ne(self, other) if isinstance(other, _COMPARABLE) else NotImplemented

    def __hash__(self) -> int:
        return id(self)

    @public
    def __len__(self) -> int:
        if not self._meta.shape:
            raise ArgumentError("a 0-d tensor has no length").during("len", self._as_operand())
        return self._meta.shape[0]

    @public
    def __bool__(self) -> bool:
        if self._meta.size != 1:
            truth(self._meta.spec)
        return bool(self.item())

    @public
    def __float__(self) -> float:
        check(real_number, (self,))
        return float(self.item())

    @public
    def __complex__(self) -> complex:
        return complex(self.item())

    @public
    def __int__(self) -> int:
        check(real_number, (self,))
        return int(self.item())

    @public
    def __index__(self) -> int:
        if self._meta.dtype.is_inexact:
            raise ArgumentError("a float tensor is no index").during("index", self._as_operand())
        return int(self.item())

    @public
    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec else repr(self)

    @public
    def __repr__(self) -> str:
        from gradten._display import text

        return f"{self._describe()}\n{text.values(self)}"

    @public
    def _repr_html_(self) -> str:
        from gradten._display import page

        return page.render(self)

    def _describe(self) -> str:
        return show(self._meta.spec)

    def _as_operand(self) -> list[tuple[str, str]]:
        return [("tensor", self._describe())]


Handle._concrete = Tensor
