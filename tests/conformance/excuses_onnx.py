"""The tests of ONNX that meet a difference. The keys are those of `docs/pytorch.md`."""

from dataclasses import replace

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator

import gradten as gt
from gradten import ArgumentError, DTypeError, OutOfRangeError, ShapeError
from tests.conformance.excuses_dtypes import no_such_dtype
from tests.conformance.judging import Differs, Draws, Refuses


def _computed_in(dtype):
    """The remedy of converting the operands, and the result back to the first one's dtype."""

    def call(function, *args, **kwargs):
        return function(*[x.to(dtype) for x in args], **kwargs).to(args[0].dtype)

    return lambda sample: sample.spelled(call)


def _is_uint8(sample):
    return sample.input.dtype is torch.uint8


def _casts_to_another(sample):
    return not hasattr(gt, onnx.helper.tensor_dtype_to_np_dtype(sample.get("to")).name)


def _indices(sample):
    return sample.args[sample.name != "OneHot"]


def _limits(sample):
    """The sizes that the indices select from."""
    if sample.name == "OneHot":
        return sample.args[1]
    if sample.name.endswith("ND"):
        return torch.tensor(sample.input.shape[sample.get("batch_dims", None, 0) :])[
            : _indices(sample).shape[-1]
        ]
    return sample.input.shape[sample.get("axis", None, 0)]


def _wrapped(sample):
    indices = _indices(sample)
    return sample.given("", indices % _limits(sample), int(sample.name != "OneHot"))


def _beyond_one_hot(sample):
    return ((sample.input >= sample.args[1]) | (sample.input < -sample.args[1])).any()


def _cuts_too_much(sample):
    x, pads = sample.args[:2]
    return x.ndim == 1 and -pads.clamp(max=0).sum() > len(x)


def _lacks(key, names, keyword, when):
    return Refuses(key, names, when, TypeError, f"unexpected keyword argument '({keyword})'")


def _resizes_its_own_way(sample):
    places = sample.get("coordinate_transformation_mode", None, "half_pixel")
    if sample.get("mode") == "nearest":
        usual = (places, sample.get("nearest_mode")) in [
            ("half_pixel", None),
            ("asymmetric", "floor"),
        ]
    else:
        usual = places in ("half_pixel", "align_corners")
    return not usual or {"cubic_coeff_a", "keep_aspect_ratio_policy"} & set(sample.kwargs)


def _resetting_last(function, *args, outputs, **attributes):
    """What ONNX's own evaluator gives with the option that has PyTorch's formula."""
    names = [f"input{index}" for index in range(len(args))]
    node = onnx.helper.make_node("GRU", names, ["y", "h"], linear_before_reset=1, **attributes)
    results = ReferenceEvaluator(node).run(
        None, dict(zip(names, map(np.asarray, args), strict=True))
    )
    return [results[index] for index in outputs]


def _as_pillow(function, x, roi, scales, sizes=None, *, antialias, mode):
    """ONNX repeats the edge where Pillow and PyTorch drop the taps, and has another cubic."""
    target = (None, scales.tolist()[2:]) if sizes is None else (sizes.tolist()[2:], None)
    return torch.nn.functional.interpolate(x, *target, f"bi{mode}", antialias=True)


def _drops(sample):
    return sample.args[2:] and sample.args[2] and sample.args[1] > 0


def _dropped_or_scaled(sample, y):
    return np.all((y == 0) | np.isclose(y, (sample.input / (1 - sample.args[1])).numpy()))


def _has_four_decimals(sample):
    return sample.input.numel() > 1 and torch.equal(sample.input, sample.input.round(decimals=4))


_INDEXING = "Gather GatherElements GatherND ScatterElements ScatterND OneHot"

EXCUSES = [
    no_such_dtype("Add Sub Mul Div Mod Pow Max Min TopK Cast CastLike"),
    no_such_dtype("Equal Less LessOrEqual Greater GreaterOrEqual"),
    no_such_dtype("BitwiseAnd BitwiseOr BitwiseXor BitwiseNot"),
    Refuses("dtypes", "Cast", _casts_to_another, DTypeError, "is no gradten dtype"),
    Refuses("wrapping", "Add Sub Mul Div", _is_uint8, DTypeError, "uint8", _computed_in(gt.int16)),
    Refuses(
        "promotion", "MaxPool", _is_uint8, DTypeError, "a float dtype", _computed_in(gt.float32)
    ),
    Refuses(
        "promotion",
        "Pow",
        lambda s: {x.dtype for x in s.args} != {torch.float32},
        DTypeError,
        "dtypes differ|the exponent of an integer",
        _computed_in(gt.float64),
    ),
    Refuses(
        "indices",
        _INDEXING,
        lambda s: (_indices(s) < 0).any() and (s.name != "OneHot" or not _beyond_one_hot(s)),
        OutOfRangeError,
        "out of range",
        _wrapped,
    ),
    Refuses("indices", "OneHot", _beyond_one_hot, OutOfRangeError, "out of range"),
    Refuses("sizes", "Pad", _cuts_too_much, ShapeError, "cannot be cut"),
    Refuses("three dims", "Col2Im", lambda s: len(s.args[1]) == 3, ArgumentError, "for 2 dims"),
    _lacks("absent arguments", "Unique", "dim", lambda s: "axis" in s.kwargs),
    Differs("onnx", "Resize", lambda s: "antialias" in s.kwargs, lambda s: s.against(_as_pillow)),
    _lacks(
        "onnx", "Resize", "coordinate_\\w+|cubic_coeff_a|keep_aspect_\\w+", _resizes_its_own_way
    ),
    _lacks("onnx", "AveragePool LpPool", "dilation", lambda s: max(s.get("dilations") or [1]) > 1),
    Refuses("onnx", "MaxUnpool", lambda s: s.input.ndim > 5, AttributeError, "max_unpool4d"),
    _lacks("onnx", "Attention", "softcap", lambda s: s.get("softcap")),
    _lacks("onnx", "LSTM", "peepholes", lambda s: len(s.args) == 8),
    Refuses(
        "onnx",
        "ReduceMax ReduceMin",
        lambda s: any(s.input.shape[axis] == 0 for axis in (s.args[1:] or [[]])[0]),
        ShapeError,
        "nothing to pick",
    ),
    Differs("onnx", "GRU", lambda s: len(s.args) > 3, lambda s: s.against(_resetting_last)),
    Differs("precision", "AveragePool", _has_four_decimals, lambda s: replace(s, tolerance=1e-4)),
    Draws("random numbers", "Bernoulli", lambda s: True, lambda s, y: np.all((y == 0) | (y == 1))),
    Draws("random numbers", "Dropout", _drops, _dropped_or_scaled),
]
