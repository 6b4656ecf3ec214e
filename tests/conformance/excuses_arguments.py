"""The samples that meet a difference in arguments. The keys are those of `docs/pytorch.md`."""

from dataclasses import replace

import torch

from gradten import ArgumentError, ShapeError, TensorError
from tests.conformance.judging import Differs, Refuses


def absent(keyword, names, position=None, remedy=True):
    """An argument that we lack. The sample is judged again without it, or those after it."""

    def given(sample):
        return keyword in sample.kwargs or (position is not None and len(sample.args) > position)

    def dropped(sample):
        return replace(sample.without(keyword), args=sample.args[:position])

    words = f"unexpected keyword argument '{keyword}'"
    words += "|positional arguments? but" if position else ""
    return Refuses("absent arguments", names, given, TypeError, words, dropped if remedy else None)


def default_dim(names, position, dim):
    """`dim(sample)` is the one that PyTorch takes if none is given."""

    def missing(sample):
        return "dim" not in sample.kwargs and (position is None or len(sample.args) <= position)

    def spelled(sample):
        return sample.spelled(lambda f, *args, **kwargs: f(*args, **kwargs, dim=dim(sample)))

    return Refuses("default dims", names, missing, TypeError, "missing 1 required .*'dim'", spelled)


def _dims_of_size(size):
    return lambda s: [dim for dim, own in enumerate(s.input.shape) if own == size]


def _by_keyword(*keywords):
    """What follows the input is given by keyword."""

    def spelled(sample):
        kwargs = dict(zip(keywords, sample.args[1:], strict=False)) | sample.kwargs
        return replace(sample, args=sample.args[:1], kwargs=kwargs)

    return spelled


def _item(x):
    return x.item() if torch.is_tensor(x) and not x.ndim else x


def _has_tensor(*positions):
    return lambda s: any(torch.is_tensor(x) for i in positions for x in s.args[i : i + 1])


def _lengths_as_tensors(sample):
    return replace(sample, args=(*sample.args[:2], *map(torch.tensor, sample.args[2:])))


def _only_numbers(sample):
    return not any(map(torch.is_tensor, sample.args))


def _number_as_tensor(function, *args, **kwargs):
    dtype = next(x.dtype for x in args if torch.is_tensor(x))
    return function(*[torch.as_tensor(x, dtype=dtype) for x in args], **kwargs)


_CONVERSIONS = "bfloat16 bool cdouble cfloat double float half int long short byte"

EXCUSES = [
    default_dim("sort argsort", 1, lambda s: -1),
    default_dim("trapezoid trapz", None, lambda s: -1),
    default_dim("topk kthvalue", 2, lambda s: -1),
    default_dim("diff", 2, lambda s: -1),
    default_dim("triplet_margin_loss cosine_embedding_loss", None, lambda s: -1),
    default_dim("cosine_similarity normalize", 2, lambda s: 1),
    default_dim("cross_entropy nll_loss", None, lambda s: min(s.input.ndim - 1, 1)),
    default_dim("cross", 2, lambda s: _dims_of_size(3)(s)[0]),
    default_dim("squeeze", 1, _dims_of_size(1)),
    Refuses(
        "default dims",
        "all any amax amin count_nonzero mean nanmean sum nansum",
        lambda s: s.get("dim", 1) in ((), []),
        ShapeError,
        "no dim is selected",
        lambda s: s.given("dim", None, 1),
    ),
    absent("out", "amax amin arange bernoulli cat gather index_select masked_select multinomial"),
    absent("memory_format", _CONVERSIONS),
    Refuses(
        "keywords",
        "to",
        lambda s: any(isinstance(x, bool) for x in s.args),
        TensorError,
        "device",
        lambda s: replace(s, args=tuple(x for x in s.args if not isinstance(x, bool))),
    ),
    Refuses(
        "absent arguments",
        "atleast_1d atleast_2d",
        lambda s: isinstance(s.input, list),
        ArgumentError,
        "must be a tensor",
        lambda s: s.spelled(lambda f, tensors: [f(x) for x in tensors]),
    ),
    absent("reduce", "scatter"),
    absent("layout", "normal"),
    absent("dim", "unique"),
    absent("out_int32", "searchsorted bucketize"),
    absent("out", "kthvalue"),
    absent("out", "complex"),
    absent("sorter", "searchsorted", remedy=False),
    absent("output_size", "repeat_interleave"),
    absent("sparse_dim", "to_sparse", 1),
    Refuses(
        "keywords",
        "diff",
        lambda s: len(s.args) > 2,
        TypeError,
        "positional arguments but",
        _by_keyword("n", "dim", "prepend", "append"),
    ),
    Refuses(
        "keywords",
        "var std var_mean std_mean",
        lambda s: isinstance(s.get("dim", 1), bool),
        ShapeError,
        "a dim is selected by",
        _by_keyword("unbiased"),
    ),
    Refuses(
        "numbers",
        "linspace logspace",
        _has_tensor(0, 1),
        ArgumentError,
        "must be a number",
        lambda s: s.mapped(_item),
    ),
    Refuses(
        "numbers",
        "narrow",
        _has_tensor(2),
        ArgumentError,
        "start must be an int",
        lambda s: s.given("start", _item(s.args[2]), 2),
    ),
    Refuses(
        "numbers",
        "ctc_loss",
        lambda s: isinstance(s.args[2], list),
        ArgumentError,
        "must be a tensor",
        _lengths_as_tensors,
    ),
    Refuses(
        "numbers",
        "add sub mul div true_divide floor_divide __radd__ __rsub__ __rmul__ __rdiv__",
        _only_numbers,
        ArgumentError,
        "at least one operand must be a tensor",
    ),
    Differs(
        "numbers",
        "eq ne lt le gt ge atan2 maximum minimum fmod remainder __rmod__",
        lambda s: len(s.tensors) == 1,
        lambda s: s.against(_number_as_tensor),
    ),
    Refuses(
        "eps",
        "group_norm layer_norm rms_norm",
        lambda s: (s.get("eps") or 0) < 0,
        ArgumentError,
        "eps must be at least 0",
        lambda s: s.given("eps", -s.get("eps")),
    ),
]
