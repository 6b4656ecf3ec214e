"""Launching the kernels of recurrent layers. See `FusedBackend.recurrence`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool, threads
from gradten._backend.cpu.numba_matmul import block_functions, part_size
from gradten._backend.fused import Recurrence
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel

# With more rows than this, one step's gates would push the weight out of the cache.
_MOST_ROWS = 96
# Each thread reads the whole weight at each step. If the weight has this many bytes and a thread
# has too few rows to make up for that, the threads share out the weight instead, step by step.
_SHARED_FROM, _FEWEST_ROWS = 2 << 20, 12


def _packer(depth: int, columns: int, dtype: str) -> Kernel:
    """A function that copies a matrix of these sizes into panels."""
    width = compiler.load_module("registers", dtype).PANEL_COLUMNS
    count, pack = ceil_div(columns, width), compiler.load_module("recurrent", dtype).pack
    run = pool.launcher(
        pack, items=count, grain=pool.grain(depth * width), **block_functions(dtype)
    )
    allocate = buffers.allocator((count, depth, width), numpy_dtype(dtype))

    def kernel(matrix: Array) -> Array:
        run(panels=(panels := allocate()), matrix=matrix)
        return panels

    return kernel


def _sweeper(sizes: Recurrence, backward: bool) -> Callable[..., None]:
    """A function that runs one pass. No result depends on how the work is shared out."""
    name = sizes.cell if sizes.cell in ("lstm", "gru") else "elman"
    kernel = getattr(compiler.load_module("recurrent", sizes.dtype), name + "_backward" * backward)
    tile = compiler.load_module("registers", sizes.dtype).SHORT_TILE_ROWS

    @cache
    def launcher(team: int, steps: int) -> Callable[..., None]:
        runs = team * ceil_div(sizes.batch, team * _MOST_ROWS)
        length = part_size(sizes.batch, runs, tile)
        return pool.launcher(
            kernel,
            items=2 * ceil_div(sizes.batch, length),
            grain=pool.grain(length * steps * sizes.gates[-1]),
            run_length=length,
            descending=sizes.reverse != backward,
            rectified=sizes.cell == "relu",
            **block_functions(sizes.dtype),
        )

    @cache
    def multiplier(count: int, panel_elements: int) -> Callable[..., None]:
        product = compiler.load_module("recurrent", sizes.dtype).product
        grain = pool.grain(panel_elements)
        return pool.launcher(product, items=count, grain=grain, **block_functions(sizes.dtype))

    def step_by_step(run: Callable[..., None], panels: Array, arrays: dict[str, Array]) -> None:
        multiply, h = multiplier(len(panels), panels[0].size), arrays["states"][0]
        bias = None if backward else np.broadcast_to(arrays["biases"][1], sizes.gates[1:])
        for step in range(sizes.steps)[:: -1 if sizes.reverse != backward else 1]:
            if not backward:
                multiply(panels, arrays["from_state"], bias, h)
            run(step, step + 1, panels=None, **arrays)
            if backward:
                multiply(panels, h, h, arrays["state_slopes"][step])

    def sweep(lengths: Array, panels: Array, **arrays: Array) -> None:
        arrays["lengths"] = None if lengths is None else buffers.row_major(lengths, "int64")
        team = threads.get_num_threads()
        if team > 1 and panels.nbytes >= _SHARED_FROM and sizes.batch < team * _FEWEST_ROWS:
            step_by_step(launcher(team, 1), panels, arrays)
        else:
            launcher(team, sizes.steps)(0, sizes.steps, panels=panels, **arrays)

    return sweep


def recurrence(backend: Backend, sizes: Recurrence, saving: bool) -> Kernel:
    (steps, batch, width), dtype, wide = sizes.gates, sizes.dtype, numpy_dtype(sizes.dtype)
    shapes = (steps, batch, sizes.inputs), (sizes.inputs, width), sizes.gates
    product = backend.matmul(*[ArrayType(shape, dtype) for shape in shapes])
    pack, sweep = _packer(sizes.size, width, dtype), _sweeper(sizes, backward=False)
    allocate, allocate_steps, allocate_room = (
        buffers.allocator(shape, wide) for shape in (sizes.result, sizes.outputs, (batch, width))
    )
    has_memory = saving and len(sizes.saved) == 3

    def kernel(x: Array, weight_ih: Array, weight_hh: Array, *others: Array) -> Array:
        bias_ih, bias_hh, lengths, *state = others
        result, biases = allocate(), np.zeros((2, width), wide)
        for target, given in zip(
            (*biases, *result[steps:]), (bias_ih, bias_hh, *state), strict=True
        ):
            if given is not None:
                target[...] = given
        gates = buffers.row_major(product(x, weight_ih.T), dtype)
        previous = allocate_steps() if saving else None
        memory = allocate_steps() if has_memory else None
        sweep(
            lengths, panels=pack(weight_hh.T), states=result[steps:], outputs=result, gates=gates,
            previous=previous, memory=memory, biases=biases, from_state=allocate_room(),
        )  # fmt: skip
        return (result, previous, gates, memory)[: 3 + has_memory] if saving else result

    return kernel


def recurrence_backward(sizes: Recurrence) -> Kernel:
    dtype, is_gru = sizes.dtype, sizes.cell == "gru"
    pack, sweep = _packer(sizes.gates[-1], sizes.size, dtype), _sweeper(sizes, backward=True)
    allocate = buffers.allocator(sizes.gates, numpy_dtype(dtype))

    def kernel(gradient: Array, weight_hh: Array, lengths: Array, *saved: Array) -> Array:
        gradient, previous, gates, *memory = (
            buffers.row_major(x, dtype) for x in (gradient, *saved)
        )
        states = buffers.copy(gradient[sizes.steps :], dtype)
        slopes = [allocate() for _ in range(1 + is_gru)]
        sweep(
            lengths, panels=pack(weight_hh), states=states, outputs=gradient, gates=gates,
            previous=previous, memory=memory[0] if memory else None,
            input_slopes=slopes[0], state_slopes=slopes[-1],
        )  # fmt: skip
        return states, *slopes

    return kernel
