"""The code and the objects that a traced function may use without being watched.

Python code is watched line by line, whoever wrote it. Compiled code cannot be watched, so a
function that calls any is replayed only if that code is listed here. The lists hold only code whose
result depends on nothing but its arguments.
"""

import builtins
import functools
import inspect
import operator
import re
import sys
import types
from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from gradten._spec.kinds import CPU, CUDA

_SCALARS = frozenset(
    [int, bool, str, bytes, float, complex, range, type(None), type(...), CPU, CUDA]
)

CONTAINERS = (tuple, list, dict, set, frozenset, deque)

_BASES = frozenset(
    [
        *(object, type, int, float, str, property, staticmethod, classmethod),
        *(*CONTAINERS, OrderedDict, defaultdict, types.SimpleNamespace, functools.partial),
    ]
)
"""Compiled classes whose instances hold nothing that `ReachedState` cannot read."""

_BUILTINS = """
    abs all any ascii bin bool bytearray bytes callable chr classmethod complex dict divmod
    enumerate filter float format frozenset hash hex int isinstance issubclass iter len list map
    max min next oct ord pow range repr reversed round set slice sorted str sum super tuple type
    zip NotImplemented __build_class__
"""
_NUMPY = """
    all allclose amax amin any append arange argmax argmin argsort around array array_equal asarray
    ascontiguousarray broadcast_shapes broadcast_to clip column_stack concatenate convolve cumprod
    cumsum diag diff dot dtype einsum expand_dims eye finfo flip full full_like geomspace hamming
    hanning hstack identity iinfo indices interp isclose isscalar kron linspace logspace max mean
    meshgrid min ndarray ndim ones ones_like outer pad prod ravel repeat reshape roll round
    searchsorted shape size sort split squeeze stack std sum take tile transpose tri tril triu
    tril_indices triu_indices unique var vstack where zeros zeros_like
"""

REFLECTIVE = (getattr, hasattr, setattr, delattr, vars, operator.attrgetter, operator.methodcaller)
"""These functions are allowed, but they can reach attributes that no line names."""

REFLECTIVE_NAMES = frozenset(
    """__dict__ __getattribute__ __setattr__ __delattr__ __getstate__ __reduce__ __reduce_ex__
    format format_map""".split()  # noqa: SIM905
)

INTERNALS = frozenset(
    """__globals__ __closure__ __builtins__ __subclasses__ gi_frame tb_frame f_back ctypes tofile
    dump""".split()  # noqa: SIM905
)
"""Attributes that are refused, because they lead to files or into the interpreter."""

_FUNCTIONS = {
    id(each): each
    for each in (
        *(getattr(builtins, name) for name in _BUILTINS.split()),
        *(getattr(np, name) for name in _NUMPY.split()),
        *(*REFLECTIVE, *_BASES, functools.reduce, tuple.__new__, object.__new__),
        *(each for each in vars(types).values() if isinstance(each, type)),
    )
}
_PURE_MODULES = frozenset(
    """math cmath operator _operator itertools _bisect _heapq abc _abc typing _typing
    typing_extensions numbers re beartype jaxtyping ml_dtypes""".split()  # noqa: SIM905
)
_IMMUTABLE = (
    *(np.ufunc, np.dtype, re.Pattern, operator.itemgetter),
    *(types.CodeType, types.GenericAlias, types.UnionType),
    *(types.WrapperDescriptorType, types.MethodDescriptorType, types.ClassMethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, type(inspect.Attribute.name)),
)

TRACEABLE_PARTS = (
    *("special", "distributions"),
    *("_ops", "_tensor", "_core", "_spec", "_rules", "_formulas", "_annotations", "_extending"),
    *("_compile", "_exports", "_transforms", "func"),
    *("autograd", "nn", "optim", "distributed", "errors", "fft", "formula", "rules", ""),
)
"""The parts of gradten that announce all they do to a tracer. The others use files or settings."""

_DEPENDENCIES = sys.stdlib_module_names - {"__main__"} | {
    *("numpy", "scipy", "numba", "llvmlite", "cupy", "mpi4py", "ml_dtypes"),
    *("beartype", "jaxtyping", "typing_extensions"),
}

_IS_HEAP_TYPE, _IS_IMMUTABLE_TYPE = 1 << 9, 1 << 8


def is_scalar(value: object) -> bool:
    """Whether `value` is immutable and holds no other object."""
    kind = type(value)
    return kind in _SCALARS or issubclass(kind, np.number | np.bool_)


def is_same_scalar(a: object, b: object) -> bool:
    # Comparing the text tells 0.0 from -0.0, and makes NaN equal to itself.
    return type(a) is type(b) and (a == b if type(a) in (int, str, bytes) else repr(a) == repr(b))


def module_of(value: Any) -> str:
    """The name of the module that defines a function, a class or an instance's class."""
    kind = type(value)
    if kind is types.FunctionType:
        name = value.__globals__.get("__name__")
    elif kind is types.BuiltinFunctionType or issubclass(kind, type):
        name = getattr(value, "__module__", None)
    else:
        name = kind.__module__
    return name if isinstance(name, str) else ""


def derives_from(kind: type, package: str) -> bool:
    """Whether the class or one of its bases is defined in this package."""
    return any(module_of(base).startswith(package) for base in kind.__mro__)


def is_library(module: str) -> bool:
    return module.partition(".")[0] == "gradten"


def is_operation(module: str) -> bool:
    """Whether a traced function may use this module of gradten."""
    return module.partition(".")[2].partition(".")[0] in TRACEABLE_PARTS


def is_dependency(module: str) -> bool:
    """Whether gradten itself may run this module's code."""
    arrays = getattr(sys.modules.get("cupy"), "ndarray", None)
    return module.partition(".")[0] in _DEPENDENCIES or module == module_of(arrays)


def is_pure_module(module: str) -> bool:
    """Whether the module's Python code needs no watching. NumPy's functions are listed singly."""
    return module.partition(".")[0] in _PURE_MODULES or module.startswith("namedtuple_")


def is_constant(value: Any) -> bool:
    """Whether the object has no state and no effects."""
    kind = type(value)
    if id(value) in _FUNCTIONS or kind is object or issubclass(kind, _IMMUTABLE):
        return True
    if issubclass(kind, type) and not is_written_in_python(value):
        return issubclass(value, BaseException | np.generic) or is_pure_module(module_of(value))
    # An instance may have state, as an iterator has, unless it is a type hint.
    is_code = issubclass(kind, type | types.FunctionType | types.BuiltinFunctionType)
    module = module_of(value)
    return is_pure_module(module) if is_code else module in ("typing", "typing_extensions")


def is_written_in_python(kind: type) -> bool:
    """Whether the class itself, without its bases, has no compiled methods."""
    if kind.__flags__ & _IS_IMMUTABLE_TYPE or not kind.__flags__ & _IS_HEAP_TYPE:
        return False
    compiled = (types.WrapperDescriptorType, types.MethodDescriptorType)
    return not any(
        isinstance(member, compiled) and member.__objclass__ is kind
        for member in vars(kind).values()
    )


def is_transparent(kind: type) -> bool:
    """Whether all that an instance of the class holds can be read through its attributes."""
    for base in kind.__mro__:
        if is_written_in_python(base):
            if "__getattribute__" in vars(base):
                return False
        elif base not in _BASES and module_of(base) != "typing":
            return False
    return True
