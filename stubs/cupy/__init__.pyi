# The part of CuPy that gradten calls. CuPy ships no types. Arrays are opaque handles.

from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from . import cuda as cuda

_Array: TypeAlias = Any

class RawKernel:
    def __init__(self, code: str, name: str, options: tuple[str, ...] = ()) -> None: ...
    def __call__(
        self, grid: tuple[int, ...], block: tuple[int, ...], args: tuple[object, ...]
    ) -> None: ...

def empty(shape: tuple[int, ...], dtype: DTypeLike = ...) -> _Array: ...
def zeros(shape: tuple[int, ...], dtype: DTypeLike = ...) -> _Array: ...
def matmul(a: _Array, b: _Array, /) -> _Array: ...
def may_share_memory(a: _Array, b: _Array) -> bool: ...
