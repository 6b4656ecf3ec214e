"""Formulas rendered as straight-line NumPy.

On a small array all the cost is overhead, so the generated function does nothing but call ufuncs:
constants are ready-made arrays of the right dtype, and temporaries are reused. The source holds
only names that are made here, and never a name that a user chose.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from gradten._backend.common import COMPLEX, FLOATS, compute_dtype, numpy_dtype
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import BITWISE, Call, Constant, Expr, Input, is_truth, walk
from gradten._formulas.formula import Formula
from gradten.errors import ArgumentError

# Up to this size, a Python loop over `math.erf` is cheap enough to spare the import of SciPy.
_LOOPED_ERF = 256
# This skips NumPy's search for `__array_function__`, which is nearly half of a small call.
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
    """At minus infinity SciPy gives minus infinity, where C and CUDA give plus infinity."""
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


class _Function(NamedTuple):
    """The NumPy function for a primitive of formulas."""

    call: Callable[..., Array]
    warns: bool = True
    out: str | None = ", {}"
    """How the call spells its destination, if it takes one."""


_DIVISIONS = ("floor_divide", "remainder", "fmod")
_WARNING_UFUNCS = (
    *("add", "subtract", "multiply", "divide", "power", "sqrt", *_DIVISIONS, *BITWISE),
    *("floor", "ceil", "rint", "trunc", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
_SILENT_UFUNCS = (
    *("negative", "absolute", "less", "less_equal", "equal"),
    *("logical_and", "logical_or", "logical_not"),
)
_FUNCTIONS: dict[str, _Function] = {
    **{name: _Function(getattr(np, name)) for name in _WARNING_UFUNCS},
    **{name: _Function(getattr(np, name), warns=False) for name in _SILENT_UFUNCS},
    **{name: _Function(_special(name), out=None) for name in ("erfc", "erfinv", "digamma")},
    "erf": _Function(_erf, out=None),
    "gammaln": _Function(_gammaln, out=None),
    "maximum": _Function(np.maximum, warns=False, out=", out={}"),
    "minimum": _Function(np.minimum, warns=False, out=", out={}"),
    "where": _Function(np.where, warns=False, out=None),
}
_INTEGER_FUNCTIONS = {
    **_FUNCTIONS,
    **{name: _Function(_integer_division(getattr(np, name))) for name in _DIVISIONS},
    "power": _Function(_integer_power, out=None),
}
# Within a complex formula a magnitude is complex too, and NumPy orders such numbers by their real
# parts. NumPy's own complex `log1p` loses a small argument.
_COMPLEX_FUNCTIONS = {
    **_FUNCTIONS,
    **{name: _Function(getattr(np, name)) for name in ("less", "less_equal", "equal")},
    "absolute": _Function(lambda z: np.absolute(z).astype(z.dtype), out=None),
    "log1p": _Function(_special("log1p"), out=None),
}


class _Variable(NamedTuple):
    """A variable of the generated function. It is `owned` if the function allocated it."""

    name: str
    type: ArrayType
    owned: bool = False


def pointwise(
    formula: Formula, operands: Sequence[ArrayType | None], compute: str, result: ArrayType
) -> Kernel:
    """See `Backend.pointwise`."""
    if not (compute == "bfloat16" and _is_one_rounding(formula, operands, result)):
        compute = compute_dtype(compute)
    outlines = tuple([x and _outline(x) for x in operands])
    return _kernel_maker(formula, outlines, compute, _outline(result))(result.shape)


def _outline(x: ArrayType) -> ArrayType:
    """The type with 2 for every larger size, since all those sizes get the same source."""
    return ArrayType(tuple(map(min, x.shape, repeat(2))), x.dtype)


@lru_cache(maxsize=1024)
def _kernel_maker(
    formula: Formula, operands: tuple[ArrayType | None, ...], compute: str, result: ArrayType
) -> Callable[[tuple[int, ...]], Kernel]:
    return _KernelWriter(formula, operands, compute, result).maker()


def _is_one_rounding(
    formula: Formula, operands: Sequence[ArrayType | None], result: ArrayType
) -> bool:
    """Whether one ufunc of bfloat16 is the whole formula. It widens and rounds by itself."""
    match formula.body:
        case Call("add" | "subtract" | "multiply" | "divide", (Input(), Input())):
            return all(x is not None and x.dtype == "bfloat16" for x in (*operands, result))
    return False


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


def _empty_like(x: Array, dtype: np.dtype[Any]) -> Array | None:
    """An empty array with its dims in the order of those of `x`, unless `x` is expanded."""
    return None if 0 in x.strides else np.empty_like(x, dtype)


class _KernelWriter:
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
        self.functions = _FUNCTIONS if compute in FLOATS else _INTEGER_FUNCTIONS
        if compute in COMPLEX:
            self.functions = _COMPLEX_FUNCTIONS
        self.parameters = [f"a{i}" for i in range(len(operands))]
        named = zip(formula.inputs, self.parameters, operands, strict=True)
        self.inputs = {name: (parameter, operand) for name, parameter, operand in named}
        self.lines: list[str] = []
        self.last_numbers: list[str] = []
        self.globals: dict[str, Array] = {"scalar": _scalar, "store": store, "empty": np.empty}
        self.values: dict[Expr, _Variable] = {}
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
            like = f"{self.bind(_empty_like)}({full[0]}, {self.bind(numpy_dtype(dtype))})"
            self.lines.append(f"if not {full[0]}.flags.c_contiguous and out is None: out = {like}")

    def maker(self) -> Callable[[tuple[int, ...]], Kernel]:
        """A function that gives the kernel for the true shape of the result."""
        self.follow_first_operand()
        # In this order `value` never recurses far, however deep the formula is.
        for node in walk(self.body, lambda node: _masked_input(node) is not None):
            value = self.value(node)
        if value.name == "out":
            self.lines.append("return out")
        elif value.owned and value.type == self.result:
            self.lines.append(f"return {value.name} if out is None else store({value.name}, out)")
        else:
            dtype = self.result.dtype
            self.warns |= value.type.dtype != dtype
            fresh = f"empty(shape, {self.bind(numpy_dtype(dtype))})"
            self.lines.append(f"return store({value.name}, {fresh} if out is None else out)")
        signature = ", ".join([*self.parameters, "out"])
        lines = [f"{name} = [(None, None)]" for name in self.last_numbers]
        lines += [f"def kernel({signature}=None):", *[f"    {line}" for line in self.lines]]
        if self.warns:
            call = f"{self.bind(silence)}().run(loud, {signature})"
            lines += ["loud = kernel", f"def kernel({signature}=None): return {call}"]
        source = "\n    ".join(["def make(shape):", *lines, "return kernel"])
        exec(_compile(source), self.globals)
        make: Callable[[tuple[int, ...]], Kernel] = self.globals["make"]
        return make

    def bind(self, value: object) -> str:
        """A global name for `value`."""
        name = f"g{len(self.globals)}"
        self.globals[name] = value
        return name

    def assign(self, expression: str, type: ArrayType, *, owned: bool) -> _Variable:
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        # A ufunc gives a scalar for shape (), and nothing can be written into one.
        return _Variable(name, type, owned and type.shape != ())

    def value(self, node: Expr) -> _Variable:
        if node not in self.values:
            if isinstance(node, Input):
                self.values[node] = self.input(*self.inputs[node.name])
            elif isinstance(node, Constant):
                constant = self.bind(_scalar(node.value, self.compute))
                self.values[node] = _Variable(constant, ArrayType((), self.compute))
            elif isinstance(node, Call):
                self.values[node] = self.call(node)
        return self.values[node]

    def input(self, parameter: str, operand: ArrayType | None) -> _Variable:
        if operand is None:
            # The last number is kept with its array. Identity, unlike `==`, tells -0.0 from 0.0.
            self.last_numbers.append(last := f"last_{parameter}")
            convert = f"{parameter}, scalar({parameter}, {self.bind(self.compute)})"
            self.lines.append(f"pair = {last}[0]")
            self.lines.append(f"if pair[0] is not {parameter}: pair = {last}[0] = {convert}")
            return self.assign("pair[1]", ArrayType((), self.compute), owned=False)
        if operand.shape and math.prod(operand.shape) == 1 < math.prod(self.result.shape):
            # A ufunc takes its quick route for a 0-d operand, but not for one that it must stretch.
            operand = ArrayType((), operand.dtype)
            parameter = self.assign(f"{parameter}.reshape(())", operand, owned=False).name
        if operand.dtype == self.compute:
            return _Variable(parameter, operand)
        self.warns = True
        converted = f"{parameter}.astype({self.bind(numpy_dtype(self.compute))})"
        return self.assign(converted, ArrayType(operand.shape, self.compute), owned=True)

    def call(self, node: Call) -> _Variable:
        if (mask := _masked_input(node)) is not None:
            parameter, operand = self.inputs[mask.name]
            if operand is not None and operand.dtype == "bool":
                return _Variable(parameter, operand)
        function = self.functions[node.function]
        self.warns |= function.warns
        arguments = [self.value(argument) for argument in node.arguments]
        self.readers.subtract(node.arguments)
        shape = np.broadcast_shapes(*(argument.type.shape for argument in arguments))
        type = ArrayType(shape, "bool" if is_truth(node) else self.compute)
        call = f"{self.bind(function.call)}({', '.join(argument.name for argument in arguments)}"
        reusable = [
            value.name
            for argument, value in zip(node.arguments, arguments, strict=True)
            if value.owned and value.type == type and not self.readers[argument]
        ]
        if node.function == "where" and self.can_mask(type, *arguments):
            return self.mask(*arguments, reuse=arguments[2].name in reusable)
        target = reusable[0] if reusable else None
        if function.out and node is self.body and type == self.result and shape:
            target = f"{target} if out is None else out" if target else "out"
            self.lines.append(f"out = {call}{function.out.format(target)})")
            return _Variable("out", type)
        if function.out and target:
            call += function.out.format(target)
        return self.assign(f"{call})", type, owned=True)

    @staticmethod
    def can_mask(
        type: ArrayType, condition: _Variable, then: _Variable, otherwise: _Variable
    ) -> bool:
        """Whether `putmask`, which is thrice as fast but does not broadcast, can do a `where`."""
        full = condition.type.shape == otherwise.type.shape == type.shape != ()
        return full and then.type.shape in (type.shape, ())

    def mask(
        self, condition: _Variable, then: _Variable, otherwise: _Variable, *, reuse: bool
    ) -> _Variable:
        copy = "" if reuse else ".copy()"
        result = self.assign(otherwise.name + copy, otherwise.type, owned=True)
        self.lines.append(f"{self.bind(_putmask)}({result.name}, {condition.name}, {then.name})")
        return result
