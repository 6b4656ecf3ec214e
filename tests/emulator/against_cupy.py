"""Whether the real CuPy has each name that the fake one offers. `make real-cupy` runs this.

Much of gradten calls CuPy through handles of type `Any`, which the stubs cannot check. Those calls
pass their tests on the fake, so the fake must offer nothing that CuPy lacks.
"""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

from tests.emulator import fake_cupy

# What the emulator keeps for itself, and what Python gives every class.
_OWN = {"view_of", "__dict__", "__weakref__", "__firstlineno__", "__static_attributes__"}


def compared(fake, real, path):
    """Each name under `path` in the fake, and whether the real object has it."""
    for name, value in vars(fake).items():
        if name in _OWN or (name.startswith("_") and not name.endswith("__")):
            continue
        yield f"{path}.{name}", hasattr(real, name)
        if hasattr(real, name) and isinstance(value, type | SimpleNamespace):
            yield from compared(value, getattr(real, name), f"{path}.{name}")


def main():
    # `cupyx.scipy.linalg` imports these bindings, whose NVIDIA libraries the wheel does not bring.
    for name in ("cublas", "cusolver"):
        setattr(import_module("cupy_backends.cuda.libs"), name, MagicMock())
    found = {}
    for name, fake in fake_cupy.modules().items():
        if name.startswith("cupy") and isinstance(fake, ModuleType):
            found.update(compared(fake, import_module(name), name))
    lacking = [name for name, present in found.items() if not present]
    version = import_module("cupy").__version__
    print(f"CuPy {version} lacks {len(lacking)} of the emulator's {len(found)} names.", *lacking)
    return bool(lacking)


if __name__ == "__main__":
    sys.exit(main())
