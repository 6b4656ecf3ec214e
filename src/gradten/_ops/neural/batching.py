"""Making a batch of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from gradten._core.arguments import frozen, number
from gradten._core.boundary import public
from gradten._core.checks import check_mixed, members_of
from gradten._ops.movement import nameless, relabel
from gradten._ops.structure import pad, stack
from gradten._rules.neural import batching as rules

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


@public
def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0,
    padding_side: Literal["left", "right"] = "right",
) -> Tensor:
    """Pad the first dim of each tensor to the longest, and stack them as `[seq, batch, ...]`.

    >>> gt.pad_sequence([gt.tensor([4, 5, 6]), gt.tensor([7])], batch_first=True).tolist()
    [[4, 5, 6], [7, 0, 0]]
    """
    items, key = members_of(sequences)
    options = batch_first, number(padding_value), frozen(padding_side)
    result = check_mixed(rules.pad_sequence, key, *options)
    longest, others = result.shape[int(batch_first)], (0, 0) * (len(result.shape) - 2)

    def padded(x: Tensor) -> Tensor:
        amounts = (0, longest - len(x)) if padding_side == "right" else (longest - len(x), 0)
        return pad(nameless(x), others + amounts, value=padding_value)

    return relabel(stack(list(map(padded, items)), 0 if batch_first else 1), result.names)
