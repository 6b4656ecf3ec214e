"""The samples that meet a difference in shapes. The keys are those of `docs/pytorch.md`."""

import torch

from gradten import ArgumentError, OutOfRangeError, ShapeError
from tests.conformance.judging import Differs, Refuses

_NEED_A_DIM = """
    cosine_similarity gather index_add index_select scatter scatter_add squeeze topk x.unfold
    index_copy index_fill index_reduce scatter_reduce
    kthvalue
"""


def _vectors(sample):
    """With each 0-d tensor as a vector of one element."""

    def lifted(x):
        is_scalar = torch.is_tensor(x) and not x.ndim
        return x.detach()[None].requires_grad_(x.requires_grad) if is_scalar else x

    return sample.mapped(lifted)


def _broadcast(*positions):
    """The remedy of expanding these operands to one shape."""

    def call(function, *args, **kwargs):
        shape = tuple(torch.broadcast_shapes(*[args[i].shape for i in positions]))
        args = [x.broadcast_to(shape) if i in positions else x for i, x in enumerate(args)]
        return function(*args, **kwargs)

    return lambda sample: sample.spelled(call)


def _uneven_chunks(sample):
    x, chunks, dim = sample.input, sample.get("chunks", 1), sample.get("dim", 2, 0)
    return x.shape[dim] % chunks


def _as_split(function, x, chunks, dim=0):
    return x.split(-(-x.shape[dim] // chunks), dim)


def _squeezed(sample):
    dims = sample.get("dim", 1, ())
    return list(dims) if isinstance(dims, tuple | list) else [dims]


def _squeezes_a_long_dim(sample):
    return sample.input.ndim and any(sample.input.shape[dim] != 1 for dim in _squeezed(sample))


def _squeezing_only_ones(sample):
    return sample.given("dim", [d for d in _squeezed(sample) if sample.input.shape[d] == 1], 1)


def _misses_the_diagonal(sample):
    x = sample.input
    offset, first, second = (
        sample.get(*a) for a in [("offset", 1, 0), ("dim1", 2, 0), ("dim2", 3, 1)]
    )
    return not sample.invalid and not -x.shape[first] <= offset <= x.shape[second]


def _differs_too_often(sample):
    dim = sample.get("dim", 2, -1)
    return sample.get("n", 1, 1) > sum(x.shape[dim] for x in sample.tensors)


def _partial_index(sample):
    x, dim, index, *source = sample.args
    if sample.invalid or not 0 < x.ndim == index.ndim:
        return False
    others = [d for d in range(x.ndim) if d != dim % x.ndim]
    larger_source = source and torch.is_tensor(source[0]) and source[0].shape != index.shape
    return larger_source or any(x.shape[d] != index.shape[d] for d in others)


def _stretches_vectors(sample):
    a, b, dim = *sample.args[:2], sample.get("dim", 2, 1)
    return a.ndim == b.ndim > 0 and a.shape[dim] != b.shape[dim]


def _has_placeholder(sample):
    parts = [x for x in sample.input if x is not None]
    return any(x.shape == (0,) for x in parts) and any(x.ndim > 1 for x in parts)


def _with_a_row(function, x, *args, **kwargs):
    """PyTorch wants a channel."""
    return function(torch.cat([x, x.new_zeros(1, x.shape[1])]), *args, **kwargs)[:0]


def _as_one_example(function, x, target, **kwargs):
    return function(x.reshape(1, -1), target.reshape(1), **kwargs)


def _as_rows(function, x, count, **kwargs):
    drawn = function(x.reshape(-1, x.shape[-1]), max(count, 1), **kwargs)
    return drawn[:, :count].reshape(*x.shape[:-1], count)


EXCUSES = [
    Refuses(
        "broadcasting",
        "masked_scatter",
        lambda s: s.args[1].ndim > s.input.ndim,
        ShapeError,
        "more than the input",
        _broadcast(0, 1),
    ),
    Refuses(
        "0-d tensors",
        _NEED_A_DIM,
        lambda s: not s.input.ndim and s.get("dim", 1) != [] and (s.args[1:] or "dim" in s.kwargs),
        ShapeError,
        "which has 0 dims|must have 0 dims",
        _vectors,
    ),
    Refuses(
        "0-d tensors",
        "meshgrid",
        lambda s: any(not x.ndim for x in s.tensors),
        ShapeError,
        "expected vectors",
        _vectors,
    ),
    Refuses(
        "ranks",
        "cat",
        _has_placeholder,
        ShapeError,
        "differ in rank",
        lambda s: s.given("tensors", [x for x in s.input if x.shape != (0,)], 0),
    ),
    Refuses(
        "ranks", "batch_norm", lambda s: s.input.shape == (0,), ShapeError, r"\[batch, channel"
    ),
    Refuses("ranks", "dropout2d", lambda s: s.input.ndim != 4, ShapeError, "must have 4 dims"),
    Differs(
        "ranks",
        "max_pool1d",
        lambda s: s.input.shape[:-1] == (0,),
        lambda s: s.against(_with_a_row),
    ),
    Differs(
        "ranks",
        "max_pool3d",
        lambda s: s.input.shape[:-3] == (0,),
        lambda s: s.against(lambda f, x, **k: f(x[:, None], **k)[:, 0]),
    ),
    Differs(
        "ranks",
        "multinomial",
        lambda s: s.input.ndim > 2 or s.get("num_samples", 1) == 0,
        lambda s: s.against(_as_rows),
    ),
    Differs(
        "ranks",
        "multinomial",
        lambda s: s.input.shape[-1] > 2**24,
        lambda s: s.against(lambda f, x, count: f(x[..., : 2**24], count)),
    ),
    Refuses(
        "sizes", "chunk", _uneven_chunks, ShapeError, "equal chunks", lambda s: s.spelled(_as_split)
    ),
    Refuses(
        "sizes",
        "squeeze",
        _squeezes_a_long_dim,
        ShapeError,
        "only a dim of size 1",
        _squeezing_only_ones,
    ),
    Refuses("sizes", "diagonal", _misses_the_diagonal, ShapeError, "has no diagonal"),
    Refuses("sizes", "diff", lambda s: s.get("n", 1) == 0, ArgumentError, "n must be at least 1"),
    Refuses("sizes", "diff", _differs_too_often, ShapeError, "the dim holds only"),
    Refuses(
        "ranks",
        "gather",
        lambda s: 0 < s.input.ndim < s.args[2].ndim and not s.args[2].numel(),
        ShapeError,
        "the index must have",
    ),
    Refuses(
        "gather and scatter",
        "scatter scatter_add scatter_reduce",
        _partial_index,
        ShapeError,
        "must match|sizes differ",
    ),
    Refuses(
        "broadcasting",
        "margin_ranking_loss",
        lambda s: not s.invalid and len({x.shape for x in s.tensors}) > 1,
        ShapeError,
        "shapes differ",
        _broadcast(0, 1, 2),
    ),
    Refuses(
        "broadcasting",
        "cosine_similarity",
        _stretches_vectors,
        ShapeError,
        "lengths differ",
        _broadcast(0, 1),
    ),
    Refuses(
        "broadcasting",
        "masked_fill",
        lambda s: s.args[1].ndim > s.input.ndim,
        ShapeError,
        "more than the input",
        _broadcast(0, 1),
    ),
    Refuses(
        "broadcasting",
        "gaussian_nll_loss hinge_embedding_loss",
        lambda s: not s.invalid and s.input.shape != s.args[1].shape,
        ShapeError,
        "shapes differ|one entry per pair",
        _broadcast(0, 1),
    ),
    Refuses(
        "ranks",
        "multi_margin_loss",
        lambda s: not s.invalid and s.args[1].ndim != s.input.ndim - 1,
        ShapeError,
        "at least 1 dim|one label per example",
        lambda s: s.spelled(_as_one_example).against(_as_one_example),
    ),
    Refuses(
        "broadcasting",
        "tensordot",
        lambda s: s.input.shape == (1, 1, 1),
        ShapeError,
        "the dims to sum over differ",
        lambda s: s.spelled(lambda f, a, b, dims: f(a.expand(2, 2, 1), b, dims)),
    ),
    Refuses(
        "indices",
        "take_along_dim",
        lambda s: (s.args[1] < 0).any(),
        OutOfRangeError,
        "out of range",
        lambda s: s.given("indices", s.args[1] % s.input.shape[s.args[2]], 1),
    ),
]
