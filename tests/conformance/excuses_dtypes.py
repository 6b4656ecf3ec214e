"""The samples that meet a difference in dtypes. The keys are those of `docs/pytorch.md`."""

import numpy as np
import torch

import gradten as gt
from gradten import DTypeError
from tests.conformance.judging import Differs, Refuses
from tests.conformance.samples import dtype_name, is_inexact, leaves

_FLOAT_ONLY = """
    acos acosh asin asinh atan atan2 atanh cos cosh erf erfc erfinv exp exp2 expm1 lgamma log log10
    log1p log2 logit logsumexp reciprocal rsqrt sigmoid sin sinh softsign sqrt tan tanh xlogy
    addcmul avg_pool1d avg_pool2d bilinear conv1d conv2d conv_transpose1d conv_transpose2d
    interpolate linear margin_ranking_loss max_pool2d unfold triplet_margin_loss
    cosine_embedding_loss deg2rad rad2deg trapezoid trapz
    local_response_norm pairwise_distance poisson_nll_loss tanhshrink
    avg_pool3d feature_alpha_dropout conv3d conv_transpose3d max_pool3d
    digamma polygamma mvlgamma i0 sinc special.entr special.erfcx special.i0e special.i1 special.i1e
    special.log_ndtr special.ndtr special.ndtri special.polygamma special.xlog1py special.zeta
"""
_WRAPPING = """
    add sub mul neg pow square cross outer dot mv mm bmm matmul einsum index_add scatter_add diff
    __radd__ __rsub__ __rmul__ __rpow__ __rmatmul__ vdot addmm baddbmm tensordot
"""
_ALIKE = "addcdiv addcmul cat clamp where eq ne lt le gt ge"
_FILLS = {"full": 1, "full_like": 1, "masked_fill": 2, "pad": 3, "scatter": 3}


def _operands(sample):
    tensors = sample.tensors
    return [x for x in tensors if x is not sample.args[1]] if sample.name == "where" else tensors


def _has(*dtypes):
    return lambda sample: any(x.dtype in dtypes for x in sample.tensors[:1])


def _no_float(sample):
    return sample.tensors and not is_inexact(sample.tensors[0].dtype)


def _in(dtype):
    """The remedy of converting the tensors that have the first one's dtype."""
    return lambda s: s.converted(dtype, lambda x: x.dtype is s.tensors[0].dtype)


def _counted(sample):
    counts = _in(torch.int64)(sample)
    return counts.given("alpha", int(sample.get("alpha"))) if "alpha" in sample.kwargs else counts


def _promoted(sample):
    operands = _operands(sample)
    has_complex = any(x.is_complex() for x in operands) or complex in map(type, sample.args)
    widest = torch.complex128 if has_complex else torch.float64
    return sample.converted(widest, lambda x: any(x is y for y in operands))


def _lacking(sample):
    kinds = [getattr(x, "dtype", x) for x in leaves((sample.args, sample.kwargs))]
    dtypes = [dtype_name(x) for x in kinds if isinstance(x, torch.dtype | np.dtype)]
    return not all(hasattr(gt, x) for x in dtypes)


def _result_dtype(sample):
    return sample.get("dtype") or getattr(sample.input, "dtype", torch.float32)


def _numbers(sample):
    """The Python numbers that become elements."""
    if sample.name == "arange":
        return [sample.args[0] if sample.args[1:] else 0, sample.get("step", 2)]
    if sample.name == "baddbmm":
        return [sample.get("beta")] if sample.input.dtype is not torch.uint8 else []
    if sample.name == "hardtanh":
        return [x for x in (sample.get("min_val", 1), sample.get("max_val", 2)) if x]
    return [sample.get("value", _FILLS[sample.name])]


def _float_for_integer(sample):
    floats = [isinstance(x, float) for x in _numbers(sample)]
    empty = sample.name == "arange" and sample.args[:1] == sample.args[1:2]
    return any(floats) and not empty and not is_inexact(_result_dtype(sample))


def _too_large(sample):
    dtype = _result_dtype(sample)
    numbers = _numbers(sample)[:1] + list(sample.args[1:2] if sample.name == "arange" else ())
    highest = {torch.bool: 1, torch.uint8: 255}.get(dtype)
    return highest and any(type(x) is int and not 0 <= x <= highest for x in numbers)


def _asks_for(floating):
    return lambda s: s.get("dtype") is not None and s.get("dtype").is_floating_point is floating


def no_such_dtype(names):
    return Refuses("dtypes", names, _lacking, gt.TensorError, "is no gradten dtype")


EXCUSES = [
    Refuses(
        "promotion",
        "where",
        lambda s: (
            any(isinstance(x, complex) for x in s.args) and _operands(s)[0].dtype.is_floating_point
        ),
        DTypeError,
        "a complex scalar needs a complex tensor",
        _promoted,
    ),
    Refuses(
        "dtypes",
        "to_sparse",
        _has(torch.float16, torch.bfloat16, torch.int64, torch.uint8),
        DTypeError,
        "a sparse tensor must have",
    ),
    Refuses(
        "promotion",
        _ALIKE,
        lambda s: len({x.dtype for x in _operands(s)}) > 1,
        DTypeError,
        "dtypes differ",
        _promoted,
    ),
    Refuses("promotion", _FLOAT_ONLY, _no_float, DTypeError, "a float dtype", _in(torch.float64)),
    Refuses(
        "promotion",
        "pow __rpow__",
        lambda s: len(s.tensors) == 2 and _has(torch.int64)(s),
        DTypeError,
        "the exponent of an integer",
        _in(torch.float64),
    ),
    Refuses(
        "promotion",
        "bincount",
        lambda s: s.get("weights") is not None,
        DTypeError,
        "weights must have a float",
        lambda s: s.given("weights", s.get("weights").double()),
    ),
    Refuses(
        "promotion",
        "arange baddbmm hardtanh pad scatter",
        _float_for_integer,
        DTypeError,
        "a float scalar needs a float tensor",
    ),
    Refuses(
        "promotion", "linspace logspace", _asks_for(floating=False), DTypeError, "a float dtype"
    ),
    Refuses(
        "promotion",
        "randint",
        _asks_for(floating=True),
        DTypeError,
        "an integer dtype",
        lambda s: s.without("dtype"),
    ),
    Refuses("wrapping", _WRAPPING, _has(torch.uint8), DTypeError, "uint8", _in(torch.int64)),
    Refuses(
        "wrapping",
        "scatter_reduce index_reduce",
        lambda s: _has(torch.bool)(s) or (_has(torch.uint8)(s) and s.args[4][:2] != "am"),
        DTypeError,
        "got (uint8|bool)",
        _in(torch.int64),
    ),
    Refuses(
        "wrapping",
        "div",
        lambda s: _has(torch.uint8)(s) and s.get("rounding_mode"),
        DTypeError,
        "uint8",
        _in(torch.int64),
    ),
    Refuses(
        "wrapping",
        "index_put",
        lambda s: _has(torch.uint8, torch.bool)(s) and s.get("accumulate"),
        DTypeError,
        "got (uint8|bool)",
        _in(torch.int64),
    ),
    Refuses(
        "wrapping",
        "add __radd__ clamp_min clamp_max sign sgn square index_add scatter_add diff",
        _has(torch.bool),
        DTypeError,
        "bool",
        _counted,
    ),
    Refuses(
        "wrapping", "arange full full_like masked_fill", _too_large, DTypeError, "does not fit"
    ),
    Refuses(
        "indices",
        "gather",
        lambda s: s.args[2].dtype is torch.uint8,
        DTypeError,
        "int64 or int32",
        lambda s: s.given("index", s.args[2].long(), 2),
    ),
    Differs(
        "wrapping",
        "softmin",
        _has(torch.uint8),
        lambda s: s.against(lambda f, x, *a, **k: f(x.long(), *a, **k)),
    ),
    Differs(
        "any and all",
        "any all",
        _has(torch.uint8),
        lambda s: s.against(lambda f, *a, **k: f(*a, **k).bool()),
    ),
]
