"""`np.random`: its functions, which are also those of a `RandomState`, and its `Generator`."""

from __future__ import annotations

from functools import partial

from gradten._checker import containers, integers
from gradten._checker.libraries import random_, table
from gradten._checker.libraries.arrays import Array, Contents
from gradten._checker.libraries.numpy_.operands import (
    Data,
    Refused,
    Shape,
    Unknown,
    axis_argument,
    broadcast,
    cannot_stretch,
    differ,
    dtype_argument,
    function,
    make,
    new_shape,
    read,
    read_or_unknown,
    result,
    show,
    with_size,
)
from gradten._checker.libraries.spans import Span
from gradten._checker.run import Run
from gradten._checker.values import Opaque, Value
from gradten._spec import sizes
from gradten._spec.sizes import Size


class _Source(Value):
    """A source of random numbers, whose methods are the members of `home`."""

    def __init__(self, name: str, home: str) -> None:
        self.name, self.home = name, home

    def attribute(self, run: Run, name: str) -> object:
        return table.member(run, self.home, name)

    def describe(self, run: Run) -> str:
        return self.name


_GENERATOR = _Source("Generator", "numpy.random.Generator")
_LEGACY = _Source("RandomState", "numpy.random")
table.model("numpy.random.default_rng", "numpy.random.Generator", takes_options=True)(
    lambda run, seed=None: _GENERATOR
)
table.model("numpy.random.RandomState", takes_options=True)(lambda run, seed=None: _LEGACY)


def _both(*names: str) -> list[str]:
    return [f"{home}.{name}" for home in ("random", "random.Generator") for name in names]


def _drawn_shape(run: Run, size: object, parameters: list[object]) -> Shape | None:
    if size is None:
        return broadcast(run, *(read(run, each).shape for each in parameters))
    dims = new_shape(run, size)
    for given in (read_or_unknown(run, each).dims for each in parameters):
        if dims is not None and given and cannot_stretch(run, given, dims):
            raise Refused(f"shape mismatch: {show(given)} cannot be broadcast to size {show(dims)}")
    return dims


def _draw(names: list[str], usual: str, run: Run, /, *given: object, **named: object) -> object:
    """`names` are the parameters of the distribution."""
    values = dict(zip((*names, "size", "dtype"), given, strict=False)) | named
    if len(given) > len(names) + 2:
        raise Unknown
    if isinstance(values.get("dtype"), int):
        message = "the size must be one tuple, as in size=(2, 3)"
        raise Refused(message, "arg-type", ("TypeError",))
    dtype = dtype_argument(run, values.get("dtype"), usual)
    dims = _drawn_shape(run, values.get("size"), [values[x] for x in names if x in values])
    if dims == () and values.get("size") is None:
        return Opaque(float) if usual == "float64" else integers.some_int(run)
    return make(dims, dtype)


_DISTRIBUTIONS = {
    "float64": {
        "": "random random_sample standard_normal standard_exponential standard_cauchy",
        "loc scale": "normal laplace logistic gumbel",
        "low high": "uniform",
        "scale": "exponential rayleigh",
        "shape scale": "gamma",
        "a b": "beta",
        "mean sigma": "lognormal",
        "df": "chisquare standard_t",
        "a": "pareto weibull",
        "mu kappa": "vonmises",
        "left mode right": "triangular",
    },
    "int64": {"lam": "poisson", "n p": "binomial", "p": "geometric", "a": "zipf"},
}
for _dtype, _groups in _DISTRIBUTIONS.items():
    for _parameters, _names in _groups.items():
        function(*_both(*_names.split()))(partial(_draw, _parameters.split(), _dtype))


@function("random.rand", "random.randn")
def _rand(run: Run, *dims: object) -> object:
    if any(isinstance(size, tuple) for size in dims):
        message = "'tuple' object cannot be interpreted as an integer"
        raise Refused(message, "arg-type", ("TypeError",))
    return make(new_shape(run, dims), "float64") if dims else Opaque(float)


def _below(run: Run, low: Size, high: Size) -> Contents:
    """The contents of an array whose elements are drawn from `low` to `high`, both included."""
    if isinstance(low, int) and isinstance(high, int):
        return Contents(Span(low, high, "each", True) if low <= high else None)
    return Contents(most=high if integers.at_most(run, 0, low) else None)


@function("random.Generator.integers")
def _integers(
    run: Run,
    low: object,
    high: object = None,
    size: object = None,
    dtype: object = None,
    endpoint: object = False,
) -> object:
    bounds = [0, low] if high is None else [low, high]
    dims = _drawn_shape(run, size, bounds)
    first, end = (integers.as_size(run, x) if integers.is_int(x) else None for x in bounds)
    last = end if endpoint is True else sizes.subtract(end, 1) if endpoint is False else None
    chosen = dtype_argument(run, dtype, "int64")
    draws = dims is not None and all(isinstance(each, int) and each for each in dims)
    if draws and isinstance(first, int) and isinstance(last, int) and first > last:
        raise Refused("low >= high", "arg-type")
    contents = _below(run, first, last)
    return result(run, dims, chosen, contents) if size is None else make(dims, chosen, contents)


@function("random.randint")
def _randint(
    run: Run, low: object, high: object = None, size: object = None, dtype: object = None
) -> object:
    drawn = _integers(run, low, high, size, dtype)
    is_number = isinstance(drawn, Opaque) and dtype is None
    return integers.as_size(run, drawn) if is_number else drawn


def _population(run: Run, a: object) -> Data:
    """An int stands for a range."""
    if integers.is_int(a):
        count = integers.as_size(run, a)
        return Data((count,), "int64", _below(run, 0, sizes.subtract(count, 1)))
    data = read(run, a)
    if not data.dims:
        raise Unknown
    return data._replace(contents=mixed(data.contents))


def mixed(contents: Contents) -> Contents:
    """After a shuffle, any element may be the one that reaches a bound."""
    span = contents.span
    is_reached = span and span.reach == "some"
    return Contents(span._replace(reach="each") if span and is_reached else span, contents.most)


@function("random.Generator.choice")
def _choice(
    run: Run,
    a: object,
    size: object = None,
    replace: object = True,
    p: object = None,
    axis: object = 0,
    shuffle: object = True,
) -> object:
    data, drawn = _population(run, a), () if size is None else new_shape(run, size)
    place = axis_argument(axis, len(data.shape))
    count, span = data.shape[place], data.span
    if p is not None:
        weights = read_or_unknown(run, p).dims
        if weights and len(weights) == 1 and differ(run, weights[0], count):
            raise Refused(f"a and p must have same size: {show((count,))} and {show(weights)}")
        span = span and span.as_bound()
    if drawn is None:
        raise Unknown
    if replace is False and integers.at_most(run, sizes.add(count, 1), sizes.product(drawn)):
        raise Refused("Cannot take a larger sample than population when replace is False")
    dims, contents = with_size(data.shape, place, *drawn), Contents(span, data.contents.most)
    if size is None and integers.is_int(a):
        return integers.as_size(run, result(run, (), "int64", contents))
    if size is None and dims:
        return make(dims, data.sure_dtype, contents, data.source)
    return (
        result(run, dims, data.sure_dtype, contents)
        if size is None
        else make(dims, data.sure_dtype, contents)
    )


@function("random.choice")
def _legacy_choice(
    run: Run, a: object, size: object = None, replace: object = True, p: object = None
) -> object:
    if len(_population(run, a).shape) > 1:
        raise Refused("a must be 1-dimensional")
    return _choice(run, a, size, replace, p)


@function(*_both("permutation"))
def _permutation(run: Run, x: object, axis: object = 0) -> object:
    data = _population(run, x)
    # Shuffling rows leaves each element in its column.
    contents = data.contents if len(data.shape) == 1 else read(run, x).contents
    return make(data.dims, data.sure_dtype, contents)


@function("random.Generator.permuted")
def _permuted(run: Run, x: object, axis: object = None) -> object:
    data = read(run, x)
    return make(data.dims, data.sure_dtype, data.contents)


@function(*_both("shuffle"))
def _shuffle(run: Run, x: object, axis: object = 0) -> None:
    if isinstance(x, containers.List):
        random_.shuffle(run, x)
    elif isinstance(x, Array):
        contents = x.contents(run)
        x.note_write(run, (mixed(contents) if len(x.dims or ()) == 1 else contents).span)


def _vectors(run: Run, parameter: object, size: object, dtype: str) -> object:
    """Draws that each have the length of a parameter."""
    inner, outer = read(run, parameter).shape, () if size is None else new_shape(run, size)
    return make((*outer, *inner) if outer is not None and len(inner) == 1 else None, dtype)


function(*_both("dirichlet"))(lambda run, alpha, size=None: _vectors(run, alpha, size, "float64"))
function(*_both("multivariate_normal"))(
    lambda run, mean, cov, size=None: _vectors(run, mean, size, "float64")
)


@function(*_both("multinomial"))
def _multinomial(run: Run, n: object, pvals: object, size: object = None) -> object:
    return _vectors(run, pvals, size, "int64") if integers.is_int(n) else make(None, "int64")
