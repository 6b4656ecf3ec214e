"""`gt.parameter` and `gt.buffer` as the classes that PyTorch has for them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.dispatch import require_tensor
from gradten._core.storage import is_tensor
from gradten._ops.training import state
from gradten._rules.common.values import as_flag
from gradten._tensor import Tensor
from gradten.errors import ArgumentError

__all__ = ["Buffer", "Parameter"]


class _Role(type):
    """A parameter is an ordinary `Tensor` with a mark, and `isinstance` looks for that mark."""

    def __instancecheck__(cls, value: object) -> bool:
        mark = "is_parameter" if cls is Parameter else "is_buffer"
        return is_tensor(value) and bool(getattr(value._value, mark))


def _refuse_subclass(cls: type) -> NoReturn:
    raise ArgumentError(
        "a parameter or a buffer is a plain tensor, so the class takes no subclass",
        remedy="keep the extra data and methods in a module that holds the tensor",
    ).during(cls.__name__)


if TYPE_CHECKING:
    # With classes of their own, a checker would refuse `layer.weight` where a `Parameter` is due.
    Parameter = Tensor
    Buffer = Tensor
else:

    class Parameter(Tensor, metaclass=_Role):
        """A trainable tensor with the values of `data`, as from `gt.parameter`.

        With `requires_grad=False` it starts frozen, and may have any dtype.

        >>> weight = gt.nn.Parameter(gt.zeros(3), requires_grad=False)
        >>> isinstance(weight, gt.nn.Parameter), weight.requires_grad
        (True, False)
        """

        __slots__ = ()
        __init_subclass__ = _refuse_subclass

        def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
            """This gives the signature. Python never calls it, since `__new__` gives a `Tensor`."""

        @public
        def __new__(cls, data=None, requires_grad=True):
            data = gt.zeros(0) if data is None else data
            with during("nn.Parameter"):
                require_tensor(data, "data")
                as_flag("requires_grad", requires_grad)
            return gt.parameter(data) if requires_grad else state.frozen_parameter(data)

    class Buffer(Tensor, metaclass=_Role):
        """State that a module moves and saves but does not train, as from `gt.buffer`.

        >>> isinstance(gt.nn.Buffer(gt.zeros(3)), gt.nn.Buffer)
        True
        """

        __slots__ = ()
        __init_subclass__ = _refuse_subclass

        def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
            """This gives the signature. Python never calls it, since `__new__` gives a `Tensor`."""

        @public
        def __new__(cls, data=None, *, persistent=True):
            return gt.buffer(gt.zeros(0) if data is None else data, persistent=persistent)
