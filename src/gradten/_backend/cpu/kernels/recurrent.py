"""Recurrent cells, run over all the steps of a sequence, and their gradients.

One thread takes a *run* of the batch's rows through every step, so the threads never wait for each
other. A step multiplies the rows' state by a weight that was copied into panels once, and then
finishes each row with the cell's arithmetic. Long runs multiply fastest, but the pool gives a job
one thread for every two tasks. So each run counts as two items, of which the second is empty.

All arrays are row-major. `size` is the number of features in the state, and a row of gates has one
such *block* for each gate.
"""

from collections.abc import Callable

from gradten._backend.protocol import Array

from .blocks import BlockJob
from .codegen import inline
from .elementary import exp, tanh
from .lanes import LANES, Lanes, lanes_function, load, repeat, store
from .memory import call_address, copy_bytes, data_of, load_int, size_of, stride_of, zero_bytes
from .registers import PANEL_COLUMNS
from .target import ITEMSIZE, PANEL_BYTES


class PanelsJob(BlockJob):
    panels: Array
    """`[panel, depth, PANEL_COLUMNS]`."""
    matrix: Array
    """`[depth, columns]`, with any strides."""


def pack(job: PanelsJob, start: int, stop: int) -> None:
    """An item is one panel."""
    matrix = job.matrix
    for panel in range(start, stop):
        column = panel * PANEL_COLUMNS
        call_address(
            job.copy_block, data_of(job.panels) + panel * stride_of(job.panels, -3), PANEL_BYTES, 0,
            data_of(matrix) + column * stride_of(matrix, -1),
            stride_of(matrix, -2), stride_of(matrix, -1),
            size_of(matrix, -2), min(PANEL_COLUMNS, size_of(matrix, -1) - column),
        )  # fmt: skip


class StepProductJob(BlockJob):
    """`out = base + left @ weight`, for matrices that are row-major but for the rows of `base`."""

    panels: Array
    out: Array
    base: Array
    left: Array


@inline
def multiply_panels(
    job: BlockJob, panels: Array, start: int, stop: int,
    out: int, base: int, base_row: int, left: int, rows: int, columns: int,
) -> None:  # fmt: skip
    """Some panels of `out = base + left @ weight`. Each is read from memory only once."""
    depth = size_of(panels, -2)
    for column in range(start * PANEL_COLUMNS, stop * PANEL_COLUMNS, PANEL_COLUMNS):
        call_address(
            job.multiply, out + column * ITEMSIZE, columns * ITEMSIZE,
            base + column * ITEMSIZE, base_row, left, depth * ITEMSIZE, ITEMSIZE,
            data_of(panels) + column * depth * ITEMSIZE, PANEL_BYTES, 0,
            rows, min(PANEL_COLUMNS, columns - column), depth,
        )  # fmt: skip


def product(job: StepProductJob, start: int, stop: int) -> None:
    """One step's product alone, for threads that share out the weight. An item is one panel."""
    multiply_panels(
        job, job.panels, start, stop, data_of(job.out), data_of(job.base), stride_of(job.base, -2),
        data_of(job.left), size_of(job.out, -2), size_of(job.out, -1),
    )  # fmt: skip


class TimeSweepJob(BlockJob):
    """What the two passes share."""

    first_step: int
    end_step: int
    """The job takes the steps from `first_step` to before this one."""
    run_length: int
    descending: bool
    """Whether this pass takes the last step first."""
    rectified: bool
    """Whether an Elman cell has `relu` in place of `tanh`."""
    panels: Array | None
    """The weight of the state, as `pack` left it. Without it, the caller runs `product`."""
    lengths: Array | None
    states: Array
    """`[part, batch, size]`: the state, or the gradient at it, which each step replaces."""
    outputs: Array
    """`[step, batch, size]`: the outputs, or the gradient at them."""
    gates: Array
    """`[step, batch, gates * size]`. The forward pass turns the projected inputs into the gates."""
    previous: Array | None
    """`[step, batch, size]`: `h` before each step. It is kept only for a backward pass."""
    memory: Array | None
    """Likewise, an LSTM's `c` before each step, or the state's term in a GRU's candidate."""


class ForwardJob(TimeSweepJob):
    biases: Array
    """`[2, gates * size]`: the bias of the input, and that of the state."""
    from_state: Array
    """`[batch, gates * size]`: room for one step's projected state."""


class BackwardJob(TimeSweepJob):
    input_slopes: Array
    """The gradient at the projected inputs, in the shape of `gates`."""
    state_slopes: Array
    """The gradient at the projected states. Except in a GRU, this is `input_slopes` again."""


@lanes_function
def logistic(x: Lanes) -> Lanes:
    return x.like(1) / (exp(-x) + 1)


@lanes_function
def squash(x: Lanes) -> Lanes:
    return tanh(x)


@lanes_function
def rectify(x: Lanes) -> Lanes:
    return x.at_least(0)


@lanes_function
def where_active(y: Lanes, gradient: Lanes) -> Lanes:
    return (y <= 0).select(y.like(0), gradient)


@inline
def row_of(array: Array, index: int, row: int) -> int:
    """The address of `array[index, row]`, or 0 if there is no array."""
    if not array:
        return 0
    return data_of(array) + (index * size_of(array, -2) + row) * size_of(array, -1) * ITEMSIZE


@inline
def is_padding(job: TimeSweepJob, step: int, row: int) -> bool:
    return step >= load_int(data_of(job.lengths), row) if job.lengths else False


@inline
def count_running(job: TimeSweepJob, step: int, first: int, end: int) -> int:
    """How many rows there are from `first` to the last one that is not padding."""
    while end > first and is_padding(job, step, end - 1):
        end -= 1
    return end - first


@inline
def project(
    job: TimeSweepJob, out: int, base: int, base_row: int, left: int, rows: int, columns: int
) -> None:
    """`out = base + left @ weight`, if the job has the weight."""
    if job.panels:
        panels = size_of(job.panels, -3)
        multiply_panels(job, job.panels, 0, panels, out, base, base_row, left, rows, columns)


@inline
def add_three(a: int, b: int, c: int, at: int, count: int) -> Lanes:
    return load(a + at, count) + load(b + at, count) + load(c + at, count)


# Each of the next three functions replaces one row's state, and leaves its gates in `job.gates`.


@inline
def elman_step(job: ForwardJob, step: int, row: int) -> None:
    size, bias, h = size_of(job.states, -1), data_of(job.biases), row_of(job.states, 0, row)
    gates, from_state = row_of(job.gates, step, row), row_of(job.from_state, 0, row)
    for i in range(0, size, LANES):
        at, count = i * ITEMSIZE, size - i
        total = add_three(gates, bias, from_state, at, count)
        new = rectify(total) if job.rectified else squash(total)
        store(gates + at, new, count)
        store(h + at, new, count)


@inline
def gru_step(job: ForwardJob, step: int, row: int) -> None:
    size, bias, h = size_of(job.states, -1), data_of(job.biases), row_of(job.states, 0, row)
    gates, from_state = row_of(job.gates, step, row), row_of(job.from_state, 0, row)
    block, memory = size * ITEMSIZE, row_of(job.memory, step, row)
    for i in range(0, 2 * size, LANES):
        at, count = i * ITEMSIZE, 2 * size - i
        store(gates + at, logistic(add_three(gates, bias, from_state, at, count)), count)
    for i in range(0, size, LANES):
        at, last, count = i * ITEMSIZE, 2 * block + i * ITEMSIZE, size - i
        reset, update = load(gates + at, count), load(gates + block + at, count)
        term = load(from_state + last, count)
        candidate = squash(load(gates + last, count) + load(bias + last, count) + reset * term)
        store(h + at, candidate + update * (load(h + at, count) - candidate), count)
        if memory:
            store(gates + last, candidate, count)
            store(memory + at, term, count)


@inline
def lstm_step(job: ForwardJob, step: int, row: int) -> None:
    size, bias, h = size_of(job.states, -1), data_of(job.biases), row_of(job.states, 0, row)
    gates, from_state = row_of(job.gates, step, row), row_of(job.from_state, 0, row)
    block, c = size * ITEMSIZE, row_of(job.states, 1, row)
    if job.memory:
        copy_bytes(row_of(job.memory, step, row), c, block)
    for gate, length in (0, 2 * size), (2, size), (3, size):
        for i in range(0, length, LANES):
            at, count = gate * block + i * ITEMSIZE, length - i
            total = add_three(gates, bias, from_state, at, count)
            store(gates + at, squash(total) if gate == 2 else logistic(total), count)
    for i in range(0, size, LANES):
        at, count = i * ITEMSIZE, size - i
        admitted = load(gates + at, count) * load(gates + 2 * block + at, count)
        cell = load(gates + block + at, count) * load(c + at, count) + admitted
        store(c + at, cell, count)
        store(h + at, load(gates + 3 * block + at, count) * squash(cell), count)


def _forward(cell: Callable[[ForwardJob, int, int], None]) -> Callable[..., None]:
    def sweep(job: ForwardJob, start: int, stop: int) -> None:
        steps, batch = job.end_step - job.first_step, size_of(job.gates, -2)
        width, block = size_of(job.gates, -1), size_of(job.states, -1) * ITEMSIZE
        state_bias = data_of(job.biases) + width * ITEMSIZE
        for run in range((start + 1) // 2, (stop + 1) // 2):
            first, end = run * job.run_length, min((run + 1) * job.run_length, batch)
            from_state, h = row_of(job.from_state, 0, first), row_of(job.states, 0, first)
            for index in range(steps):
                step = job.end_step - 1 - index if job.descending else job.first_step + index
                if job.previous:
                    copy_bytes(row_of(job.previous, step, first), h, (end - first) * block)
                running = count_running(job, step, first, end)
                project(job, from_state, state_bias, 0, h, running, width)
                for row in range(first, end):
                    output = row_of(job.outputs, step, row)
                    if is_padding(job, step, row):
                        zero_bytes(output, block)
                        if job.memory:
                            zero_bytes(row_of(job.memory, step, row), block)
                    else:
                        cell(job, step, row)
                        copy_bytes(output, row_of(job.states, 0, row), block)

    return sweep


# Each of the next three functions writes one row's slopes. It also replaces the gradient at the
# row's state by the part of the earlier state's gradient that does not pass through the weight.


@inline
def elman_slopes(job: BackwardJob, step: int, row: int) -> None:
    size, dh, one = size_of(job.states, -1), row_of(job.states, 0, row), repeat(1.0)
    gates, given = row_of(job.gates, step, row), row_of(job.outputs, step, row)
    slopes = row_of(job.input_slopes, step, row)
    for i in range(0, size, LANES):
        at, count = i * ITEMSIZE, size - i
        g, y = load(dh + at, count) + load(given + at, count), load(gates + at, count)
        store(slopes + at, where_active(y, g) if job.rectified else g * (one - y * y), count)
    zero_bytes(dh, size * ITEMSIZE)


@inline
def gru_slopes(job: BackwardJob, step: int, row: int) -> None:
    size, dh, one = size_of(job.states, -1), row_of(job.states, 0, row), repeat(1.0)
    gates, given = row_of(job.gates, step, row), row_of(job.outputs, step, row)
    h, term = row_of(job.previous, step, row), row_of(job.memory, step, row)
    slopes, state_slopes = row_of(job.input_slopes, step, row), row_of(job.state_slopes, step, row)
    block = size * ITEMSIZE
    for i in range(0, size, LANES):
        at, count = i * ITEMSIZE, size - i
        g = load(dh + at, count) + load(given + at, count)
        reset, update = load(gates + at, count), load(gates + block + at, count)
        candidate = load(gates + 2 * block + at, count)
        at_candidate = g * (one - update)
        slope = at_candidate * (one - candidate * candidate)
        store(slopes + at, slope * reset * load(term + at, count) * (one - reset), count)
        store(slopes + block + at, at_candidate * update * (load(h + at, count) - candidate), count)
        store(slopes + 2 * block + at, slope, count)
        store(state_slopes + 2 * block + at, slope * reset, count)
        store(dh + at, g * update, count)
    copy_bytes(state_slopes, slopes, 2 * block)


@inline
def lstm_slopes(job: BackwardJob, step: int, row: int) -> None:
    size, dh, one = size_of(job.states, -1), row_of(job.states, 0, row), repeat(1.0)
    gates, given = row_of(job.gates, step, row), row_of(job.outputs, step, row)
    c, dc = row_of(job.memory, step, row), row_of(job.states, 1, row)
    block, slopes = size * ITEMSIZE, row_of(job.input_slopes, step, row)
    for i in range(0, size, LANES):
        at, count = i * ITEMSIZE, size - i
        admit, keep = load(gates + at, count), load(gates + block + at, count)
        candidate, emit = load(gates + 2 * block + at, count), load(gates + 3 * block + at, count)
        kept = keep * load(c + at, count)
        squashed = squash(kept + admit * candidate)
        at_squashed = (load(dh + at, count) + load(given + at, count)) * emit
        at_cell = load(dc + at, count) + at_squashed * (one - squashed * squashed)
        store(slopes + at, at_cell * admit * candidate * (one - admit), count)
        store(slopes + block + at, at_cell * kept * (one - keep), count)
        store(slopes + 2 * block + at, at_cell * admit * (one - candidate * candidate), count)
        store(slopes + 3 * block + at, at_squashed * squashed * (one - emit), count)
        store(dc + at, at_cell * keep, count)
    zero_bytes(dh, block)


def _backward(cell: Callable[[BackwardJob, int, int], None]) -> Callable[..., None]:
    def sweep(job: BackwardJob, start: int, stop: int) -> None:
        steps, batch = job.end_step - job.first_step, size_of(job.gates, -2)
        size, gate_bytes = size_of(job.states, -1), size_of(job.gates, -1) * ITEMSIZE
        for run in range((start + 1) // 2, (stop + 1) // 2):
            first, end = run * job.run_length, min((run + 1) * job.run_length, batch)
            for index in range(steps):
                step = job.end_step - 1 - index if job.descending else job.first_step + index
                for row in range(first, end):
                    if is_padding(job, step, row):
                        zero_bytes(row_of(job.input_slopes, step, row), gate_bytes)
                        zero_bytes(row_of(job.state_slopes, step, row), gate_bytes)
                    else:
                        cell(job, step, row)
                dh, slopes = row_of(job.states, 0, first), row_of(job.state_slopes, step, first)
                running = count_running(job, step, first, end)
                project(job, dh, dh, size * ITEMSIZE, slopes, running, size)

    return sweep


elman, gru, lstm = map(_forward, (elman_step, gru_step, lstm_step))
elman_backward, gru_backward, lstm_backward = map(
    _backward, (elman_slopes, gru_slopes, lstm_slopes)
)
