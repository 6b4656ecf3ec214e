"""Complex arrays and their parts, in the functions that NumPy and CuPy share."""

from __future__ import annotations

from collections.abc import Callable

from gradten._backend.protocol import Array, ArrayType, Backend, Kernel

PARTS = {"complex64": "float32", "complex128": "float64"}
"""The dtype of the parts of each complex dtype."""

WHOLES = {part: whole for whole, part in PARTS.items()}


def pairs(z: Array) -> Array:
    """A view of a complex array with a last axis for the real and the imaginary part."""
    # A new axis of size 1 counts as contiguous, so this is a view whatever the strides are.
    return z[..., None].view("f" if z.itemsize == 8 else "d")


class ComplexBackend:
    """The conventions are those of `protocol`. An array's `real` and `imag` are views."""

    def __init__(
        self,
        backend: Backend,
        wrap: Callable[[Kernel], Kernel],
        empty: Callable[[ArrayType], Array],
        address: Callable[[Array], int] = lambda _: 0,
    ) -> None:
        """`wrap` puts a kernel in the context that the device needs, in which `empty` is called.

        A device whose complex elements must lie at multiples of their size gives `address`.
        """
        self._backend, self._xp = backend, backend.xp
        self._wrap, self._empty, self._address = wrap, empty, address

    def from_pairs(self, x: Array) -> Array:
        """The inverse of `pairs`: a view if each pair lies in memory as a complex number does."""
        size = 2 * x.itemsize
        dtype = "complex64" if size == 8 else "complex128"
        if x.flags.c_contiguous and x.size and not self._address(x) % size:
            return x.view(dtype)[..., 0]
        steps = [step for step, count in zip(x.strides, x.shape[:-1], strict=False) if count > 1]
        if x.strides[-1] != x.itemsize or any(at % size for at in (self._address(x), *steps)):
            return self.join(ArrayType(x.shape[:-1], dtype))(x[..., 0], x[..., 1])
        return x.view(dtype)[..., 0]

    def join(self, result: ArrayType) -> Kernel:
        """`kernel(real, imag)` makes complex numbers of parts that broadcast. `None` is zero."""
        backend, zero = self._backend, ArrayType((), PARTS[result.dtype])

        def kernel(real: Array, imag: Array) -> Array:
            out = self._empty(result)
            for target, part in ((out.real, real), (out.imag, imag)):
                given = backend.full(zero, 0) if part is None else part
                backend.write(target, backend.broadcast(given, result.shape))
            return out

        return self._wrap(kernel)

    def unary(self, function: str, result: ArrayType) -> Kernel:
        """`kernel(z, out=None)` is the array module's "conjugate" or "absolute"."""
        ufunc, empty = getattr(self._xp, function), self._empty

        def kernel(z: Array, out: Array = None) -> Array:
            if out is None and z.flags.c_contiguous:
                out = empty(result)
            # Without `out`, the result lies in memory as the operand does.
            return ufunc(z) if out is None else ufunc(z, out=out)

        return self._wrap(kernel)
