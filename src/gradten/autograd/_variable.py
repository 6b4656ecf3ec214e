"""`Variable`, which older PyTorch code wraps around its tensors."""

from typing import TYPE_CHECKING

from gradten._core.boundary import public
from gradten._core.storage import is_tensor
from gradten._ops.training.gradients import detach
from gradten._tensor import Tensor


class _AnyTensor(type):
    def __instancecheck__(cls, value: object) -> bool:
        return is_tensor(value)


if TYPE_CHECKING:
    Variable = Tensor
else:

    class Variable(metaclass=_AnyTensor):
        """`data.detach()`, as a new leaf if `requires_grad`. Every tensor counts as an instance.

        >>> gt.autograd.Variable(gt.ones(2), requires_grad=True).is_leaf
        True
        """

        def __init__(self, data: Tensor, requires_grad: bool = False) -> None:
            """This gives the signature. Python never calls it, since `__new__` gives a `Tensor`."""

        @public
        def __new__(cls, data, requires_grad=False):
            return detach(data).requires_grad_(requires_grad)
