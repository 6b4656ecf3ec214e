"""The names of `cupy` and `cupyx` that gradten uses, with CuPy's limits where they matter."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

import numpy as np

from tests.emulator import arrays, extras, graphs, nvidia, special
from tests.emulator.arrays import allocated, on_device, resident, ufunc
from tests.emulator.extras import linalg
from tests.emulator.kernels import RawKernel

# Only what CuPy has under the same name and meaning belongs here.
_AS_IN_NUMPY = [
    "arange",
    "argsort",
    "ascontiguousarray",
    "concatenate",
    "cumsum",
    "flatnonzero",
    "matmul",
    "searchsorted",
    "unique",
]
# A result's size depends on the values. A sort is only queued, by Thrust's `par_nosync`.
_WAITING = ["argwhere", "flatnonzero", "unique"]


def _add_at(target, indices, values):
    if target.dtype.name not in ("int32", "int64", "float16", "float32", "float64"):
        raise TypeError(f"CuPy's add.at does not take {target.dtype}")
    np.add.at(target, indices, values)


def _add():
    add = ufunc(np.add)
    add.at = on_device(_add_at)
    return add


class _CsrArray:
    def __init__(self, parts, shape):
        from scipy.sparse import csr_array

        self._parts = parts
        self._matrix = csr_array(resident(parts), shape=shape)

    def __matmul__(self, dense):
        resident(self._parts)
        # cuSPARSE gives a product in column-major order.
        return allocated((self._matrix @ resident(dense)).T).transpose()


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


def modules():
    """The fake modules, by their names in `sys.modules`."""
    runtime = _module(
        "cupy.cuda.runtime", getDevice=arrays.current_device, getDeviceCount=lambda: arrays.DEVICES
    )
    cuda = _module("cupy.cuda", Device=arrays.Device, runtime=runtime, **graphs.CUDA_NAMES)
    cupy = _module(
        "cupy",
        cuda=cuda,
        ndarray=arrays.ndarray,
        RawKernel=RawKernel,
        get_default_memory_pool=lambda: graphs.MemoryPool(),
        empty=arrays.empty,
        zeros=arrays.zeros,
        add=_add(),
        broadcast_to=lambda array, shape: array.view_of(np.broadcast_to(array.memory, shape)),
        may_share_memory=lambda a, b: np.may_share_memory(a.memory, b.memory),
        **{name: on_device(getattr(np, name)) for name in _AS_IN_NUMPY},
    )
    for extra in iter_modules(extras.__path__, f"{extras.__name__}."):
        vars(cupy).update(import_module(extra.name).NAMES)
    for name in _WAITING:
        setattr(cupy, name, arrays.waiting(getattr(cupy, name)))
    sparse = _module("cupyx.scipy.sparse", csr_array=_CsrArray)
    scipy = _module("cupyx.scipy", sparse=sparse)
    scipy.special = _module("cupyx.scipy.special", **special.NAMES)
    scipy.linalg = _module("cupyx.scipy.linalg", **linalg.SCIPY_NAMES)
    cupyx = _module("cupyx", scipy=scipy, empty_pinned=arrays.empty_pinned)
    fakes = cupy, cuda, runtime, cupyx, scipy, scipy.linalg, scipy.special, sparse
    return {module.__name__: module for module in fakes} | nvidia.modules()
