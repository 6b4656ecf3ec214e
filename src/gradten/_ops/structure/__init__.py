"""Operations that move, cut, join and pick elements without computing on them."""

from typing import TYPE_CHECKING

from gradten._ops.structure import indexing, repeating, views
from gradten._ops.structure.indexing import narrow, select
from gradten._ops.structure.joining import cat, chunk, split, stack, unbind
from gradten._ops.structure.repeating import flip, pad, repeat_interleave, roll, tile
from gradten._ops.structure.views import (
    broadcast_to,
    movedim,
    permute,
    squeeze,
    unflatten,
    unsqueeze,
)

__all__ = [
    "broadcast_to",
    "cat",
    "chunk",
    "flip",
    "movedim",
    "narrow",
    "pad",
    "permute",
    "repeat_interleave",
    "roll",
    "select",
    "split",
    "squeeze",
    "stack",
    "tile",
    "unbind",
    "unflatten",
    "unsqueeze",
]


class Methods:
    __slots__ = ()

    __getitem__ = indexing.getitem
    __iter__ = indexing.iterate
    if not TYPE_CHECKING:
        # Hidden, so that every checker refuses item assignment.
        __setitem__ = indexing.refuse_assignment

    align_as = views.align_as
    broadcast_to = broadcast_to
    chunk = chunk
    expand = views.expand
    expand_as = views.expand_as
    flip = flip
    movedim = movedim
    narrow = narrow
    permute = permute
    repeat = repeating.repeat
    repeat_interleave = repeat_interleave
    reshape_as = views.reshape_as
    roll = roll
    select = select
    split = split
    squeeze = squeeze
    t = views.t
    tile = tile
    unbind = unbind
    unflatten = unflatten
    unsqueeze = unsqueeze
    view = views.view
    view_as = views.view_as
