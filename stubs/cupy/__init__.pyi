# The part of CuPy that gradten calls. CuPy ships no types. Arrays are opaque handles.
# `make real-cupy` compares these files with the wheel.

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from . import cuda as cuda

_Array: TypeAlias = Any

class RawKernel:
    def __init__(self, code: str, name: str, options: tuple[str, ...] = ()) -> None: ...
    def __call__(
        self, grid: tuple[int, ...], block: tuple[int, ...], args: tuple[object, ...]
    ) -> None: ...

def empty(shape: tuple[int, ...], dtype: DTypeLike = ..., order: str = "C") -> _Array: ...
def zeros(shape: tuple[int, ...], dtype: DTypeLike = ..., order: str = "C") -> _Array: ...
def from_dlpack(array: object) -> _Array: ...
def get_default_memory_pool() -> cuda.MemoryPool: ...
def broadcast_to(array: _Array, shape: tuple[int, ...]) -> _Array: ...
def may_share_memory(a: _Array, b: _Array, max_work: int | None = None) -> bool: ...

# These two are objects that can be called, and no functions.
matmul: Callable[[Any, Any], Any]
positive: Callable[[Any], Any]
