"""What a device must provide. A back end knows arrays, and nothing of names or gradients.

The modules beside this one each describe a family of kernels. `cpu/` and `cuda/` implement a
family in a file of the same name, prefixed by its library if there are several (`numba_`, `numpy_`,
`cudnn_`). Their `kernels/` folders hold the code that is compiled.

Arguments have passed their operation's rule: shapes agree, axes are not negative, and dtypes
are allowed. Arrays may have any strides (zero and negative too), may be 0-d, empty or
read-only, and every result is an array, never a NumPy scalar. Kernels emit no floating-point
warnings. 16-bit floats are storage: they are computed and accumulated in float32, and rounded
once. Running out of memory raises `MemoryError`.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

if TYPE_CHECKING:
    from types import ModuleType

    import numpy as np
    from numpy.typing import NDArray

    from gradten._backend.complex_numbers import ComplexBackend
    from gradten._backend.fourier import FourierBackend
    from gradten._backend.fused import FusedBackend
    from gradten._backend.linalg import LinalgBackend
    from gradten._backend.ordering import OrderingBackend
    from gradten._backend.slicing import SlicingBackend
    from gradten._backend.sparse import SparseBackend
    from gradten._backend.updates import UpdatesBackend
    from gradten._backend.windows import WindowsBackend
    from gradten._formulas.formula import Formula

Array: TypeAlias = Any
"""A back end's own dense array. Code outside the back end only hands it back."""

SparseArray: TypeAlias = Any
"""A back end's own sparse array, of any rank. It is never modified."""

Kernel: TypeAlias = Callable[..., Array]
"""A function specialised to the `ArrayType`s that it was requested for."""

Reduction: TypeAlias = Literal["sum", "mean"]


class ArrayType(NamedTuple):
    """An array's sizes, and its dtype by name ("float32", "bfloat16", "bool", ...)."""

    shape: tuple[int, ...]
    dtype: str


Defer: TypeAlias = Callable[[Callable[[], object]], None]
Capturable: TypeAlias = Callable[[Defer], list[Array]]
"""A function that calls kernels. Its argument takes any Python that must run before each launch."""


class CapturedGraph(Protocol):
    """Kernel calls that were recorded and not run."""

    results: list[Array]

    def launch(self) -> None:
        """Run the calls on the same arrays, with new random numbers. This overwrites `results`."""


class Backend(Protocol):
    """One device.

    Methods that take `ArrayType`s and return a `Kernel` are called once per combination of
    types, so they make every decision that they can, and the kernel does the rest. Only the
    views may return memory that an argument uses. A kernel with `out` writes there and returns
    it; `out` is writable, has the result's type, and either is one of the operands or shares no
    memory with them.

    A method that has a body here is the same on NumPy and CuPy, and a back end inherits it.
    """

    xp: ModuleType
    """The array module: NumPy or CuPy."""

    @property
    def sparse(self) -> SparseBackend:
        """The sparse kernels. Their library is imported on first use."""

    @property
    def slicing(self) -> SlicingBackend:
        """Slices, concatenation and indexing."""

    @property
    def ordering(self) -> OrderingBackend:
        """Extremes, running sums and sorting."""

    @property
    def complex(self) -> ComplexBackend:
        """The parts of complex numbers. The other families take complex dtypes as rules allow."""

    @property
    def fourier(self) -> FourierBackend:
        """Fourier transforms. Their library is imported on first use."""

    @property
    def linalg(self) -> LinalgBackend:
        """Factorisations and solvers. Their library is imported on first use."""

    @property
    def windows(self) -> WindowsBackend:
        """Sliding windows, as in convolution and pooling."""

    @property
    def updates(self) -> UpdatesBackend:
        """The optimisers' passes over many arrays."""

    @property
    def fused(self) -> FusedBackend:
        """Norms, cross entropy and attention as single kernels, where the device has them."""

    captures: bool = False
    """Whether `capture` may give a graph."""

    def capture(self, function: Capturable) -> CapturedGraph | None:
        """Record the kernels of a function that has run before, unless one waits for the device."""
        return None

    # Transfer

    def from_host(self, array: NDArray[Any]) -> Array:
        """Take over a NumPy array in native byte order; the result may share its memory."""

    def to_host(self, array: Array) -> NDArray[Any]:
        """Read an array, perhaps without a copy. Errors that were deferred are raised here."""

    def from_dlpack(self, source: Any) -> Array:
        """An array on the memory of `source`, which has `__dlpack__` and is on this device."""

    def to_dlpack(
        self, array: Array, stream: int | None, max_version: tuple[int, int] | None
    ) -> object:
        """A capsule on the array's memory. Errors that were deferred are raised here."""

    def write(self, target: Array, source: Array) -> None:
        """Copy `source` into `target`, which has the same type."""

    def overlaps(self, a: Array, b: Array) -> bool:
        """Whether the memory that the two arrays span overlaps."""
        return bool(self.xp.may_share_memory(a, b))

    def writable(self, view: Array) -> Array:
        """A view of writable memory, made writable though `broadcast` or `diagonal` gave it."""
        return view

    def astype(self, array: Array, dtype: str) -> Array:
        """A converted copy, also when the dtype is the same."""

    def converter(self, x: ArrayType, dtype: str) -> Kernel:
        """`kernel(array)` is `astype` to this dtype, with as little overhead as possible."""
        return lambda array: self.astype(array, dtype)

    # Creation

    def filler(self, result: ArrayType) -> Kernel:
        """`kernel(value)` is `full` of this type, with as little overhead as possible."""
        return partial(self.full, result)

    def full(self, result: ArrayType, value: builtins.complex) -> Array:
        """A new array filled with `value`."""

    def uniform(self, result: ArrayType, rng: np.random.Generator) -> Array:
        """Samples from [0, 1), determined by `rng`'s state, which advances."""

    def normal(self, result: ArrayType, rng: np.random.Generator) -> Array:
        """Samples from the standard normal distribution."""

    def integers(self, result: ArrayType, rng: np.random.Generator, low: int, high: int) -> Array:
        """Samples from `low` to `high - 1`, of an integer dtype."""

    # Views

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        """The same elements in row-major order; a copy if the strides demand one."""

    def reshaper(self, shape: tuple[int, ...]) -> Kernel:
        """`kernel(array)` is `reshape` to this shape, with as little overhead as possible."""
        return partial(self.reshape, shape=shape)

    def permuter(self, axes: tuple[int, ...]) -> Kernel:
        """`kernel(array)` is `permute` to these axes."""
        return lambda array: array.transpose(axes)

    def permute(self, array: Array, axes: tuple[int, ...]) -> Array:
        """The axes in another order."""
        return array.transpose(axes)

    def diagonal(self, array: Array, offset: int, first: int, second: int) -> Array:
        """The diagonal of two axes as the last axis, in their place."""
        return array.diagonal(offset, first, second)

    def broadcast(self, array: Array, shape: tuple[int, ...]) -> Array:
        """The array stretched to `shape`."""
        return self.xp.broadcast_to(array, shape)

    def broadcaster(self, x: ArrayType, shape: tuple[int, ...]) -> Kernel:
        """`kernel(array)` is `broadcast` to this shape, with as little overhead as possible."""
        return lambda array: self.broadcast(array, shape)

    # Kernels

    def pointwise(
        self,
        formula: Formula,
        operands: Sequence[ArrayType | None],
        compute: str,
        result: ArrayType,
    ) -> Kernel:
        """`kernel(*operands, out=None)` evaluates `formula` on operands that broadcast.

        `operands` follows `formula.inputs`; `None` stands for a Python number that fits the dtype
        `compute` (a float too large for it is infinite). Each operand is converted to `compute`
        (float32 for a 16-bit float), and the value to `result.dtype`. At least one operand is an
        array, and together they broadcast to exactly `result.shape`.
        """

    def special(
        self, name: str, operands: Sequence[ArrayType | None], result: ArrayType, order: int = 0
    ) -> Kernel:
        """`kernel(*operands)` is this function of `scipy.special`, or "polygamma" of an `order`.

        The operands are as for `pointwise`, and the result is a float.
        """

    def fuses(self, formula: Formula, result: ArrayType) -> bool:
        """Whether a larger formula can include this one and still get the fast `pointwise`."""

    def reduce(
        self, how: Reduction, x: ArrayType, axes: tuple[int, ...], result: ArrayType
    ) -> Kernel:
        """`kernel(x)` reduces the sorted `axes`, which `result.shape` drops or keeps as 1.

        Sums over any axis are as accurate as pairwise summation. The mean of nothing is NaN.
        """

    def matmul(self, a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
        """`kernel(a, b)` is NumPy's matrix product: vectors, matrices or broadcast batches."""

    def softmax(self, x: ArrayType, axis: int, log: bool) -> Kernel:
        """`kernel(x, out=None)` is the softmax or its logarithm. `x` may be 0-d, with axis 0."""

    def softmax_backward(self, y: ArrayType, axis: int, log: bool) -> Kernel:
        """`kernel(gradient, y)` is the gradient at the input, given the forward result `y`."""

    def embedding(self, weight: ArrayType, indices: ArrayType) -> Kernel:
        """`kernel(weight, indices)` looks up rows, of any dtype, by int64 or int32 indices.

        A negative or too large index raises `out_of_range(...)`, at the latest in `to_host`.
        """

    def embedding_backward(
        self, weight: ArrayType, indices: ArrayType, padding_idx: int | None, scale_by_freq: bool
    ) -> Kernel:
        """`kernel(gradient, indices)` sums the gradient's rows into a dense table.

        Row `padding_idx` stays zero. `scale_by_freq` divides each row by its number of lookups.
        """

    def gather(
        self, x: ArrayType, index: ArrayType, axis: int, operation: str = "gather"
    ) -> Kernel:
        """`kernel(x, index)` is NumPy's `take_along_axis`, with indices checked as in `embedding`.

        The sizes of `x` and `index` differ on `axis` only. A deferred error names `operation`.
        """

    def scatter_add(self, result: ArrayType, index: ArrayType, axis: int) -> Kernel:
        """`kernel(source, index)` is the adjoint of `gather`: it adds `source` into zeros."""

    def negative_log_likelihood(
        self, x: ArrayType, axis: int, ignore_index: int, mean: bool, operation: str
    ) -> Kernel:
        """`kernel(x, labels)` is minus the sum, or mean, of what the labels pick along `axis`.

        `x` is float32 or float64, and the int64 labels have its other axes. Those that equal
        `ignore_index` do not count, and the others are checked as in `gather`.
        """
