"""A stand-in for two GPUs, on which the real kernel sources and launch code run.

`install()` puts a small fake `cupy` in place. Its `RawKernel` compiles CUDA source with g++ and
runs each thread as a fiber. It is stricter than a GPU: an access outside the arguments, a
misaligned one, a stuck barrier, a mistyped argument and an array of another device all raise.
It says nothing about speed, NVIDIA's maths library, or races between blocks.
"""

import shutil
import sys

from tests.emulator import arrays, fake_cupy


def available() -> bool:
    """Whether the emulator can run here. It needs g++ and the GNU C library."""
    return sys.platform == "linux" and shutil.which("g++") is not None


def install() -> None:
    """Make `import cupy` give the fake, for the rest of the process.

    Call it before the first use of a CUDA device. `python -m pytest -p tests.emulator` does.
    """
    if not installed():
        sys.modules.update(fake_cupy.modules())


def installed() -> bool:
    return getattr(sys.modules.get("cupy"), "ndarray", None) is arrays.ndarray


def pytest_configure() -> None:
    install()
