"""Compiling kernels with Numba, through a cache on disk.

Numba caches only functions that have a file, and does not notice when a helper in another file
changes. So each kernel becomes one self-contained file, in a folder named by the hash of its text.
The cache only ever saves time: if it is damaged or cannot be written, the kernel is compiled anew.
"""

from __future__ import annotations

import gc
import hashlib
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_PART_IMPORT = re.compile(
    r"^from gradten\._backend\.cpu\.kernels\.(\w+) import (?:\([^)]*\)|.*)\n", re.MULTILINE
)

lock = threading.RLock()
"""Held during a compilation, so that a fork can wait for its end."""

# Numba's function objects own the machine code, which must outlive every address given out.
_functions: dict[tuple[str, str, str], Any] = {}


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
def _undisturbed() -> Iterator[None]:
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


@contextmanager
def _without_collections() -> Iterator[None]:
    """Numba makes so many objects that searching them for cycles takes a tenth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class Processor(NamedTuple):
    """What Numba compiles for."""

    name: str
    features: str
    register_bytes: int
    panel_bytes: int
    """The width of the sums that a matrix product can keep in registers, six rows at a time."""


@cache
@_undisturbed()
def processor() -> Processor:
    from llvmlite import binding
    from numba.core import codegen, config

    settings = vars(config)
    name, features = settings["CPU_NAME"] or binding.get_host_cpu_name(), settings["CPU_FEATURES"]
    if features is None:
        features = codegen.get_host_cpu_features()  # type: ignore[no-untyped-call]
    flags = features.split(",")
    if "+avx512f" in flags:
        return Processor(name, features, 64, 256)
    if "+avx" in flags:
        return Processor(name, features, 32, 64)
    return Processor(name, features, 16, 32 if "+sse2" in flags else 64)


@cache
def part(name: str) -> str:
    """The text of a module in `kernels`."""
    return (files("gradten._backend.cpu") / "kernels" / f"{name}.py").read_text("utf-8")


def address(source: str, name: str, dtype: str = "float32") -> int:
    """The address of the C function compiled from `name` in `source`. It takes and gives int64."""
    key = source, name, dtype
    with lock:
        if key not in _functions:
            with _undisturbed(), _without_collections():
                _functions[key] = _build(_assemble(source, dtype), name)
        return int(_functions[key].address)


def _assemble(source: str, dtype: str) -> str:
    """`source`, after all the parts that it imports."""
    *_, register, panel = processor()
    texts = {"precision": f"DTYPE, REGISTER_BYTES, PANEL_BYTES = {dtype, register, panel}\n"}

    def include(name: str, text: str) -> None:
        for needed in _PART_IMPORT.findall(text):
            if needed not in texts:
                include(needed, part(needed))
        texts[name] = _PART_IMPORT.sub("", text)

    include("", source)
    return "\n\n".join(texts.values())


def _build(text: str, name: str) -> Any:
    import numba
    from llvmlite import binding

    # Machines that share a home must not write to one entry.
    machine = *processor(), binding.get_process_triple()
    text = f"# {(name, numba.__version__, sys.implementation.cache_tag, *machine)}\n{text}"
    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    root = cache_directory()
    if root is not None:
        entry = root / "cpu" / digest
        # Numba raises all sorts of errors over a bad cache. A real fault comes again below.
        with suppress(Exception):
            sealed = _prepare(entry, text)
            function = _compile(text, name, digest, entry / "kernel.py")
            if not (sealed and function.cache_hits):
                with suppress(OSError):
                    _publish(entry / "checksum", _checksum(entry))
            return function
    return _compile(text, name, digest, None)


def _compile(text: str, name: str, digest: str, path: Path | None) -> Any:
    import numba

    # Numba finds a cached function's globals by importing its module. The text that runs is the
    # one in memory: the file only anchors the cache.
    module = ModuleType(f"_gradten_kernel_{digest}")
    sys.modules[module.__name__] = module
    exec(compile(text, str(path or "<gradten kernel>"), "exec", dont_inherit=True), vars(module))
    function = getattr(module, name)
    signature = f"int64({', '.join(['int64'] * function.__code__.co_argcount)})"
    # As in `kernels/bridge.py`: there are no arrays to rewrite expressions of, or to count.
    options: dict[str, Any] = {"error_model": "numpy", "no_rewrites": True, "_nrt": False}
    return numba.cfunc(signature, cache=path is not None, **options)(function)


def _prepare(entry: Path, text: str) -> bool:
    """Make the entry fit for Numba, and say whether it holds intact machine code."""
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
