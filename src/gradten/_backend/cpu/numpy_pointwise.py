"""Formulas rendered as straight-line NumPy.

On a small array all the cost is overhead, so the generated function does nothing but call ufuncs:
constants are ready-made arrays of the right dtype, and temporaries are reused. Its text holds
only names made here, never a formula's own.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from gradten._backend.common import FLOATS, compute_dtype, numpy_dtype
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import BITWISE, Call, Constant, Expr, Input, is_truth, walk
from gradten._formulas.formula import Formula
from gradten.errors import ArgumentError

# Up to this size, a Python loop over `math.erf` is cheap enough to spare the import of SciPy.
_LOOPED_ERF = 256
# Without the search for overrides, which is nearly half of a small call.
_putmask = getattr(np.putmask, "__wrapped__", np.putmask)


def _erf(x: Array) -> Array:
    if x.size <= _LOOPED_ERF:
        return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)
    from scipy.special import erf

    return erf(x)


def _special(name: str) -> Callable[[Array], Array]:
    def function(x: Array) -> Array:
        from scipy import special

        return getattr(special, name)(x)

    return function


def _gammaln(x: Array) -> Array:
    """SciPy gives minus infinity back, where C and CUDA give plus infinity."""
    return _special("gammaln")(np.where(np.isneginf(x), -x, x))


def _integer_division(ufunc: np.ufunc) -> Callable[..., Array]:
    def function(a: Array, b: Array, out: Array = None) -> Array:
        if a.size and not b.all():
            raise ArgumentError("an integer is divided by zero")
        return ufunc(a, b, out)

    return function


def _integer_power(base: Array, exponent: Array) -> Array:
    """NumPy refuses a negative exponent. The result is truncated, so only 1 and -1 survive it."""
    negative = exponent < 0
    value = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (np.abs(base) != 1), value.dtype.type(0), value)


class _Rule(NamedTuple):
    function: Callable[..., Array]
    warns: bool = True
    out: str | None = ", {}"
    """How the call spells its destination, if it takes one."""


_DIVISIONS = ("floor_divide", "remainder", "fmod")
_UFUNCS = (
    *("floor", "ceil", "rint", "trunc", "exp2", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "arcsinh", "arccosh", "arctanh", *_DIVISIONS, *BITWISE),
)
_RULES: dict[str, _Rule] = {
    "negative": _Rule(np.negative, warns=False),
    "absolute": _Rule(np.absolute, warns=False),
    "sqrt": _Rule(np.sqrt),
    "exp": _Rule(np.exp),
    "expm1": _Rule(np.expm1),
    "log": _Rule(np.log),
    "tanh": _Rule(np.tanh),
    "erf": _Rule(_erf, out=None),
    **{name: _Rule(_special(name), out=None) for name in ("erfc", "erfinv", "digamma")},
    "gammaln": _Rule(_gammaln, out=None),
    **{name: _Rule(getattr(np, name)) for name in _UFUNCS},
    "add": _Rule(np.add),
    "subtract": _Rule(np.subtract),
    "multiply": _Rule(np.multiply),
    "divide": _Rule(np.divide),
    "power": _Rule(np.power),
    "maximum": _Rule(np.maximum, warns=False, out=", out={}"),
    "minimum": _Rule(np.minimum, warns=False, out=", out={}"),
    "less": _Rule(np.less, warns=False),
    "less_equal": _Rule(np.less_equal, warns=False),
    "equal": _Rule(np.equal, warns=False),
    "logical_and": _Rule(np.logical_and, warns=False),
    "logical_or": _Rule(np.logical_or, warns=False),
    "logical_not": _Rule(np.logical_not, warns=False),
    "where": _Rule(np.where, warns=False, out=None),
}
_INTEGER_RULES = {
    **_RULES,
    **{name: _Rule(_integer_division(getattr(np, name))) for name in _DIVISIONS},
    "power": _Rule(_integer_power, out=None),
}


class _Value(NamedTuple):
    """A variable of the generated function. It is `owned` if the function allocated it."""

    name: str
    type: ArrayType
    owned: bool = False


def pointwise(
    formula: Formula, operands: Sequence[ArrayType | None], compute: str, result: ArrayType
) -> Kernel:
    """See `Backend.pointwise`."""
    return _Writer(formula, operands, compute_dtype(compute), result).kernel()


def store(value: Array, out: Array) -> Array:
    """Copy `value` into `out`, converting and broadcasting it."""
    np.copyto(out, value, "unsafe")
    return out


def _scalar(value: float, dtype: str) -> Array:
    return silence().run(np.array, value, numpy_dtype(dtype))


@lru_cache(maxsize=1024)
def _compile(source: str) -> CodeType:
    return compile(source, "<gradten pointwise kernel>", "exec")


def _masked_input(node: Expr) -> Input | None:
    """The input `x`, if `node` is `x != 0`."""
    match node:
        case Call("logical_not", (Call("equal", (Input() as x, Constant(0))),)):
            return x
    return None


def _laid_out_like(x: Array, dtype: np.dtype[Any]) -> Array | None:
    """An empty array with its dims in the order of those of `x`, unless `x` is expanded."""
    return None if 0 in x.strides else np.empty_like(x, dtype)


class _Writer:
    """Writes one kernel, a statement for each call in the formula."""

    def __init__(
        self,
        formula: Formula,
        operands: Sequence[ArrayType | None],
        compute: str,
        result: ArrayType,
    ) -> None:
        self.body = formula.body
        self.result = result
        self.compute = compute
        self.rules = _RULES if compute in FLOATS else _INTEGER_RULES
        self.parameters = [f"a{i}" for i in range(len(operands))]
        named = zip(formula.inputs, self.parameters, operands, strict=True)
        self.inputs = {name: (parameter, operand) for name, parameter, operand in named}
        self.lines: list[str] = []
        self.globals: dict[str, Array] = {"scalar": _scalar, "store": store, "empty": np.empty}
        self.values: dict[Expr, _Value] = {}
        self.readers = Counter(
            argument
            for node in walk(self.body)
            if isinstance(node, Call)
            for argument in node.arguments
        )
        self.warns = False

    def follow_first_operand(self) -> None:
        """Lay the result out as the first operand, as the compiled kernels and PyTorch do.

        NumPy does so only if all operands agree. The layout decides when a reshape is a view.
        """
        shape, dtype = self.result
        full = [name for name, x in self.inputs.values() if x is not None and x.shape == shape]
        if len(full) > 1 and sum(size > 1 for size in shape) > 1:
            like = f"{self.bind(_laid_out_like)}({full[0]}, {self.bind(numpy_dtype(dtype))})"
            self.lines.append(f"if not {full[0]}.flags.c_contiguous and out is None: out = {like}")

    def kernel(self) -> Kernel:
        self.follow_first_operand()
        # In this order `value` never recurses far, however deep the formula is.
        for node in walk(self.body, lambda node: _masked_input(node) is not None):
            value = self.value(node)
        if value.name == "out":
            self.lines.append("return out")
        elif value.owned and value.type == self.result:
            self.lines.append(f"return {value.name} if out is None else store({value.name}, out)")
        else:
            shape, dtype = self.result
            self.warns |= value.type.dtype != dtype
            fresh = f"empty({self.bind(shape)}, {self.bind(numpy_dtype(dtype))})"
            self.lines.append(f"return store({value.name}, {fresh} if out is None else out)")
        signature = ", ".join([*self.parameters, "out"])
        source = "\n    ".join([f"def kernel({signature}=None):", *self.lines])
        if self.warns:
            source += (
                f"\nloud = kernel\ndef kernel({signature}=None):"
                f"\n    return {self.bind(silence)}().run(loud, {signature})"
            )
        exec(_compile(source), self.globals)
        kernel: Kernel = self.globals["kernel"]
        return kernel

    def bind(self, value: object) -> str:
        """A global name for `value`."""
        name = f"g{len(self.globals)}"
        self.globals[name] = value
        return name

    def assign(self, expression: str, type: ArrayType, *, owned: bool) -> _Value:
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        # A ufunc gives a scalar for shape (), and nothing can be written into one.
        return _Value(name, type, owned and type.shape != ())

    def value(self, node: Expr) -> _Value:
        if node not in self.values:
            if isinstance(node, Input):
                self.values[node] = self.input(*self.inputs[node.name])
            elif isinstance(node, Constant):
                constant = self.bind(_scalar(node.value, self.compute))
                self.values[node] = _Value(constant, ArrayType((), self.compute))
            elif isinstance(node, Call):
                self.values[node] = self.call(node)
        return self.values[node]

    def input(self, parameter: str, operand: ArrayType | None) -> _Value:
        if operand is None:
            # The last number is kept with its array. Identity, unlike `==`, tells -0.0 from 0.0.
            last = self.bind([(None, None)])
            convert = f"{parameter}, scalar({parameter}, {self.bind(self.compute)})"
            self.lines.append(f"pair = {last}[0]")
            self.lines.append(f"if pair[0] is not {parameter}: pair = {last}[0] = {convert}")
            return self.assign("pair[1]", ArrayType((), self.compute), owned=False)
        if operand.shape and math.prod(operand.shape) == 1 < math.prod(self.result.shape):
            # A ufunc takes its quick route for a 0-d operand, but not for one that it must stretch.
            operand = ArrayType((), operand.dtype)
            parameter = self.assign(f"{parameter}.reshape(())", operand, owned=False).name
        if operand.dtype == self.compute:
            return _Value(parameter, operand)
        self.warns = True
        converted = f"{parameter}.astype({self.bind(numpy_dtype(self.compute))})"
        return self.assign(converted, ArrayType(operand.shape, self.compute), owned=True)

    def call(self, node: Call) -> _Value:
        if (mask := _masked_input(node)) is not None:
            parameter, operand = self.inputs[mask.name]
            if operand is not None and operand.dtype == "bool":
                return _Value(parameter, operand)
        rule = self.rules[node.function]
        self.warns |= rule.warns
        arguments = [self.value(argument) for argument in node.arguments]
        self.readers.subtract(node.arguments)
        shape = np.broadcast_shapes(*(argument.type.shape for argument in arguments))
        type = ArrayType(shape, "bool" if is_truth(node) else self.compute)
        call = f"{self.bind(rule.function)}({', '.join(argument.name for argument in arguments)}"
        spent = [
            value.name
            for argument, value in zip(node.arguments, arguments, strict=True)
            if value.owned and value.type == type and not self.readers[argument]
        ]
        if node.function == "where" and self.can_mask(type, *arguments):
            return self.mask(*arguments, reuse=arguments[2].name in spent)
        target = spent[0] if spent else None
        if rule.out and node is self.body and type == self.result and shape:
            target = f"{target} if out is None else out" if target else "out"
            self.lines.append(f"out = {call}{rule.out.format(target)})")
            return _Value("out", type)
        if rule.out and target:
            call += rule.out.format(target)
        return self.assign(f"{call})", type, owned=True)

    @staticmethod
    def can_mask(type: ArrayType, condition: _Value, then: _Value, otherwise: _Value) -> bool:
        """Whether `putmask`, which does not broadcast, can do a `where`. It costs a third."""
        full = condition.type.shape == otherwise.type.shape == type.shape != ()
        return full and then.type.shape in (type.shape, ())

    def mask(self, condition: _Value, then: _Value, otherwise: _Value, *, reuse: bool) -> _Value:
        copy = "" if reuse else ".copy()"
        result = self.assign(otherwise.name + copy, otherwise.type, owned=True)
        self.lines.append(f"{self.bind(_putmask)}({result.name}, {condition.name}, {then.name})")
        return result
