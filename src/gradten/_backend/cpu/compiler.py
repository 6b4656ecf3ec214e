"""Loading the modules in `kernels`, and compiling their functions through a cache on disk.

Numba's own cache misses a change to a helper in another file, and takes no function that lacks a
file. So each function gets a folder, named by a hash of the machine and of all the source that its
module imports, and Numba is told that the function comes from a file in that folder.

The cache only ever saves time: if it is damaged or cannot be written, the kernel is compiled anew.
"""

from __future__ import annotations

import ast
import hashlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.resources import files
from importlib.util import module_from_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from gradten._backend.cpu import kernels
from gradten._lazy import pause_garbage_collector

lock = threading.RLock()
"""Held while a kernel is loaded or compiled, so that a fork can wait for the end of that."""

# A hash of each loaded module's source, and of the sources that it imports, by the module's name.
_source_hashes: dict[str, str] = {}
# Numba's function objects own the machine code, which must outlive every address given out.
_functions: dict[FunctionType, Any] = {}


def cache_directory() -> Path | None:
    """`GRADTEN_CACHE_DIR`, or else a folder in the user's cache, if there is one."""
    if chosen := os.environ.get("GRADTEN_CACHE_DIR"):
        return Path(chosen).absolute()
    variable, default = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
    for root in os.environ.get(variable, ""), os.path.expanduser(default):
        if os.path.isabs(root):
            return Path(root, "gradten")
    return None


@contextmanager
def _defer_interrupts() -> Iterator[None]:
    """Put off Ctrl-C. It would leave Numba half imported, or be lost in a callback from LLVM."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


class Processor(NamedTuple):
    """What Numba compiles for."""

    name: str
    features: str
    register_bytes: int
    panel_bytes: int
    """The width of the widest tile of a matrix product whose sums all fit in registers."""


@cache
@_defer_interrupts()
def processor() -> Processor:
    from llvmlite import binding
    from numba.core import codegen, config

    settings = vars(config)
    name, features = settings["CPU_NAME"] or binding.get_host_cpu_name(), settings["CPU_FEATURES"]
    if features is None:
        features = codegen.get_host_cpu_features()
    flags = features.split(",")
    if "+avx512f" in flags:
        return Processor(name, features, 64, 256)
    if "+avx" in flags:
        return Processor(name, features, 32, 64)
    return Processor(name, features, 16, 32 if "+sse2" in flags else 64)


def stored_dtype(dtype: str) -> str:
    """The dtype in which kernels read and write arrays of `dtype`.

    That is `dtype` itself, but for float16 on a processor that has no instructions to convert it.
    """
    is_unknown = dtype == "float16" and "+f16c" not in processor().features.split(",")
    return "float32" if is_unknown else dtype


@cache
def load_module(name: str, dtype: str = "float32") -> ModuleType:
    """The module `name` of `kernels`, for elements of `dtype`: see `kernels/target.py`."""
    file = files(kernels) / f"{name}.py"
    return _load(name, file.read_text("utf-8"), str(file), dtype)


@cache
def load_source(source: str, dtype: str = "float32") -> ModuleType:
    """As `load_module`, for generated source. Its relative imports reach into `kernels`."""
    return _load(f"generated_{_hash(source)}", source, "<gradten kernel>", dtype)


@cache
def address(function: FunctionType) -> int:
    """The address of the machine code of a function from `load_module` or `load_source`."""
    with lock:
        if function not in _functions:
            with _defer_interrupts(), pause_garbage_collector():
                _functions[function] = _compile(function)
        return int(_functions[function].address)


def _load(name: str, source: str, filename: str, dtype: str) -> ModuleType:
    """Run `source` as the module `kernels.<dtype>.<name>`, after the modules that it imports.

    Python's importer would read the file for itself. This way the text that runs is the text that
    is hashed, even if the file is edited meanwhile.
    """
    name = f"{kernels.__name__}.{dtype}.{name}"
    with lock, _defer_interrupts(), pause_garbage_collector():
        if name not in _source_hashes:
            tree = ast.parse(source, filename)
            imports = [n for n in tree.body if isinstance(n, ast.ImportFrom) and n.level]
            needed = [load_module(str(node.module), dtype).__name__ for node in imports]
            module = sys.modules[name] = module_from_spec(ModuleSpec(name, None))
            exec(compile(tree, filename, "exec", dont_inherit=True), vars(module))
            _source_hashes[name] = _hash(source, *(_source_hashes[each] for each in needed))
        return sys.modules[name]


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _compile(function: FunctionType) -> Any:
    import numba
    from llvmlite import binding

    *_, dtype, _ = function.__module__.split(".")
    codegen = load_module("codegen", dtype)
    # The functions from one factory share a `__name__`, but not the name that their module uses.
    name = next(name for name, value in function.__globals__.items() if value is function)
    # Machines that share a home must not write to one entry.
    machine = *processor(), binding.get_process_triple()
    sources = _source_hashes[function.__module__], _source_hashes[codegen.__name__]
    key = _hash(name, dtype, sources, machine, numba.__version__, sys.implementation.cache_tag)
    root = cache_directory()
    if root is not None:
        entry = root / "cpu" / key
        # Numba raises all sorts of errors over a bad cache. A fault in the kernel itself is raised
        # again below, where the message shows the kernel's true file.
        with suppress(Exception):
            intact = _prepare(entry, f"# {function.__module__}.{name}\n")
            relocated = _relocate(function, key, entry / "kernel.py")
            compiled = codegen.compile_c_function(relocated, cache=True)
            if not (intact and compiled.cache_hits):
                with suppress(OSError):
                    _publish(entry / "checksum", _checksum(entry))
            return compiled
    return codegen.compile_c_function(function, cache=False)


def _relocate(function: FunctionType, key: str, path: Path) -> FunctionType:
    """A copy of `function` that seems to come from `path`, beside which Numba will cache it.

    The key goes into its name, since LLVM confuses cached functions that have the same name.
    """
    code = function.__code__.replace(co_filename=str(path), co_qualname=f"kernel_{key}")
    copy = FunctionType(code, function.__globals__, closure=function.__closure__)
    copy.__annotations__ = function.__annotations__
    return copy


def _prepare(entry: Path, text: str) -> bool:
    """Give the entry a file `kernel.py` of `text`, and say whether its machine code is intact."""
    with suppress(OSError):
        if (entry / "checksum").read_bytes() == _checksum(entry):
            return True
    # Numba would run damaged machine code without a check.
    for stale in _compiled_files(entry):
        stale.unlink(missing_ok=True)
    entry.mkdir(parents=True, exist_ok=True)
    source = entry / "kernel.py"
    if not (source.exists() and source.read_bytes() == text.encode()):
        _publish(source, text.encode())
    return False


def _compiled_files(entry: Path) -> list[Path]:
    return sorted(entry.glob("__pycache__/*.nb[ci]"))


def _checksum(entry: Path) -> bytes:
    digest = hashlib.sha256()
    for path in entry / "kernel.py", *_compiled_files(entry):
        digest.update(path.read_bytes())
    return digest.hexdigest().encode()


def _publish(path: Path, content: bytes) -> None:
    """Write a file so that another process sees all of it or none."""
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
