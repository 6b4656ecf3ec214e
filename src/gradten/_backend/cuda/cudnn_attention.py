"""Attention by cuDNN, through the package `nvidia-cudnn-frontend`.

Its statistics are stored as those of our own kernels, so either backward pass can follow either
forward one. Releases of cuDNN have misread some strides in silence, so each layout is first
compared with our own kernel.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from gradten._backend.common import HALF_FLOATS
from gradten._backend.cuda.attention import FIRST_WITH_TENSOR_CORES, empty_heads
from gradten._backend.cuda.device import Gpu, strides_of
from gradten._backend.cuda.geometry import PACK_BYTES, Ints
from gradten._backend.cuda.nvidia import INT_LIMIT, Declined, load, require_wanted
from gradten._backend.cuda.pointwise import copy, filler, pointwise
from gradten._backend.cuda.trial import verify_first
from gradten._backend.fused import Attention
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import log
from gradten._formulas.formula import formula

LOG_TOTAL = formula("log_total", lambda peak, reciprocal: peak - log(reciprocal))

_PACK = PACK_BYTES // 2
_FEWEST_POSITIONS = 64
"""cuDNN builds a kernel for each shape, which generating token by token would never pay back."""


def serves(device: Gpu, sizes: Attention) -> bool:
    """Whether to try cuDNN. It gets no mask, as it promises no zeros for a fully masked query."""
    return (
        sizes.dtype in HALF_FLOATS
        and sizes.mask is None
        and sizes.features % _PACK == sizes.value_features % _PACK == 0
        and min(sizes.queries, sizes.keys) >= _FEWEST_POSITIONS
        and sizes.scale > 0
        and int(device.context.compute_capability) >= FIRST_WITH_TENSOR_CORES
    )


def _has_aligned_rows(array: Array) -> bool:
    *steps, last = strides_of(array)
    extent = sum(size * step for size, step in zip(array.shape, steps, strict=False))
    whole = all(step > 0 and step % _PACK == 0 for step in steps)
    return last == 1 and whole and array.data.ptr % PACK_BYTES == 0 and extent < INT_LIMIT


class CudnnAttention:
    """Use this only while its device is current. Its methods and kernels may raise `Declined`."""

    def __init__(self, device: Gpu) -> None:
        require_wanted("cudnn")
        self._device = device
        self._running = threading.Lock()
        self._reported = False
        try:
            self._cudnn = import_module("cudnn")
            # The frontend opens this by its bare name, which finds pip's copy only if it is loaded.
            load("cudart")
            self._handle = self._cudnn.create_handle()
        except Exception as error:  # A broken installation fails in many ways.
            reason = f"cuDNN's frontend cannot be loaded: {error}"
            if not (isinstance(error, ModuleNotFoundError) and error.name == "cudnn"):
                self._report(reason)
            raise Declined(reason) from error

    def _report(self, reason: str) -> None:
        """Warn once of a fault. An absent frontend or an unsupported size is not a fault."""
        if not self._reported:
            self._reported = True
            message = f"cuDNN's attention is not used, because {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def forward(self, sizes: Attention, ours: Kernel) -> Kernel:
        device, rows = self._device, ArrayType((*sizes.query[:3], 1), "float32")
        run, ones = self._runner(sizes, 3), filler(device, rows)
        log_total = pointwise(device, LOG_TOTAL, [rows, rows], "float32", rows)

        def kernel(query: Array, key: Array, value: Array, mask: None) -> Array:
            result, totals = empty_heads(device, sizes.result, sizes.dtype), device.empty(*rows)
            run(query, key, value, result, totals)
            statistics = device.empty(sizes.statistics, "float32")
            peaks, reciprocals = _split_statistics(statistics)
            copy(device, totals, out=peaks)
            ones(1, out=reciprocals)
            return result, statistics

        def compared(made: Array) -> tuple[Array, Array]:
            return made[0], log_total(*_split_statistics(made[1]))

        return verify_first(device, "cuDNN's attention", kernel, ours, compared)

    def backward(self, sizes: Attention, ours: Kernel) -> Kernel:
        device, rows = self._device, ArrayType((*sizes.query[:3], 1), "float32")
        run = self._runner(sizes, 6)
        totals = pointwise(device, LOG_TOTAL, [rows, rows], "float32", rows)

        def kernel(gradient: Array, *saved: Array) -> Array:
            query, key, value, _, result, statistics = saved
            gradients = tuple(empty_heads(device, x.shape, sizes.dtype) for x in saved[:3])
            # The gradient of a sum repeats one element.
            gradient = gradient if _has_aligned_rows(gradient) else copy(device, gradient)
            run(
                query,
                key,
                value,
                result,
                gradient,
                totals(*_split_statistics(statistics)),
                *gradients,
            )
            return gradients

        return verify_first(device, "cuDNN's gradient of attention", kernel, ours)

    def _runner(self, sizes: Attention, inputs: int) -> Callable[..., None]:
        """A function of the arrays of `sdpa` or `sdpa_backward`, in order, and then the results."""

        @cache
        def build_plan(*layouts: tuple[Ints, Ints]) -> tuple[Any, list[Any], int] | None:
            try:
                return self._build(sizes, layouts[:inputs], layouts[inputs:])
            except Exception as error:  # The frontend's errors have no common class.
                if not isinstance(error, self._cudnn.cudnnGraphNotSupportedError):
                    self._report(f"it cannot build a plan: {error}")
                return None

        def run(*arrays: Array) -> None:
            if not all(_has_aligned_rows(x) for x in arrays if x.itemsize == 2):
                raise Declined("cuDNN needs rows that are contiguous and aligned")
            with self._running:
                stream = self._device.cupy.cuda.get_current_stream().ptr
                self._cudnn.set_stream(self._handle, stream)
                plan = build_plan(*((x.shape, strides_of(x)) for x in arrays))
                if plan is None:
                    raise Declined("cuDNN has no kernel for these sizes")
                graph, tensors, room = plan
                workspace = self._device.empty((max(room, 1),), "uint8")
                addresses = dict(zip(tensors, (x.data.ptr for x in arrays), strict=True))
                try:
                    graph.execute(addresses, workspace.data.ptr, handle=self._handle)
                except Exception as error:  # If the device is at fault, our kernel will say so.
                    self._report(f"it cannot run its plan: {error}")
                    raise Declined(f"cuDNN cannot run its plan: {error}") from error

        return run

    def _build(
        self,
        sizes: Attention,
        inputs: Sequence[tuple[Ints, Ints]],
        outputs: Sequence[tuple[Ints, Ints]],
    ) -> tuple[Any, list[Any], int]:
        cudnn = self._cudnn
        wide = cudnn.data_type.FLOAT
        stored = cudnn.data_type.HALF if sizes.dtype == "float16" else cudnn.data_type.BFLOAT16
        graph = cudnn.pygraph(
            io_data_type=stored,
            intermediate_data_type=wide,
            compute_data_type=wide,
            handle=self._handle,
        )

        def dtype(shape: Ints) -> object:
            return wide if shape[-1] == 1 else stored  # Only the totals have one column.

        given = [
            graph.tensor(dim=list(shape), stride=list(strides), data_type=dtype(shape))
            for shape, strides in inputs
        ]
        named = dict(zip(("q", "k", "v", "o", "dO", "stats"), given, strict=False))
        options = {"attn_scale": sizes.scale, "use_causal_mask": sizes.causal}
        if "stats" in named:
            made = graph.sdpa_backward(**named, **options)
        else:
            made = graph.sdpa(**named, **options, generate_stats=True)
        for tensor, (shape, strides) in zip(made, outputs, strict=True):
            tensor.set_output(True).set_dim(list(shape)).set_stride(list(strides))
            tensor.set_data_type(dtype(shape))
        graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        return graph, [*given, *made], graph.get_workspace_size()


def _split_statistics(statistics: Array) -> tuple[Array, Array]:
    columns = statistics.transpose(0, 1, 3, 2)
    return columns[..., :1], columns[..., 1:]
