"""Factorisations of matrices, and the solvers that use them.

A kernel takes matrices in the last two axes, after any batch axes, in float32, float64 or a complex
dtype. No array is empty, except where a docstring allows that. A kernel never raises an error for
a bad matrix. It gives an int32 *status* for each matrix, which is 0 where all is well, or leaves
the fault on a diagonal, where `first_bad_pivot` finds it.

*Pivots* are LAPACK's: int32, and `pivots[i] - 1` is the row that step `i` swaps with row `i`.

A device implements the abstract methods, which work on *stacks*: arrays with one batch axis.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gradten._backend.protocol import Array, ArrayType, Backend, Kernel

NOT_FINITE, NOT_CONVERGED = 1, 2
"""The statuses of the iterative factorisations."""


def as_stack(array: Array, rank: int = 2) -> Array:
    """`array` with one batch axis in front of its last `rank` axes."""
    split = array.ndim - rank
    return array.reshape(math.prod(array.shape[:split]), *array.shape[split:])


def _in_batch(like: Array, *stacks: Array) -> tuple[Array, ...]:
    """The stacks, with the batch axes of the matrices `like`."""
    return tuple([stack.reshape(like.shape[:-2] + stack.shape[1:]) for stack in stacks])


class LinalgBackend(ABC):
    def __init__(self, backend: Backend) -> None:
        self._backend, self._xp = backend, backend.xp

    @abstractmethod
    def kernel(self, method: Kernel, *options: object) -> Kernel:
        """A kernel that calls one of the public methods below on its arrays and these options."""

    def typed_kernel(
        self,
        method: str,
        operands: Sequence[ArrayType],
        results: Sequence[ArrayType],
        options: Sequence[object],
    ) -> Kernel:
        """`kernel` for the method of this name, which a device may fit to the types."""
        return self.kernel(getattr(self, method), *options)

    @abstractmethod
    def _cholesky(self, a: Array, upper: bool) -> Array: ...

    @abstractmethod
    def _solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array: ...

    @abstractmethod
    def _lu(self, a: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _lu_solve(self, lu: Array, pivots: Array, b: Array, transposed: bool) -> Array: ...

    @abstractmethod
    def _row_order(self, pivots: Array, rows: int) -> Array: ...

    @abstractmethod
    def _qr(self, a: Array, columns: int) -> tuple[Array, ...]:
        """Like `qr`, but without `q` if `columns` is 0."""

    @abstractmethod
    def _eigh(self, a: Array, upper: bool, vectors: bool) -> tuple[Array, ...]:
        """Like `eigh`, for finite matrices. The last result is not 0 where the iteration failed."""

    @abstractmethod
    def _eig(self, a: Array, vectors: bool) -> tuple[Array, ...]:
        """Like `eig`, with the differences of `_eigh`."""

    @abstractmethod
    def _svd(self, a: Array, full: bool, vectors: bool) -> tuple[Array, ...]:
        """Like `svd`, with the differences of `_eigh`."""

    def cholesky(self, a: Array, upper: bool) -> Array:
        """The upper or lower factor, from the same triangle of `a`."""
        return self._cholesky(as_stack(a), upper).reshape(a.shape)

    def first_bad_pivot(self, a: Array, positive: bool) -> Array:
        """The position, from 1, of the first zero on each diagonal, or else 0.

        With `positive`, whatever is not above zero counts, and so does NaN.
        """
        diagonal = a.diagonal(0, -2, -1)
        good = diagonal.real > 0 if positive else diagonal != 0
        if self._xp.count_nonzero(good) == good.size:
            return self._xp.zeros(a.shape[:-2], np.int32)
        return self._xp.where(good.all(-1), 0, good.argmin(-1) + 1).astype(np.int32)

    def solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        """The `x` for which `a @ x` is `b`. The batch axes broadcast."""
        solve = partial(self._solve_triangular, as_stack(a), upper=upper, unit=unit)
        return self._solve_batches(solve, a.shape[:-2], b)

    def lu(self, a: Array, flip: bool) -> tuple[Array, ...]:
        """Both triangular factors in one matrix, and the pivots. `flip` factors `a.mT`."""
        return _in_batch(a, *self._lu(as_stack(a).transpose(0, 2, 1) if flip else as_stack(a)))

    def lu_solve(self, lu: Array, pivots: Array, b: Array, transposed: bool) -> Array:
        """Like `solve_triangular`, for the matrix that has these factors, or for its transpose."""
        solve = partial(self._lu_solve, as_stack(lu), as_stack(pivots, 1), transposed=transposed)
        return self._solve_batches(solve, lu.shape[:-2], b)

    def _solve_batches(
        self, solve: Callable[[Array], Array], batch: tuple[int, ...], b: Array
    ) -> Array:
        """Solve for all the right-hand sides that share a matrix at once, as further columns."""
        if b.shape[:-2] == batch:
            return solve(as_stack(b)).reshape(b.shape)
        whole, (height, width) = np.broadcast_shapes(batch, b.shape[:-2]), b.shape[-2:]
        rank, padded = len(whole), (1,) * (len(whole) - len(batch)) + batch
        own = [axis for axis in range(rank) if padded[axis] != 1]
        order = [*own, rank, *(axis for axis in range(rank) if axis not in own), rank + 1]
        b = self._xp.broadcast_to(b, (*whole, height, width)).transpose(order)
        x = solve(b.reshape(math.prod(batch), height, -1)).reshape(b.shape)
        return x.transpose([order.index(axis) for axis in range(rank + 2)])

    def row_order(self, pivots: Array, rows: int) -> Array:
        """For each row of the product of the LU factors, its int64 index in the matrix."""
        return self._row_order(as_stack(pivots, 1), rows).reshape(*pivots.shape[:-1], rows)

    def inverse(self, lu: Array, pivots: Array) -> Array:
        """The inverse of the matrix that has these factors."""
        return self._inverse(as_stack(lu), as_stack(pivots, 1)).reshape(lu.shape)

    def _inverse(self, lu: Array, pivots: Array) -> Array:
        identity = self._xp.eye(lu.shape[-1], dtype=lu.dtype)
        return self._lu_solve(lu, pivots, self._xp.broadcast_to(identity, lu.shape), False)

    def _signed_diagonal(self, lu: Array, pivots: Array) -> Array:
        """A stack of vectors whose products are the determinants."""
        diagonal = as_stack(lu).diagonal(0, 1, 2)
        stays = as_stack(pivots, 1) == self._xp.arange(1, lu.shape[-1] + 1, dtype=np.int32)
        return self._xp.where(stays, diagonal, -diagonal)

    def det(self, lu: Array, pivots: Array) -> Array:
        """The determinant of the matrix that has these factors."""
        return self._signed_diagonal(lu, pivots).prod(1).reshape(lu.shape[:-2])

    def slogdet(self, lu: Array, pivots: Array) -> tuple[Array, ...]:
        """The sign of that determinant, and the logarithm of its magnitude."""
        xp, diagonal = self._xp, self._signed_diagonal(lu, pivots)
        sizes = abs(diagonal)
        is_complex = lu.dtype.kind == "c"
        signs = diagonal / xp.where(sizes == 0, 1, sizes) if is_complex else xp.sign(diagonal)
        # Adding 0 turns the -0.0 of a singular matrix into 0.0.
        return _in_batch(lu, signs.prod(1) + 0, xp.log(sizes).sum(1))

    def adjugate(self, lu: Array, pivots: Array) -> Array:
        """The determinant times the inverse, or the limit of that at a singular matrix."""
        shape, lu, pivots = lu.shape, as_stack(lu), as_stack(pivots, 1)
        det = self.det(lu, pivots)
        result = self._inverse(lu, pivots)
        result *= det[:, None, None]
        # A determinant that has underflowed would lose the result too.
        if (singular := abs(det) < np.finfo(lu.dtype).tiny).any():
            result[singular] = self._singular_adjugate(lu[singular], pivots[singular])
        return result.reshape(shape)

    def _singular_adjugate(self, lu: Array, pivots: Array) -> Array:
        """With `a = u @ diag(s) @ vh`, the adjugate of `diag(s)` is found without a division."""
        xp, (count, size, _) = self._xp, lu.shape
        identity = xp.eye(size, dtype=lu.dtype)
        permutation = identity[self._row_order(pivots, size)].transpose(0, 2, 1)
        s, u, vh, _ = self.svd(permutation @ (xp.tril(lu, -1) + identity) @ xp.triu(lu), True, True)
        others = xp.where(identity != 0, 1, s[:, None, :]).prod(2)
        signs = self.det(*self._lu(u @ vh)).reshape(count, 1, 1)
        return signs * ((u * others[:, None, :]) @ vh).conj().transpose(0, 2, 1)

    def qr(self, a: Array, columns: int) -> tuple[Array, ...]:
        """`r`, and then `q` with so many columns."""
        return _in_batch(a, *self._qr(as_stack(a), columns))

    def triangle(self, a: Array) -> Array:
        """The `r` of `qr` alone."""
        return _in_batch(a, *self._qr(as_stack(a), 0))[0]

    def eigh(self, a: Array, upper: bool, vectors: bool) -> tuple[Array, ...]:
        """The ascending eigenvalues, the eigenvectors if they are wanted, and the status."""
        return self._iterate(partial(self._eigh, upper=upper, vectors=vectors), a, upper)

    def eig(self, a: Array, vectors: bool) -> tuple[Array, ...]:
        """Like `eigh`, for any square matrix. The results are complex, and in no order."""
        return self._iterate(partial(self._eig, vectors=vectors), a)

    def svd(self, a: Array, full: bool, vectors: bool) -> tuple[Array, ...]:
        """The descending singular values, then `u` and `vh` if they are wanted, and the status."""
        return self._iterate(partial(self._svd, full=full, vectors=vectors), a)

    def _iterate(
        self, factor: Callable[[Array], tuple[Array, ...]], a: Array, upper: bool | None = None
    ) -> tuple[Array, ...]:
        """Run a factorisation that may never end on NaN. With `upper`, it reads one triangle."""
        xp, stack = self._xp, as_stack(a)
        if xp.isfinite(stack).all():
            *results, failed = factor(stack)
            return _in_batch(a, *results, (failed != 0) * np.int32(NOT_CONVERGED))
        if upper is not None:
            stack = xp.triu(stack) if upper else xp.tril(stack)
        finite = xp.isfinite(stack).all((1, 2))
        *results, failed = factor(xp.where(finite[:, None, None], stack, 0))
        for result in results:
            result[finite == 0] = 0 if result.dtype.kind == "i" else math.nan
        status = xp.where(finite, (failed != 0) * NOT_CONVERGED, NOT_FINITE)
        return _in_batch(a, *results, status.astype(np.int32))

    def least_squares(self, a: Array, b: Array, cutoff: float) -> tuple[Array, ...]:
        """The shortest `x` that brings `a @ x` closest to `b`, the int64 rank, and the status.

        The two have the same batch axes. A singular value counts as zero unless it is above
        `cutoff` times the largest one.
        """
        return self._iterate(partial(self._least_squares, b=as_stack(b), cutoff=cutoff), a)

    def _least_squares(self, a: Array, b: Array, cutoff: float) -> tuple[Array, ...]:
        s, u, vh, failed = self._svd(a, False, True)
        kept = s > s[:, :1] * cutoff
        scaled = (u * self._xp.where(kept, 1 / s, 0)[:, None, :]).conj().transpose(0, 2, 1)
        return vh.conj().transpose(0, 2, 1) @ (scaled @ b), kept.sum(1), failed

    def exponential(self, a: ArrayType) -> Kernel:
        """`kernel(a)` is the exponential of each square matrix.

        Each matrix is halved until a Taylor polynomial is exact to rounding, and the polynomial's
        value is then squared as often. The polynomial is one in the fourth power, whose
        coefficients are cubics, since that takes the fewest products.
        """
        xp, size, dtype = self._xp, a.shape[-1], np.dtype(a.dtype)
        stack = ArrayType((math.prod(a.shape[:-2]), size, size), a.dtype)
        eps = float(np.finfo(dtype).eps)
        degree = 12 if eps > 1e-10 else 16
        reach = (eps / 2 * math.factorial(degree + 1)) ** (1 / (degree + 1))
        terms = [1 / math.factorial(power) for power in range(degree + 1)]
        weights = np.array([[*terms[i + 1 : i + 4], 0] for i in range(0, degree, 4)], dtype)
        weights[-1, -1] = terms[-1]
        on_device, elements = self._backend.from_host(weights), math.prod(a.shape)
        types = [(degree // 4, 4), (4, elements), (degree // 4, elements)]
        combine = self._backend.matmul(*(ArrayType(shape, a.dtype) for shape in types))
        product = self._backend.matmul(stack, stack, stack)

        def exponential(array: Array) -> Array:
            x = as_stack(array)
            halvings = xp.ceil(xp.log2(abs(x).sum(1).max(1) / reach))
            halvings = xp.where(xp.isfinite(halvings) & (halvings > 0), halvings, 0)[:, None, None]
            powers = xp.empty((4, *stack.shape), dtype)
            powers[0] = x * xp.exp2(-halvings)
            for i in (1, 2, 3):
                powers[i] = product(powers[i - 1], powers[0])
            cubics = combine(on_device, powers.reshape(4, elements))
            result = None
            for i in reversed(range(degree // 4)):
                cubic = xp.ascontiguousarray(cubics[i]).reshape(stack.shape[0], size * size)
                cubic[:, :: size + 1] += terms[4 * i]
                cubic = cubic.reshape(stack.shape)
                result = cubic if result is None else product(result, powers[3]) + cubic
            fewest = int(halvings.min())
            for done in range(int(halvings.max())):
                squared = product(result, result)
                result = squared if done < fewest else xp.where(halvings > done, squared, result)
            return self._backend.reshape(result, a.shape)

        return self.kernel(exponential)
