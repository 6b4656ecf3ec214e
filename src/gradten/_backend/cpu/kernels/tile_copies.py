"""Copying a matrix of any strides to another. Only the size of an element matters, not its type."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import log2
from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils

from .codegen import (
    I32,
    I64,
    count_to,
    effect,
    pointer,
    read_vector,
    splat,
    stream_vector,
    transpose_vectors,
    write_vector,
)
from .target import REGISTER_BYTES

_BYTE = ir.IntType(8)
# From this length on, the C library copies a row faster than a plain loop does.
_LONG_ROW_BYTES = 1 << 14
# A shorter row has too few whole cache lines to be written past the caches.
_STREAMED_ROW_BYTES, _LINE = 1024, 64


class _Matrix(NamedTuple):
    address: ir.Value
    row: ir.Value
    step: ir.Value


class _Copy:
    """The IR of one copy. Each method serves one arrangement of strides."""

    def __init__(self, builder: ir.IRBuilder, itemsize: int, *arguments: ir.Value) -> None:
        self.builder, self.itemsize = builder, itemsize
        self.target, self.source = _Matrix(*arguments[:3]), _Matrix(*arguments[3:6])
        self.rows, self.columns, self.streams = arguments[6:]
        self.element = ir.IntType(8 * itemsize)
        self.end = builder.append_basic_block()

    def at(self, matrix: _Matrix, row: ir.Value, column: ir.Value) -> ir.Value:
        add, mul = self.builder.add, self.builder.mul
        return add(add(matrix.address, mul(row, matrix.row)), mul(column, matrix.step))

    def read(self, address: ir.Value, lanes: int) -> ir.Value:
        return read_vector(self.builder, address, ir.VectorType(self.element, lanes)(None))

    def read_one(self, address: ir.Value) -> ir.Value:
        return self.builder.load(pointer(self.builder, address, self.element), align=1)

    @contextmanager
    def case(self, stride: ir.Value, elements: int, columns: int, rows: int = 1) -> Iterator[None]:
        """A method for dense target rows, a `stride` of so many elements, and these least sizes."""
        builder, compare = self.builder, self.builder.icmp_signed
        fits = compare("==", self.target.step, I64(self.itemsize))
        fits = builder.and_(fits, compare("==", stride, I64(elements * self.itemsize)))
        fits = builder.and_(fits, compare(">=", self.columns, I64(columns)))
        with builder.if_then(builder.and_(fits, compare(">=", self.rows, I64(rows)))):
            yield
            builder.branch(self.end)

    @contextmanager
    def runs(self, size: ir.Value, length: int) -> Iterator[ir.Value]:
        """The starts of runs that cover `size`. The last run may overlap the one before it."""
        builder = self.builder
        last = builder.sub(size, I64(length))
        with count_to(builder, size, length) as start:
            yield builder.select(builder.icmp_signed("<", start, last), start, last)

    def by_vectors(self, lanes: int, read: Callable[[ir.Value, int], ir.Value]) -> None:
        """The first and the last vector of a row overlap the others, whose stores are aligned."""
        builder, add, sub = self.builder, self.builder.add, self.builder.sub
        last = sub(self.columns, I64(lanes))

        def move(column: ir.Value) -> None:
            value = read(self.at(self.source, row, column), lanes)
            write_vector(builder, self.at(self.target, row, column), value)

        with count_to(builder, self.rows) as row:
            start = builder.lshr(self.at(self.target, row, I64(0)), I64(int(log2(self.itemsize))))
            first = sub(I64(lanes), builder.and_(start, I64(lanes - 1)))
            move(I64(0))
            with count_to(builder, sub(last, first), lanes) as column:
                move(add(first, column))
            move(last)

    def read_repeated(self, address: ir.Value, lanes: int) -> ir.Value:
        return splat(self.builder, self.read_one(address), lanes)

    def read_reversed(self, address: ir.Value, lanes: int) -> ir.Value:
        value = self.read(self.builder.sub(address, I64((lanes - 1) * self.itemsize)), lanes)
        order = ir.VectorType(I32, lanes)(list(reversed(range(lanes))))
        return self.builder.shuffle_vector(value, value, order)

    def read_alternate(self, address: ir.Value, lanes: int) -> ir.Value:
        """Every other element. The second vector ends at the last of those."""
        later = self.read(self.builder.add(address, I64((lanes - 1) * self.itemsize)), lanes)
        order = ir.VectorType(I32, lanes)([2 * i + (2 * i >= lanes) for i in range(lanes)])
        return self.builder.shuffle_vector(self.read(address, lanes), later, order)

    def by_rows(self) -> None:
        builder = self.builder
        with count_to(builder, self.rows) as row:
            ends = [self.at(matrix, row, I64(0)) for matrix in (self.target, self.source)]
            target, source = (pointer(builder, end, _BYTE) for end in ends)
            cgutils.raw_memcpy(builder, target, source, self.columns, self.itemsize)

    def by_streams(self) -> None:
        """The whole cache lines of each row go past the caches."""
        builder, add, sub = self.builder, self.builder.add, self.builder.sub
        size, line = builder.mul(self.columns, I64(self.itemsize)), ir.VectorType(_BYTE, _LINE)

        def copy_line(at: ir.Value) -> None:
            write_vector(
                builder, add(target, at), read_vector(builder, add(source, at), line(None))
            )

        with count_to(builder, self.rows) as row:
            target, source = (self.at(matrix, row, I64(0)) for matrix in (self.target, self.source))
            head = builder.and_(sub(I64(0), target), I64(_LINE - 1))
            body = builder.and_(sub(size, head), I64(-_LINE))
            with builder.if_then(builder.icmp_signed("!=", head, I64(0))):
                copy_line(I64(0))
            with builder.if_then(builder.icmp_signed("!=", add(head, body), size)):
                copy_line(sub(size, I64(_LINE)))
            with count_to(builder, body, _LINE) as start:
                value = read_vector(builder, add(source, add(head, start)), line(None))
                stream_vector(builder, add(target, add(head, start)), value, _LINE)

    def by_squares(self, side: int) -> None:
        builder, add = self.builder, self.builder.add
        with self.runs(self.columns, side) as column, self.runs(self.rows, side) as row:
            starts = [self.at(self.source, row, add(column, I64(i))) for i in range(side)]
            lines = transpose_vectors(builder, [self.read(start, side) for start in starts])
            for i, line in enumerate(lines):
                write_vector(builder, self.at(self.target, add(row, I64(i)), column), line)

    def by_elements(self) -> None:
        """The inner loop takes the longer side."""
        builder = self.builder
        is_tall = builder.icmp_signed("<", self.columns, self.rows)

        def turned(a: ir.Value, b: ir.Value) -> tuple[ir.Value, ir.Value]:
            return builder.select(is_tall, b, a), builder.select(is_tall, a, b)

        rows, columns = turned(self.rows, self.columns)
        target, source = (_Matrix(m[0], *turned(*m[1:])) for m in (self.target, self.source))
        with count_to(builder, rows) as row, count_to(builder, columns, unroll=4) as column:
            place = pointer(builder, self.at(target, row, column), self.element)
            builder.store(self.read_one(self.at(source, row, column)), place, align=1)

    def emit(self) -> None:
        step, lanes = self.source.step, REGISTER_BYTES // self.itemsize
        streams = self.builder.icmp_signed("!=", self.streams, I64(0))
        least = _STREAMED_ROW_BYTES // self.itemsize
        with self.builder.if_then(streams), self.case(step, 1, least):
            self.by_streams()
        with self.case(step, 1, _LONG_ROW_BYTES // self.itemsize):
            self.by_rows()
        if self.itemsize <= 8:
            short = min(lanes, 4)
            cases = (1, self.read), (0, self.read_repeated), (-1, self.read_reversed)
            for elements, read in (*cases, (2, self.read_alternate)):
                with self.case(step, elements, lanes):
                    self.by_vectors(lanes, read)
            for elements, read in cases[:2]:
                with self.case(step, elements, short):
                    self.by_vectors(short, read)
            for side in sorted({min(lanes, 16), short}, reverse=True):
                with self.case(self.source.row, 1, side, side):
                    self.by_squares(side)
        self.by_elements()
        self.builder.branch(self.end)
        self.builder.position_at_end(self.end)


def tile_copier(itemsize: int) -> Callable[..., None]:
    """A function for compiled code, which copies elements of this size.

    Its arguments are the address, the row stride and the column stride of the target, the same for
    the source, the numbers of rows and of columns, and whether to write past the caches.
    """
    return effect(lambda builder, *arguments: _Copy(builder, itemsize, *arguments).emit())
