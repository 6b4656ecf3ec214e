"""The types of the arguments and results that many signatures share. For annotations only."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from typing_extensions import TypeVar

from gradten._rules.common.values import UncheckedDim
from gradten._spec.kinds import Dense, WithoutGradient, device

if TYPE_CHECKING:
    from gradten._tensor import Tensor
else:
    # `Tensor` inherits its methods from the operations, so it does not exist yet when they are
    # imported. Its base class takes its place in their annotations.
    from gradten._core.storage import Handle as Tensor

__all__ = [
    "Constant",
    "DeviceLike",
    "DimLike",
    "DimsLike",
    "NewTensor",
    "SizesLike",
    "Tensor",
    "TensorT",
]

TensorT = TypeVar("TensorT", bound=Tensor, default=Tensor)

NewTensor: TypeAlias = "Tensor[Any, Dense]"
Constant: TypeAlias = "Tensor[WithoutGradient]"

DimLike: TypeAlias = int | str | UncheckedDim
DimsLike: TypeAlias = DimLike | Sequence[DimLike]
SizesLike: TypeAlias = int | Sequence[int] | Mapping[str, int]
DeviceLike: TypeAlias = str | device
