"""A sample of an outside suite: running it on both sides, and comparing what they gave."""

import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import gradten as gt
from gradten._backend.common import numpy_dtype
from tests.ops.running import direction, flat

DEVICES = ["cpu", *["cuda"] * gt.cuda.is_available()]
each_device = pytest.mark.parametrize("device", DEVICES)

TOLERANCES = {"float64": 1e-9, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCES |= {"complex128": TOLERANCES["float64"], "complex64": TOLERANCES["float32"]}


@dataclass(frozen=True)
class Sample:
    """Arguments in PyTorch's types, and the two functions that take them."""

    name: str
    ours: Callable
    theirs: Callable
    args: tuple
    kwargs: dict
    invalid: bool = False
    """The suite says that it must be refused."""
    tolerance: float = 0

    @property
    def input(self):
        return self.args[0]

    @property
    def tensors(self):
        return [x for x in leaves((self.args, self.kwargs)) if isinstance(x, torch.Tensor)]

    def get(self, name, position=None, default=None):
        """An argument, given by keyword or at `position`."""
        if position is not None and position < len(self.args):
            return self.args[position]
        return self.kwargs.get(name, default)

    def given(self, name, value, position=None):
        """With another value for an argument."""
        if position is not None and position < len(self.args):
            return replace(self, args=(*self.args[:position], value, *self.args[position + 1 :]))
        return replace(self, kwargs=self.kwargs | {name: value})

    def without(self, *names):
        return replace(self, kwargs={k: v for k, v in self.kwargs.items() if k not in names})

    def spelled(self, call):
        """With `call(function, *args, **kwargs)` in the place of our plain call."""
        return replace(self, ours=partial(call, self.ours))

    def against(self, call):
        """With `call(function, *args, **kwargs)` in the place of their plain call."""
        return replace(self, theirs=partial(call, self.theirs))

    def mapped(self, change):
        """With each tensor and other single value changed."""
        made = {}

        def once(x):
            if id(x) not in made:
                made[id(x)] = change(x)
            return made[id(x)]

        return replace(self, args=nested(once, self.args), kwargs=nested(once, self.kwargs))

    def converted(self, dtype, which=lambda x: True):
        """With the tensors that `which` picks in another dtype."""

        def convert(x):
            if not torch.is_tensor(x) or not which(x):
                return x
            return x.detach().to(dtype).requires_grad_(x.requires_grad and is_inexact(dtype))

        return self.mapped(convert)

    def __repr__(self):
        shown = self.mapped(_Shown)
        words = [*map(repr, shown.args), *(f"{k}={v}" for k, v in shown.kwargs.items())]
        return f"{self.name}({', '.join(words)})"


@dataclass
class _Shown:
    value: object

    def __repr__(self):
        x = self.value
        return f"{dtype_name(x.dtype)}{list(x.shape)}" if hasattr(x, "dtype") else repr(x)


@dataclass
class Stateful:
    """What a layer gives, with the state to be compared too."""

    results: object
    parameters: list
    buffers: list


@dataclass
class Outcome:
    """Arrays and Python values by label, or the error that came instead."""

    values: dict = field(default_factory=dict)
    error: Exception | None = None


class _OnesForEmpty(TorchFunctionMode):
    """Some samples are made with `empty`, and would be judged by what the memory held before."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if "empty" in function.__name__.split("_") and result.layout is torch.strided:
            result.detach().fill_(1)
        return result


def seeded(generate, *args, **kwargs):
    """What a generator of samples gives, which is then the same in every run."""
    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    with warnings.catch_warnings(action="ignore"), _OnesForEmpty():
        return list(generate(*args, **kwargs))


def nested(change, value):
    if isinstance(value, dict):
        return {key: nested(change, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        kind = list if isinstance(value, list) else tuple
        return kind(nested(change, item) for item in value)
    return change(value)


def leaves(value):
    found = []
    nested(found.append, value)
    return found


def is_inexact(dtype):
    return dtype.is_floating_point or dtype.is_complex


def dtype_name(dtype):
    return str(dtype).removeprefix("torch.")


def host(x):
    """A NumPy copy of a tensor of either side."""
    if isinstance(x, gt.Tensor):
        return x.to_dense().cpu().numpy().copy()
    return _array(x.to_dense()).copy() if isinstance(x, torch.Tensor) else x


def _array(x):
    """It shares the tensor's memory, and so has its strides."""
    if x.dtype is torch.bfloat16:
        # A gradient of zeros may have no memory.
        x = x.clone() if x._is_zerotensor() else x
        return x.detach().view(torch.int16).numpy().view(numpy_dtype("bfloat16"))
    return x.numpy(force=True)


def _for_us(device, value):
    if isinstance(value, torch.dtype):
        return getattr(gt, dtype_name(value), dtype_name(value))
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return device
    if isinstance(value, np.ndarray):
        return gt.from_numpy(value, device=device)
    if not isinstance(value, torch.Tensor):
        return value
    shared = device == "cpu"
    if value.ndim > 64:
        return gt.zeros(tuple(value.shape))  # No array can hold it.
    array = _array(_for_them(value))
    return gt.from_numpy(array, device=device, requires_grad=value.requires_grad, copy=not shared)


def _for_them(value):
    """A leaf with the same strides and memory of its own, since some operations write."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout is not torch.strided or value.is_contiguous() or value.is_conj():
        return value.detach().clone().requires_grad_(value.requires_grad)
    memory = value.untyped_storage().clone()
    copy = value.new_empty(0).set_(memory, value.storage_offset(), value.shape, value.stride())
    return copy.requires_grad_(value.requires_grad)


_direction = lru_cache(16)(direction)


def _run(function, sample, convert, seed, grad):
    try:
        sample = sample.mapped(convert)
        called = function(*sample.args, **sample.kwargs)
        called = called if isinstance(called, Stateful) else Stateful(called, [], [])
        given = leaves((sample.args, sample.kwargs))
        inputs = list({id(x): x for x in given if isinstance(x, gt.Tensor | torch.Tensor)}.values())
        results = [y for y in flat(called.results) if y is not None]
        groups = {"result": results, "input": inputs, "buffer": called.buffers}
        sources = [x for x in (*inputs, *called.parameters) if x.requires_grad]
        ends = {i: y for i, y in enumerate(results) if getattr(y, "requires_grad", False)}
        if sources and ends:
            seeds = {i: _direction(i, tuple(y.shape), y.is_complex()) for i, y in ends.items()}
            terms = [y.to_dense() * seed(seeds[i], y) for i, y in ends.items()]
            total = sum(term.sum().real.double() for term in terms)
            groups["gradient"] = grad(total, sources, materialize_grads=True)
        # A GPU may report a bad index only now.
        return Outcome({f"{k} {i}": host(x) for k, xs in groups.items() for i, x in enumerate(xs)})
    except Exception as error:
        return Outcome(error=error)


def run_ours(sample, device):
    gt.manual_seed(0)

    def seed(values, like):
        return gt.tensor(values, dtype=like.dtype, device=like.device)

    return _run(sample.ours, sample, partial(_for_us, device), seed, gt.grad)


def run_theirs(sample):
    def seed(values, like):
        return torch.tensor(values, dtype=like.dtype)

    with warnings.catch_warnings(action="ignore"):
        return _run(sample.theirs, sample, _for_them, seed, torch.autograd.grad)


def assert_alike(ours, theirs):
    """The same results and gradients, of the same shapes and dtypes."""
    assert list(ours.values) == list(theirs.values), f"{list(ours.values)}, {list(theirs.values)}"
    for label, expected in theirs.values.items():
        a, b = np.asarray(ours.values[label]), np.asarray(expected)
        assert (a.dtype, a.shape) == (b.dtype, b.shape), (
            f"{label} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}"
        )


def assert_same(ours, theirs, tolerance=0, exact=None):
    """Floats agree to the precision of the coarsest dtype that takes part, and others exactly.

    Given the `exact` outcome, a float may instead be as near to that as theirs are.
    """
    assert_alike(ours, theirs)
    arrays = {label: np.asarray(value) for label, value in theirs.values.items()}
    tolerance = max([tolerance, *(TOLERANCES.get(b.dtype.name, 0) for b in arrays.values())])
    for label, b in arrays.items():
        a = np.asarray(ours.values[label])
        if b.dtype.name not in TOLERANCES:
            wrong = a != b
        elif a.tobytes() == b.tobytes():
            continue
        else:
            with np.errstate(all="ignore"):
                wrong = ~_near(a, b, tolerance)
                if exact:
                    wrong &= ~_as_near(a, b, np.asarray(exact.values[label]), tolerance)
        assert not np.any(wrong), (
            f"{label} differs at {np.argwhere(wrong)[:3].tolist()}: "
            f"{a[wrong][:3]}, not {b[wrong][:3]} ({np.sum(wrong)} of {b.size})"
        )


def _widened(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _near(a, b, tolerance):
    a, b = _widened(a), _widened(b)
    # Rounding errors follow the typical term, not a sum in which the terms cancel.
    sizes = np.abs(b[np.isfinite(b)][:1000])
    scale = np.clip(np.median(sizes), 1, 1e3) if sizes.size else 1
    return np.isclose(a, b, tolerance, tolerance * scale, equal_nan=True)


def _as_near(a, b, exact, tolerance):
    theirs = np.abs(_widened(b) - exact)
    worst = np.max(theirs, initial=0, where=np.isfinite(theirs))
    rounded = exact.astype(a.dtype)
    overflowed = ~np.isfinite(a) & ~np.isfinite(b) & np.isfinite(exact)
    return overflowed | _near(a, rounded, tolerance) | (np.abs(_widened(a) - exact) <= 2 * worst)
