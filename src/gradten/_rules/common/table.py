"""The table of rules, keyed by the name of the public function or method."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, wraps
from importlib import import_module
from inspect import unwrap
from typing import Generic, TypeVar

from gradten._rules.common.operands import any_gradient, require_dense
from gradten._rules.common.selection import or_unchecked
from gradten._spec.matching import check_kinds, narrow_kinds, unify_shapes
from gradten._spec.printing import show
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import TensorError

_Result = TypeVar("_Result", covariant=True)


class Rule(Generic[_Result]):
    """A rule under an operation's name, which adds that name and the operands to a refusal.

    The function's parameters are named as the public function's, tensors first. It may leave out
    those that have no bearing on the result. A `*size` parameter arrives as one tuple, and
    `**named` as a tuple of pairs.
    """

    only_compares_sizes = False
    """See `comparing_sizes`."""

    def __init__(
        self, name: str, function: Callable[..., _Result], labels: tuple[str, ...] = ()
    ) -> None:
        self.name = name
        self.function = function
        code = unwrap(function).__code__
        self.parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.labels = dict(zip(self.parameters, labels, strict=False))

    def __call__(self, *arguments: object, **keywords: object) -> _Result:
        try:
            return self.function(*arguments, **keywords)
        except TensorError as error:
            error.during(self.name, self.operands(*arguments, **keywords))
            raise

    def operands(self, *arguments: object, **keywords: object) -> Iterator[tuple[str, str]]:
        """The tensors among the arguments, labelled and printed."""
        given = dict(zip(self.parameters, arguments, strict=False)) | keywords
        for parameter in self.parameters:
            yield from _label_specs(self.labels.get(parameter, parameter), given.get(parameter))

    def into(self, result: Spec, out: Spec) -> Spec:
        """The spec of `out` once a `result` is written into it.

        The two must match in all but the gradient, which `out` has afterwards if either has one.
        """
        try:
            check_kinds(replace(result, gradient=None), out)
            shape = unify_shapes(out.shape, result.shape)
        except TensorError as error:
            refusal = type(error)(f"out does not match the result: {error.reason}")
            raise refusal.during(
                self.name, [("result", show(result)), ("out", show(out))]
            ) from None
        written = replace(narrow_kinds(out, result), gradient=any_gradient([result, out]))
        # `out` keeps its own names.
        if out.rank is None:
            return written
        return written.shaped(
            Axis(target.name, merged.size)
            for target, merged in zip(out.shape, shape, strict=True)
            if isinstance(target, Axis) and isinstance(merged, Axis)
        )


RULES: dict[str, Rule[object]] = {}

RULE_NAMES = {
    "unfold": "unfold_images",
    "Tensor.split": "split_tensor",
    "Tensor.where": "keep_where",
}
"""The rules of a function and of a method that share a name but differ, as they do in PyTorch."""

SUBMODULES = ("einops", "linalg", "fft", "special", "nn.functional")
"""The public modules that hold operations. The rule of `gt.linalg.inv` is named "linalg.inv"."""


def _label_specs(label: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, Spec):
        yield label, show(value)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _label_specs(f"{label}[{key!r}]", item)
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            if isinstance(item, Spec):
                yield f"{label}[{index}]", show(item)


def register(name: str, function: Callable[..., _Result], *labels: str) -> Rule[_Result]:
    """Enter `function` as the rule of the operation `name`. `labels` rename the operands."""
    RULES[name] = entry = Rule(name, function, labels)
    return entry


def rule(function: Callable[..., _Result]) -> Rule[_Result]:
    """Enter a function as the rule of the operation of the same name."""
    return register(function.__name__.rstrip("_"), function)


def comparing_sizes(entry: Rule[Spec]) -> Rule[Spec]:
    """Declare that a rule only tests whether sizes equal each other, 0 or 1.

    Each size of the result must be an operand's size, 0 or 1, and no option may be a size. The run
    time then need not run the rule again for other sizes: see `_core/size_patterns.py`.
    """
    entry.only_compares_sizes = True
    return entry


def rule_in(submodule: str) -> Callable[[Callable[..., _Result]], Rule[_Result]]:
    """Like `rule`, for an operation in one of the `SUBMODULES`."""
    return lambda function: register(f"{submodule}.{function.__name__.rstrip('_')}", function)


def shape_rule(function: Callable[..., Dims]) -> Rule[Spec]:
    """Enter the rule of an operation that takes a dense `input` and changes only its shape.

    `function` returns the new shape. If it raises `Undecided`, the shape is unchecked.
    """
    new_shape = or_unchecked(function)

    @wraps(function)
    def reshaped(input: Spec, *arguments: object, **keywords: object) -> Spec:
        require_dense(input)
        return input.shaped(new_shape(input, *arguments, **keywords))

    return rule(reshaped)


def alias(name: str, entry: Rule[object]) -> None:
    """Give the method `name`, such as an operator, the rule of another operation."""
    RULES[name] = entry


@cache
def load_rules() -> dict[str, Rule[object]]:
    """The whole table. The run time imports only the rules that it needs."""
    # `pkgutil` would do the same, but takes longer to load than to run.
    (top,) = import_module("gradten._rules").__path__
    for folder, _, files in sorted(os.walk(top)):
        package = "gradten._rules" + folder.removeprefix(top).replace(os.sep, ".")
        for file in sorted(files):
            if file.endswith(".py") and file[0].isalpha():
                import_module(f"{package}.{file.removesuffix('.py')}")
    return RULES


def find_rule(name: str) -> Rule[object] | None:
    return load_rules().get(name)


def alias_operator(method: str, entry: Rule[Spec]) -> None:
    alias(f"__{method}__", entry)
    alias(f"__r{method}__", entry)


def refine(base: Callable[..., Spec], then: Callable[[Spec], _Result]) -> Callable[..., _Result]:
    """A rule's function that takes the parameters of `base`, and passes its result to `then`."""
    return wraps(base)(lambda *arguments, **keywords: then(base(*arguments, **keywords)))
