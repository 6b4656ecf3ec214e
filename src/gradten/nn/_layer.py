"""What the library's layers share: their constructors, their checks, and making their parameters.

These are functions and not a base class, because a type checker would infer that base for a list
of layers, and then refuse the user's own modules in the list.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from numbers import Real
from typing import Any, TypeAlias, TypeVar, cast, dataclass_transform

import numpy as np

import gradten as gt
from gradten._core.arguments import freeze, number
from gradten._core.boundary import public
from gradten._core.dispatch import check, require_tensor, run_rule
from gradten._core.storage import is_tensor, meta_of
from gradten._core.type_aliases import DeviceLike
from gradten._ops.write.overwriting import overwrite_input
from gradten._rules import layers as layers
from gradten._rules.common.table import RULES, Rule
from gradten._spec.spec import Spec
from gradten._tensor import Tensor
from gradten.errors import TensorError
from gradten.nn import init
from gradten.nn._module import Module
from gradten.nn._skip_init import SKIPS_INIT

# A tensor or `None`. With `Any` in place of `None`, a type checker accepts `layer.bias.grad` both
# with and without a preceding test for `None`.
MaybeTensor: TypeAlias = Tensor | Any

PerDim: TypeAlias = int | Sequence[int]
_Arguments: TypeAlias = tuple[tuple[str, object], ...]
_Function = TypeVar("_Function", bound=Callable[..., None])
_Layer = TypeVar("_Layer", bound=Module)


@dataclass_transform(eq_default=False)
def declare_options(cls: type[_Layer]) -> type[_Layer]:
    """Give a layer the `__init__` that its annotated fields describe, in a dataclass's notation.

    That constructor stores each argument under its own name, and then calls `validate`. A layer
    that holds tensors, or stores something other than its argument, writes a `@constructor`.
    """
    annotations = inspect.get_annotations(cls)
    defaults = {name: value for name, value in vars(cls).items() if name in annotations}
    # The dataclass is a separate class, because other code takes any dataclass for plain data.
    members = {"__module__": cls.__module__, "__doc__": cls.__doc__, "__annotations__": annotations}
    fields: type = dataclass(eq=False, repr=False)(type(cls.__name__, (), members | defaults))
    store = vars(fields)["__init__"]
    # A default that stayed on the class would hide a subclass's missing `super().__init__()`.
    for name in defaults:
        delattr(cls, name)

    @wraps(store)
    def construct(self: _Layer, /, *arguments: object, **keywords: object) -> None:
        super(cls, self).__init__()
        store(self, *arguments, **keywords)
        validate(self)

    type.__setattr__(cls, "__init__", constructor(construct))
    return cls


def constructor(function: _Function) -> _Function:
    """Mark a layer's public `__init__`, which then gets Python's numbers in place of NumPy's.

    NumPy's integers have a fixed width, so a product of sizes could overflow.
    """

    @wraps(function)
    def construct(*arguments: object, **keywords: object) -> None:
        keywords = {name: _to_python_numbers(value) for name, value in keywords.items()}
        function(*map(_to_python_numbers, arguments), **keywords)

    return cast(_Function, public(construct))


def _to_python_numbers(value: object) -> object:
    if isinstance(value, tuple | list) and any(isinstance(item, np.generic) for item in value):
        return tuple(map(_to_python_numbers, value))
    return number(value) if isinstance(value, np.integer | np.floating | np.bool) else value


def layer_name(layer: Module) -> str:
    """The name in rules and messages, such as "nn.ReLU". A user's subclass has its base's name."""
    return f"nn.{layer._library_class.__name__}"


def validate(layer: Module, **given: object) -> None:
    """Refuse the constructor arguments that the checker refuses, in the same words.

    An argument that is not `given` is read from the layer's attribute of the same name.
    """
    rule = RULES[f"{layer_name(layer)}.__init__"]
    run_rule.__wrapped__(_BY_KEYWORD, rule, _arguments(rule, layer, given))


def check_call(layer: Module, tensors: dict[str, object], **options: object) -> Any:
    """Run the layer's rule and return its result, for a `forward` made of several operations.

    `tensors` are the arguments that must be tensors, and `options` are all the others.
    """
    rule = RULES[layer_name(layer)]
    try:
        for name, x in tensors.items():
            require_tensor(x, name)
    except TensorError as error:
        raise error.during(rule.name) from None
    return check(_BY_KEYWORD, (), rule, _arguments(rule, layer, tensors | options))[0]


def _arguments(rule: Rule[object], layer: Module, given: dict[str, object]) -> _Arguments:
    known = vars(layer) | given
    return tuple([(name, _plain(known[name])) for name in rule.parameters if name in known])


# `run_rule` passes arguments by position, while the rule of a layer takes keywords. The list keeps
# `run_rule` from making a `Meta` of a result that the rule has left unchecked.
_BY_KEYWORD = Rule("layer", lambda rule, arguments: [rule(**dict(arguments))])


def _plain(value: object) -> object:
    """An argument as rules take it, but with a tensor as its `Meta`, which hashes faster."""
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    if is_tensor(value):
        return value._meta
    return number(value) if isinstance(value, Real | np.bool) else freeze(value)


def named_as(x: Tensor, result: Spec) -> Tensor:
    """`x` with the names that the rule gave."""
    return x.named(*meta_of(result).names)


def apply_layer(
    layer: Module, function: Callable[..., Tensor], input: Tensor, *options: object, **named: object
) -> Tensor:
    """Call `function(input, ...)`. If `layer.inplace` is set, write the result to `input`."""
    if vars(layer).get("inplace") and isinstance(input, Tensor):
        return overwrite_input(function, input, *options, caller=layer_name(layer), **named)
    return function(input, *options, **named)


def per_dim(value: PerDim, rank: int) -> tuple[int, ...]:
    """Expand an argument that is given once for all `rank` dims, or once for each dim."""
    values = tuple(map(int, value)) if isinstance(value, Sequence) else (int(value),)
    return values * (rank // len(values))


def new_parameter(
    shape: Sequence[int], device: DeviceLike | None, dtype: gt.DType | None
) -> Tensor:
    """Make a parameter for `reset_parameters` to fill: zeros, or NaN under `skip_init`."""
    if SKIPS_INIT.get():
        blank = gt.zeros((), dtype=dtype, device=device)
        if blank.dtype.is_inexact:
            return gt.parameter(gt.full_like(blank, math.nan).expand(tuple(shape)))
    return gt.parameter(gt.zeros(tuple(shape), dtype=dtype, device=device))


def fill_uniform(fan: int, *tensors: Tensor | None) -> None:
    """Apply PyTorch's default for weights and biases: uniform within `1 / sqrt(fan)` of 0."""
    bound = fan**-0.5 if fan else 0.0
    for x in tensors:
        if x is not None:
            init.uniform_(x, -bound, bound)
