"""Matrix products: by cuBLAS on the operands where they lie, or else by our own kernel."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TypeAlias

from gradten._backend.common import ceil_div
from gradten._backend.cuda import geometry
from gradten._backend.cuda.cublas_matmul import DATA_TYPES, Cublas, Gemm, StridedMatrices
from gradten._backend.cuda.device import Gpu, as_struct, strides_of
from gradten._backend.cuda.geometry import PACK_BYTES, Ints, Launch, Walk
from gradten._backend.cuda.nvidia import Declined, OnDemand, is_wanted, prefer
from gradten._backend.cuda.pointwise import align, copy, reshape
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, wrap_template
from gradten._backend.protocol import Array, ArrayType, Kernel

_SIDE, _TILE = 16, 64
_MOST_CALLS = 16
"""A batch that needs more calls of cuBLAS than this is copied, so that it needs one."""

_RunProduct: TypeAlias = Callable[[Array, Array, Array, Array | None], None]
"""A function of the result, the operands and the bias."""


@cache
def source(dtype: str, rank: int) -> KernelSource:
    stored, total = ctype(dtype), ELEMENTS[dtype].total
    parameters = (
        f"{stored}* out, const {stored}* left, const {stored}* right, const {stored}* bias,"
        f" const Walk<{rank}, 2> batch, const Walk<3, 2> matrix"
    )
    # Unsigned, so that a sum of integers wraps.
    call = f"product<{'u64' if total == 'int64' else ctype(total)}>"
    return wrap_template("product", "product", call, parameters, _SIDE * _SIDE)


def blas_layout(shape: Ints, strides: Ints) -> tuple[bool, int] | None:
    """Whether a batch's matrices lie by columns, and their leading stride, if BLAS takes them."""
    (*_, rows, columns), (*steps, down, across) = shape, strides
    if any(step < 0 for step in steps):
        return None
    if (across == 1 or columns == 1) and (rows == 1 or down >= columns):
        return False, down if rows > 1 else columns
    if (down == 1 or rows == 1) and (columns == 1 or across >= rows):
        return True, across if columns > 1 else rows
    return None


def split_batch(walk: Walk) -> tuple[int, Ints, list[Ints]]:
    """The size and strides of the walk's longest dim, and the offsets of each step of the rest."""
    dims = sorted(zip(walk.sizes, zip(*walk.strides, strict=True), strict=True))
    (size, steps), others = dims[-1], dims[:-1]
    moves = ([tuple(i * step for step in steps) for i in range(n)] for n, steps in others)
    start = (0,) * len(steps)
    offsets = [
        tuple(map(sum, zip(start, *path, strict=True))) for path in itertools.product(*moves)
    ]
    return size, steps, offsets


class CudaMatmul:
    """Makes the kernels of matrix products, which run on the current device."""

    def __init__(self, device: Gpu) -> None:
        self._device = device
        self.cublas = OnDemand(self._load)

    def _load(self) -> Cublas:
        try:
            return Cublas(self._device)
        except Declined as reason:
            if is_wanted("cublas"):
                message = f"matrix products on the GPU will be slow, because {reason}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            raise

    def matmul(self, a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
        """`kernel(a, b, bias=None)`, where a bias has the result's last size."""
        device, dtype = self._device, result.dtype
        if 0 in a.shape or 0 in b.shape:
            return lambda left, right: device.zeros(*result)

        right_shape = b.shape if len(b.shape) > 1 else (*b.shape, 1)
        # A batch times one matrix is a single product, which is much faster than a batch of them.
        flat = len(a.shape) == 1 or len(right_shape) == 2
        left_shape = (math.prod(a.shape[:-1]), a.shape[-1]) if flat else a.shape
        batch = () if len(right_shape) == 2 else result.shape[: max(len(a.shape), len(b.shape)) - 2]
        plan = lru_cache(maxsize=64)(
            _ProductPlanner(self.cublas, device, dtype, batch, left_shape, right_shape)
        )

        def kernel(left: Array, right: Array, bias: Array | None = None) -> Array:
            left, right = reshape(device, left, left_shape), reshape(device, right, right_shape)
            out = device.empty(*result)
            addresses = left.data.ptr % PACK_BYTES, right.data.ptr % PACK_BYTES
            run = plan(strides_of(left), strides_of(right), addresses, bias is not None)
            run(out, left, right, None if bias is None else align(device, bias))
            return out

        return kernel


class _ProductPlanner:
    """A product of given sizes. A call with the operands' strides gives a function to run."""

    def __init__(
        self,
        cublas: OnDemand[Cublas],
        device: Gpu,
        dtype: str,
        batch: Ints,
        left: Ints,
        right: Ints,
    ) -> None:
        self._cublas, self._device, self._dtype = cublas, device, dtype
        self._batch, self._shapes = batch, (left, right)
        self._sizes = left[-2], right[-1], left[-1]

    def __call__(self, left: Ints, right: Ints, addresses: Ints, biased: bool) -> _RunProduct:
        strides = left, right
        ours = self._by_kernel(strides)
        if self._dtype not in DATA_TYPES:
            return ours
        return prefer(lambda: self._by_cublas(strides, addresses, biased), ours)

    def _steps(self, shape: Ints, strides: Ints) -> Ints:
        return geometry.broadcast_strides(shape[:-2], strides[:-2], len(self._batch))

    def _by_kernel(self, strides: tuple[Ints, Ints]) -> _RunProduct:
        (rows, columns, _), (left, right) = self._sizes, strides
        walk = geometry.collapse(self._batch, list(map(self._steps, self._shapes, strides)))
        matrix = Walk(self._sizes, ((left[-2], 0, left[-1]), (0, right[-1], right[-2])))
        blocks = math.prod(self._batch) * ceil_div(rows, _TILE) * ceil_div(columns, _TILE)
        code, walks = source(self._dtype, len(walk.sizes)), (as_struct(walk), as_struct(matrix))
        launch = self._device.bind(code, Launch(blocks, (_SIDE, _SIDE)))
        return lambda *arrays: launch((*arrays, *walks))

    def _by_cublas(self, strides: tuple[Ints, Ints], addresses: Ints, biased: bool) -> _RunProduct:
        device, batch, itemsize = self._device, self._batch, ELEMENTS[self._dtype].itemsize
        result = (*batch, *self._sizes[:2])
        shapes = [*self._shapes, result]
        layouts, starts = [*strides, geometry.row_major_strides(result)], [*addresses, 0]
        copied: dict[int, Ints] = {}

        def pack(operand: int, shape: Ints) -> None:
            copied[operand] = shapes[operand] = shape
            layouts[operand], starts[operand] = geometry.row_major_strides(shape), 0

        def walk(*operands: int) -> Walk:
            return geometry.collapse(batch, [self._steps(shapes[i], layouts[i]) for i in operands])

        for operand in range(2):
            if blas_layout(shapes[operand], layouts[operand]) is None:
                pack(operand, shapes[operand])
        if math.prod(batch) > _MOST_CALLS * max(walk(0, 1, 2).sizes):
            for operand in range(2):
                if len(walk(operand, 2).sizes) > 1:
                    pack(operand, (*batch, *shapes[operand][-2:]))

        count, steps, offsets = split_batch(walk(0, 1, 2))
        offsets = [tuple(itemsize * offset for offset in each) for each in offsets]
        matrices = []
        for i, step in enumerate(steps):
            stored = blas_layout(shapes[i], layouts[i])
            assert stored is not None
            later = [step * itemsize] * (count > 1) + [each[i] for each in offsets]
            matrices.append(StridedMatrices(*stored, step, math.gcd(PACK_BYTES, starts[i], *later)))
        of_left, of_right, of_out = matrices
        gemm = Gemm(self._dtype, count, *self._sizes, of_left, of_right, of_out, biased)
        multiply = self._cublas().prepare(gemm)

        def run(out: Array, left: Array, right: Array, bias: Array | None) -> None:
            operands = [left, right]
            for operand, shape in copied.items():
                operands[operand] = copy(device, device.cupy.broadcast_to(operands[operand], shape))
            a, b = operands[0].data.ptr, operands[1].data.ptr
            added = 0 if bias is None else bias.data.ptr
            for to_left, to_right, to_out in offsets:
                multiply(out.data.ptr + to_out, a + to_left, b + to_right, added)

        return run
