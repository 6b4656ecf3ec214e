"""Stand-ins for NVIDIA's libraries, which compute from the addresses and strides they are given."""

from importlib import import_module
from types import SimpleNamespace

from tests.emulator.nvidia import cudnn_frontend
from tests.emulator.nvidia.linking import linked

_LIBRARIES = {"cublasLt": "cublas_lt", "cudnn": "cudnn"}


def load_nvidia_dynamic_lib(name):
    if name == "cudart":
        cudnn_frontend.runtime_is_loaded = True
        return SimpleNamespace(abs_path=None)
    return SimpleNamespace(abs_path=linked(import_module(f"{__name__}.{_LIBRARIES[name]}")))


def modules():
    """The fake modules, by their names in `sys.modules`."""
    cudnn_frontend.runtime_is_loaded = False
    finder = SimpleNamespace(load_nvidia_dynamic_lib=load_nvidia_dynamic_lib)
    return {"cuda.pathfinder": finder, "cudnn": cudnn_frontend}
