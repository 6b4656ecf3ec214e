"""Operations that move, cut, join and pick elements without computing on them."""

from gradten._ops.structure import entries, grids, indexing, repeating, shorthands, views
from gradten._ops.structure.entries import sparse_coo_tensor
from gradten._ops.structure.grids import (
    diag,
    diag_embed,
    diagonal,
    meshgrid,
    pixel_shuffle,
    pixel_unshuffle,
)
from gradten._ops.structure.indexing import narrow, select
from gradten._ops.structure.joining import cat, chunk, split, stack, unbind
from gradten._ops.structure.picking import (
    gather,
    index_add,
    index_put,
    index_select,
    masked_select,
    nonzero,
    one_hot,
    scatter,
    scatter_add,
    take_along_dim,
)
from gradten._ops.structure.repeating import flip, pad, repeat_interleave, roll, tile
from gradten._ops.structure.shorthands import as_tensor, cross, empty, mv, std_mean, swapaxes
from gradten._ops.structure.views import (
    broadcast_to,
    movedim,
    permute,
    squeeze,
    unflatten,
    unsqueeze,
)

__all__ = [
    "as_tensor",
    "broadcast_to",
    "cat",
    "chunk",
    "cross",
    "diag",
    "diag_embed",
    "diagonal",
    "empty",
    "flip",
    "gather",
    "index_add",
    "index_put",
    "index_select",
    "masked_select",
    "meshgrid",
    "movedim",
    "mv",
    "narrow",
    "nonzero",
    "one_hot",
    "pad",
    "permute",
    "pixel_shuffle",
    "pixel_unshuffle",
    "repeat_interleave",
    "roll",
    "scatter",
    "scatter_add",
    "select",
    "sparse_coo_tensor",
    "split",
    "squeeze",
    "stack",
    "std_mean",
    "swapaxes",
    "take_along_dim",
    "tile",
    "unbind",
    "unflatten",
    "unsqueeze",
]


class Methods:
    __slots__ = ()

    __getitem__ = indexing.getitem
    __iter__ = indexing.iterate

    align_as = views.align_as
    broadcast_to = broadcast_to
    chunk = chunk
    cross = cross
    diag = diag
    diag_embed = diag_embed
    diagonal = diagonal
    expand = views.expand
    expand_as = views.expand_as
    flip = flip
    gather = gather
    index_add = index_add
    index_put = index_put
    index_select = index_select
    indices = entries.indices
    masked_select = masked_select
    movedim = movedim
    mv = mv
    narrow = narrow
    new_tensor = shorthands.new_tensor
    nonzero = nonzero
    permute = permute
    repeat = repeating.repeat
    repeat_interleave = repeat_interleave
    reshape_as = views.reshape_as
    roll = roll
    scatter = scatter
    scatter_add = scatter_add
    select = select
    split = split
    squeeze = squeeze
    swapaxes = swapaxes
    t = views.t
    take_along_dim = take_along_dim
    tile = tile
    unbind = unbind
    unflatten = unflatten
    unfold = grids.unfold
    unsqueeze = unsqueeze
    values = entries.values
    view = views.view
    view_as = views.view_as
