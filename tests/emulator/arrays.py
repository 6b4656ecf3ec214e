"""Device arrays over NumPy. They know their device, and never mix with another's or the host's."""

import copy
import ctypes
import math
import operator
import threading
import weakref
from types import SimpleNamespace

import numpy as np

from tests.emulator import graphs

DEVICES = 2
CAPACITY = 1 << 33
"""The largest allocation that succeeds, in bytes."""

_ALIGNMENT = 256
_POISON = 0xFF  # NaN in every float dtype, so that an element which no kernel wrote shows.


class OutOfMemoryError(MemoryError):
    pass


class _Current(threading.local):
    def __init__(self):
        self.stack = [0]


_current = _Current()
_allocations = weakref.WeakValueDictionary()


_pinned = weakref.WeakValueDictionary()


def empty_pinned(shape, dtype=float):
    array = np.empty(shape, dtype)
    _pinned[id(array)] = array
    return array


def waiting(function):
    """`function`, as a call that makes the host wait for the device."""

    def run(*args, **kwargs):
        graphs.require_no_capture()
        graphs.catch_up()
        return function(*args, **kwargs)

    return run


def current_device():
    return _current.stack[-1]


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = current_device() if device is None else device

    def __enter__(self):
        if not 0 <= self.id < DEVICES:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        _current.stack.append(self.id)
        return self

    def __exit__(self, *args):
        _current.stack.pop()

    def use(self):
        with self:
            pass
        _current.stack[-1] = self.id
        return self


def zeros(shape, dtype=float):
    dtype = np.dtype(dtype)
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * dtype.itemsize
    if size > CAPACITY:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    _allocations[current_device(), memory.ctypes.data + start, size] = memory
    if graphs.capturing():
        graphs.defer(lambda: memory.fill(0))
    array = ndarray(memory[start : start + size].view(dtype).reshape(shape), current_device())
    array.loan = graphs.borrow(size)
    return array


def empty(shape, dtype=float):
    array = zeros(shape, dtype)
    memory = array.memory.reshape(-1).view(np.uint8)
    graphs.defer(lambda: memory.fill(_POISON))
    return array


def pointed_at(table):
    """The bounds of the current device's live allocations that a table of addresses points into."""
    addresses = np.sort(resident(table))
    return [
        edge
        for device, start, size in list(_allocations)
        if device == current_device() and np.diff(addresses.searchsorted([start, start + size]))[0]
        for edge in (start, start + size)
    ]


def memory_at(address, size):
    """The current device's bytes, which keep their allocation alive and must lie within it."""
    graphs.catch_up()
    for (device, start, length), memory in list(_allocations.items()):
        if start <= address < start + length:
            assert device == current_device(), f"memory of device {device} was used on another"
            assert address + size <= start + length, "an access was out of bounds"
            return memory[address - memory.ctypes.data :][:size]
    return (ctypes.c_char * size).from_address(address)  # It came by DLPack.


def allocated(value):
    """A NumPy result, in new memory on the current device."""
    if isinstance(value, tuple):
        return tuple(map(allocated, value))
    array = empty(np.shape(value), value.dtype)
    array.memory[...] = value
    return array


def resident(value):
    """What NumPy should see of an argument, all of whose arrays must be on the current device."""
    if isinstance(value, tuple | list):
        return type(value)(map(resident, value))
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was given to a device operation")
    if not isinstance(value, ndarray):
        return value
    if value.device.id != current_device():
        raise ValueError(f"an array of device {value.device.id} was used on {current_device()}")
    graphs.catch_up()
    return value.memory


def on_device(function):
    """A NumPy function as CuPy has it: device arrays in and out, and no warnings."""

    def compute(args, kwargs):
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    def run(*args, **kwargs):
        args, kwargs = resident(args), {k: resident(v) for k, v in kwargs.items()}
        if not graphs.capturing():
            result = compute(args, kwargs)
            return None if result is None else allocated(result)
        # Only to learn the result's type, on copies, since the function may write.
        result = compute(*copy.deepcopy((args, kwargs)))
        if result is None:
            return graphs.defer(lambda: compute(args, kwargs))
        array = allocated(result)
        memory = array.memory
        graphs.defer(lambda: np.copyto(memory, compute(args, kwargs)))
        return array

    return run


def ufunc(function):
    """`on_device`, for a function that may be given a device array as `out`."""
    fresh = on_device(function)

    @on_device
    def into(*operands, out):
        function(*operands, out=out)

    def run(*operands, out=None):
        return fresh(*operands) if out is None else (into(*operands, out=out), out)[1]

    return run


def _wait_for_masks(key):
    if any(isinstance(part, ndarray) and part.dtype == bool for part in key):
        graphs.require_no_capture()


def _method(name):
    return on_device(lambda array, *args, **kwargs: getattr(array, name)(*args, **kwargs))


def _attribute(name):
    return property(lambda self: getattr(self.memory, name))


class ndarray:
    __array_ufunc__ = None
    base = None

    def __init__(self, memory, device):
        self.memory = memory
        self.device = Device(device)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    shape, strides, dtype, flags = map(_attribute, ["shape", "strides", "dtype", "flags"])
    size, ndim, itemsize = map(_attribute, ["size", "ndim", "itemsize"])

    copy, astype, sum, min, max = map(_method, ["copy", "astype", "sum", "min", "max"])
    __add__, __sub__, __mul__ = map(on_device, [operator.add, operator.sub, operator.mul])
    __floordiv__, __mod__, __or__ = map(on_device, [operator.floordiv, operator.mod, operator.or_])
    __lt__, __ge__ = map(on_device, [operator.lt, operator.ge])
    all, any, prod, argmin, conj = map(_method, ["all", "any", "prod", "argmin", "conj"])
    __abs__, __neg__, __and__ = map(on_device, [operator.abs, operator.neg, operator.and_])
    __matmul__, __truediv__ = map(on_device, [operator.matmul, operator.truediv])
    __gt__, __rtruediv__ = on_device(operator.gt), _method("__rtruediv__")
    __eq__, __ne__ = map(on_device, [operator.eq, operator.ne])

    @property
    def data(self):
        return SimpleNamespace(ptr=self.memory.ctypes.data)

    def get(self):
        return waiting(self.memory.copy)()

    def set(self, host):
        if not isinstance(host, np.ndarray) or (host.dtype, host.shape) != (self.dtype, self.shape):
            raise TypeError("only a NumPy array of the same dtype and shape can be set")
        graphs.require_no_capture()
        # As in CuPy, the copy is only queued. The driver reads pageable memory before it returns,
        # for which it may wait, but reads pinned memory when the copy's turn comes.
        if host.flags.c_contiguous and any(np.may_share_memory(host, p) for p in _pinned.values()):
            graphs.queued_copies.append((self.memory, host))
        else:
            waiting(np.copyto)(self.memory, host)

    def view_of(self, memory):
        view = ndarray(memory, self.device.id)
        view.base = self if self.base is None else self.base
        return view

    def reshape(self, *shape):
        try:
            return self.view_of(self.memory.reshape(*shape, copy=False))
        except ValueError:
            return on_device(np.ndarray.reshape)(self, *shape)

    def transpose(self, *axes):
        return self.view_of(self.memory.transpose(*axes))

    def diagonal(self, *arguments):
        view = self.memory.diagonal(*arguments)
        view.flags.writeable = self.memory.flags.writeable
        return self.view_of(view)

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, ndarray | np.ndarray) for part in key):
            _wait_for_masks(key)
            return on_device(operator.getitem)(self, key)
        # The ellipsis makes a single element a 0-d view rather than a scalar.
        return self.view_of(self.memory[key if ... in key else (*key, ...)])

    def __setitem__(self, key, value):
        _wait_for_masks(key if isinstance(key, tuple) else (key,))
        on_device(operator.setitem)(self, key, value)

    def __itruediv__(self, other):
        on_device(operator.itruediv)(self, other)
        return self

    def __iter__(self):
        return (self[row] for row in range(self.shape[0]))

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())
