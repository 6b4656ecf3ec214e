"""The `einsum` of einops, whose labels are always words and whose pattern comes last."""

from __future__ import annotations

from gradten._core.arguments import freeze
from gradten._core.checks import check_mixed
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.linalg import einsum as general
from gradten._ops.recipes import pure
from gradten._rules.linalg import worded_einsum as rules

__all__ = ["einsum"]


@pure
def einsum(*tensors_and_pattern: Tensor | str) -> Tensor:
    """`gt.einsum` with the pattern last. Its labels are words, and name no dims.

    >>> gt.einops.einsum(gt.ones(2, 3), gt.ones(3), "row inner, inner -> row").tolist()
    [3.0, 3.0]
    """
    key = tuple([x._meta if is_tensor(x) else freeze(x) for x in tensors_and_pattern])
    check_mixed(rules.einsum, key)
    tensors = [x for x in tensors_and_pattern if is_tensor(x)]
    return general.einsum(rules.in_letters(str(tensors_and_pattern[-1])), *tensors)
