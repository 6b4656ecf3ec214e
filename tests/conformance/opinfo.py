"""PyTorch's OpInfo database, as samples of the operations that we share."""

import inspect
import operator
import warnings
from functools import cache

import torch

import gradten as gt
from gradten._rules.common.table import SUBMODULES, load_rules
from gradten._rules.common.values import Repeated, Slice
from gradten._spec.printing import show
from gradten._spec.spec import Spec
from manual import surface
from tests.conformance.samples import Sample, is_inexact, seeded
from tests.ops.running import flat
from tests.ops.weakening import admits

with warnings.catch_warnings(action="ignore"):
    from torch.testing._internal.common_methods_invocations import op_db

DTYPES = (
    *(torch.float64, torch.float32, torch.bfloat16, torch.float16),
    *(torch.int64, torch.uint8, torch.bool, torch.complex128, torch.complex64),
)

SIZED_BY_VALUES = {
    "tensor_split",
    *("__getitem__", "bincount", "masked_select", "nonzero", "one_hot", "repeat_interleave"),
    *("argwhere", "unique"),
}

_REFLECTED = {
    **{f"__r{name}__": name for name in ("add", "sub", "mul", "div", "pow", "matmul")},
    **{f"__r{name}__": f"bitwise_{name}" for name in ("and", "or", "xor")},
    "__rmod__": "remainder",
}
_RULES = load_rules()
_IN_SUBMODULES = {
    f"{path}.{name}"
    for module in surface.modules()
    if (path := module.__name__.removeprefix("gradten.")) in SUBMODULES
    for name, value in surface.exports(module)
    if inspect.isfunction(value)
}


def _as_the_checker_sees(value):
    if isinstance(value, tuple | list):
        return tuple(map(_as_the_checker_sees, value))
    if isinstance(value, slice):
        return Slice(value.start, value.stop, value.step)
    return value._meta.spec if isinstance(value, gt.Tensor) else value


def _rule_of(function, name):
    """The function `unfold` is defined under another name, as the method is another operation."""
    return _RULES[function.__name__ if function is gt.unfold else name]


def _claim(rule, function, args, kwargs):
    """What the operation's rule gives when it is called by name, as the checker calls it."""
    signature, keywords = inspect.signature(function), {}
    for place, (name, value) in enumerate(signature.bind(*args, **kwargs).arguments.items()):
        kind = signature.parameters[name].kind
        name = rule.parameters[place] if kind is inspect.Parameter.POSITIONAL_ONLY else name
        if kind is inspect.Parameter.VAR_KEYWORD:
            value = list(value.items())
        elif rule is _RULES["__getitem__"] and isinstance(value, list):
            value = (value,)
        if name in rule.parameters:
            keywords[name] = _as_the_checker_sees(value)
    return rule(**keywords)


def _ruled(owner, name):
    """The operation, which now also asserts that its rule foretells its results' types."""

    function = operator.attrgetter(name)(owner)
    name = surface.first_name(owner, name)
    if "." in name:
        name = surface.top_level_name(name.rpartition(".")[2], function) or name

    def call(*args, **kwargs):
        results = function(*args, **kwargs)
        specs = [y._meta.spec for y in flat(results) if isinstance(y, gt.Tensor)]
        claim = _claim(_rule_of(function, name), function, args, kwargs)
        claims = [claim.item] * len(specs) if isinstance(claim, Repeated) else flat(claim)
        claims = [spec for spec in claims if isinstance(spec, Spec)]
        assert len(claims) == len(specs), f"the rule gives {claim}"
        for claimed, spec in zip(claims, specs, strict=True):
            exact = claimed.shape == spec.shape or name in SIZED_BY_VALUES
            assert exact, f"the rule gives {show(claimed)}, not {show(spec)}"
            assert admits(claimed, spec), f"the rule gives {show(claimed)}, not {show(spec)}"
        return results

    return call


def _reflection(library, name):
    """`y + x` as it reaches `x.__radd__`, or as a function if `x` is no tensor."""
    method = "__rtruediv__" if name == "__rdiv__" else name

    def call(x, y):
        if isinstance(x, library.Tensor) and hasattr(x, method):
            return getattr(x, method)(y)
        return getattr(library, _REFLECTED[name])(y, x)

    return call


def _indices_first(name):
    function = _ruled(gt, name if name == "embedding_bag" else f"nn.functional.{name}")
    return lambda weight, indices, **kwargs: function(indices, weight, **kwargs)


_SPECIAL = {
    **{name: _reflection(gt, name) for name in _REFLECTED},
    **{name: operator.attrgetter(name) for name in ("T", "mT", "H", "mH")},
    "unfold": _ruled(gt.Tensor, "unfold"),
    # The database has these with their arguments in another order.
    **{f"nn.functional.{name}": _indices_first(name) for name in ("embedding", "embedding_bag")},
    "einsum": lambda operands, equation: _ruled(gt, "einsum")(equation, *operands),
    "nn.functional.embedding": lambda weight, indices, **options: _ruled(
        gt, "nn.functional.embedding"
    )(indices, weight, **options),
    "where": lambda x, condition, y: _ruled(gt, "where")(condition, x, y),
    **dict.fromkeys(("polygamma", "special.polygamma"), lambda x, n: _ruled(gt, "polygamma")(n, x)),
}


@cache
def _ours(name):
    """Our operation of PyTorch's name, if there is one."""
    if name in _IN_SUBMODULES and name not in _SPECIAL:
        return _ruled(gt, name)
    own = name.removeprefix("nn.functional.")
    owners = [owner for owner in (gt, gt.Tensor) if inspect.isfunction(getattr(owner, own, None))]
    return _SPECIAL.get(name) or (_ruled(owners[0], own) if owners else None)


def names_of(entry):
    """The entry's name and aliases that we have."""
    return [name for name in (entry.name, *(a.name for a in entry.aliases)) if _ours(name)]


def _short_name(entry):
    """What the excuses call it. The method `unfold` is not the function."""
    return "x.unfold" if entry.name == "unfold" else entry.name.removeprefix("nn.functional.")


ENTRIES = {}
"""The variants of each operation that we share."""
for _entry in filter(names_of, op_db):
    # `x.normal_()` is not `normal`, though its entry has that name.
    if _entry.variant_test_name != "in_place" and _entry.name != "zero_":
        ENTRIES.setdefault(_short_name(_entry), []).append(_entry)


# These variants do more than call the operation of their name.
_VARIANTS = {
    "linalg.lstsq.grad_oriented": lambda lstsq: lambda *args, **kwargs: lstsq(*args, **kwargs)[:2],
    "linalg.pinv.singular": lambda pinv: lambda a, b: pinv(a @ b.mT),
    **dict.fromkeys(
        ("svd_lowrank", "pca_lowrank"), lambda svd: lambda a, b, **kwargs: svd(a @ b.mT, **kwargs)
    ),
}


def sample_of(entry, name, given, invalid=False):
    args = (given.input, *given.args)
    theirs = _reflection(torch, name) if name in _REFLECTED else entry.op
    ours = _VARIANTS.get(entry.full_name, lambda plain: plain)(_ours(name))
    return Sample(_short_name(entry), ours, theirs, args, dict(given.kwargs), invalid)


def _inputs(entry, dtype, wide):
    gradient = is_inexact(dtype) and entry.supports_autograd
    usual, wider = entry.sample_inputs_func, wide and entry.reference_inputs_func
    if wider and entry.name in ("addcmul", "clamp", "where"):
        # Their reference inputs would ask for the gradients of integers and bools.
        return seeded(usual, entry, "cpu", dtype, gradient) + seeded(
            wider, entry, "cpu", dtype, False
        )
    inputs = seeded(wider or usual, entry, "cpu", dtype, gradient)
    if entry.name in ("nn.functional.max_pool3d", "nn.functional.gaussian_nll_loss"):
        # These grids of options would take a minute, so each dtype gets a part.
        return inputs[:: 7 if wide else 97]
    if dtype is torch.complex64:
        # These samples have run in complex128 already.
        return inputs[::4]
    if not wide:
        # The grids of options of pooling and `unique` run whole in the first dtype.
        return inputs[:: 7 if len(inputs) > 500 else 1]
    if gradient:
        # Some samples are given only if no gradient is asked for.
        plain, tracked = (seeded(usual, entry, "cpu", dtype, flag) for flag in (False, True))
        inputs += plain if len(plain) > len(tracked) else []
    return inputs


def _samples(entry):
    """The samples in each dtype that PyTorch takes, also under our aliases, then the errors.

    The first dtype gets the reference inputs, which add odd strides, large and extreme values.
    """
    name, *aliases = names_of(entry)
    for index, dtype in enumerate(dtype for dtype in DTYPES if dtype in entry.dtypes):
        yield from (sample_of(entry, name, x) for x in _inputs(entry, dtype, wide=not index))
        for alias in () if index else aliases:
            yield from (sample_of(entry, alias, x) for x in _inputs(entry, dtype, wide=False))
    for error in seeded(entry.error_inputs_func, entry, "cpu") if entry.error_inputs_func else ():
        yield sample_of(entry, name, error.sample_input, invalid=True)


def samples(name):
    for entry in ENTRIES[name]:
        yield from _samples(entry)
